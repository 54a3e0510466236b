// A kernel's call that is like an earlier one in all but its addresses and its run-time scalars repeats that launch,
// with no search for its program. The GIL guards all of this.
#pragma once

#include "call_key.h"
#include "runtime/program.h"

namespace tegula::python {

/// Whether neither autograd nor anything else in PyTorch needs to see a call with these arguments.
bool is_ordinary(std::span<const nb::handle> given);

/// For one kernel. The calls must be ordinary.
class Replays {
 public:
  explicit Replays(const runtime::Source& source) : source_(source) {}

  /// Returns whether it made the call. It leaves every error to the full path.
  bool repeat(std::span<const nb::handle> given) const;
  /// Remembers a launch that was made for these arguments, if it can be repeated.
  void learn(std::span<const nb::handle> given, const runtime::Program& program, const runtime::Call& call);

 private:
  struct Replay {
    const runtime::Program* program;
    runtime::Call call;
    std::vector<size_t> written;
  };

  /// Returns whether the key is complete.
  bool fill(CallKey& key, std::span<const nb::handle> given) const;
  bool is_scalar(size_t position) const { return source_.parameters[position].kind == detail::Parameter::Kind::scalar; }

  const runtime::Source& source_;
  KnownCalls<Replay> known_;
};

}  // namespace tegula::python
