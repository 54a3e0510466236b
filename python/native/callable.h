// What Python calls: one kernel, or several candidates for the same arguments and a tuner that chooses among them.
#pragma once

#include "autodiff/plan.h"
#include "replays.h"
#include "runtime/kernel_cache.h"
#include "runtime/tuning.h"

namespace tegula::python {

struct Callable {
  struct Candidate {
    Kernel kernel;
    /// Integers that take the place of some of the call's arguments, by position.
    std::map<size_t, int64_t> constants = {};
  };

  explicit Callable(const Kernel& kernel) : candidates{{kernel}}, replays(std::make_shared<Replays>(source())) {}
  const runtime::Source& source() const { return detail::KernelAccess::cache(candidates[0].kernel).source; }
  /// Puts the candidate's constants into `arguments`.
  detail::KernelCache& candidate(size_t index, std::span<detail::Argument> arguments) const {
    for (const auto& [position, value] : candidates[index].constants) arguments[position] = detail::Argument::of(value);
    return detail::KernelAccess::cache(candidates[index].kernel);
  }

  std::vector<Candidate> candidates;
  /// Null if there is nothing to choose.
  std::shared_ptr<runtime::Tuning> tuning;
  std::shared_ptr<Replays> replays;
  std::shared_ptr<autodiff::Plans> plans = std::make_shared<autodiff::Plans>();
  /// Of a loaded kernel's parameters. Empty if they are not known.
  std::vector<std::string> names;
};

/// A call that may be differentiated later. It holds none of its arguments.
struct ForwardCall {
  Callable kernel;
  const runtime::Program* program;
  runtime::Call call;
  /// Of the chip that a report is for. 0 stands for the call's device.
  int64_t shared_bytes = 0;
};

}  // namespace tegula::python
