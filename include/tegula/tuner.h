#pragma once

#include <memory>
#include <vector>

#include "tegula/kernel.h"

namespace tegula {

namespace detail {
class TunerState;
}

/// A kernel whose last argument is chosen from a list, by timing. Call it as the kernel, without that argument.
///
/// The first call for a size class (each extent's power of two) compiles the candidates in parallel, skips those that
/// are refused, and times the rest on copies of the arguments that they write. That call waits for its stream. The
/// winner is remembered on disk, for this card. On other devices, and while the stream is being captured, nothing is
/// timed: the call takes a remembered winner, or else the first candidate that is not refused.
class Tuner {
  struct OnStream {
    const Tuner& tuner;
    Stream stream;
    template <class... Arguments>
    size_t operator()(const Arguments&... arguments) const {
      std::array<detail::Argument, sizeof...(Arguments) + 1> all{detail::Argument::of(arguments)...};
      return tuner.call(stream, all);
    }
  };

 public:
  template <class Constant>
  Tuner(const Kernel& kernel, const std::vector<Constant>& candidates) {
    std::vector<Candidate> erased;
    for (const Constant& candidate : candidates) {
      auto copy = std::make_shared<Constant>(candidate);
      erased.push_back({copy, detail::Argument::of(*copy)});
    }
    state_ = make_state(kernel, std::move(erased));
  }

  /// Returns the index of the candidate that ran.
  template <class... Arguments>
  size_t operator()(const Arguments&... arguments) const {
    return on(Stream())(arguments...);
  }
  OnStream on(const Stream& stream) const { return {*this, stream}; }

 private:
  friend class detail::TunerState;
  struct Candidate {
    std::shared_ptr<const void> owner;
    detail::Argument argument;
  };
  static std::shared_ptr<detail::TunerState> make_state(const Kernel& kernel, std::vector<Candidate> candidates);
  /// The last of `arguments` is room for the candidate.
  size_t call(const Stream& stream, std::span<detail::Argument> arguments) const;

  std::shared_ptr<detail::TunerState> state_;
};

}  // namespace tegula
