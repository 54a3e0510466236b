// A kernel's gradient, as ordinary kernels and the arrays that they need. Whoever runs it makes those arrays, so
// PyTorch can own them, and can differentiate the kernels again.
#pragma once

#include "autodiff/arrangement.h"
#include "runtime/host_values.h"
#include "runtime/kernel_cache.h"

namespace tegula::autodiff {

class Plan {
 public:
  Plan(const runtime::Program& program, const runtime::Call& call, const Request& request);

  const std::vector<Input>& inputs() const { return derivation_->arrangement->inputs; }
  const std::vector<Buffer>& buffers() const { return derivation_->arrangement->buffers; }
  /// They run in this order, once any residuals are in their buffers.
  const std::vector<Kernel>& kernels() const { return kernels_; }

  /// Two kernels that fill the residuals' buffers. They take their inputs, and then just those buffers.
  struct Savers {
    std::vector<Input> inputs;
    /// The forward kernel, and a copy of it that stores none of its own results.
    Kernel with_results, alone;
  };
  /// Empty if there are no residuals.
  const std::optional<Savers>& savers() const { return savers_; }

  const ir::Function& forward() const { return derivation_->kernel.function; }
  /// Refuses a forward call whose gradients cannot have the strides that they need.
  void check(const runtime::Source& source, const runtime::Call& call) const;
  bool has_fixed_point() const;
  /// For each buffer: its axes before its argument's, which are all of them if it has no argument.
  std::vector<Shape> own_axes(const runtime::Call& call) const;
  /// For each stage: whether it is cut into parts, though for this call one would do.
  std::vector<bool> could_be_whole(const runtime::Call& call) const;

 private:
  /// What the kernels need when they are traced.
  struct Derivation {
    Saveable kernel;
    std::deque<Routes> stages = {};
    std::optional<Arrangement> arrangement = {};
  };

  /// Sizes that the host works out at each call. A negative one counts as 0.
  class Sizes {
   public:
    Sizes(const ir::Function& function, const ir::Values& values);
    Shape at(const runtime::Call& call) const;

   private:
    runtime::HostValues host_;
    std::vector<int> places_;
  };

  std::vector<bool> find_needed_residuals() const;
  void add_kernels(const runtime::Source& forward, const runtime::Call& call);
  void add_savers(const runtime::Program& program, const runtime::Call& call);
  /// A good number of parts for the forward call. Any other would give the same gradient.
  int64_t parts_for(int stage, const runtime::Call& call) const;

  std::shared_ptr<Derivation> derivation_;
  std::vector<Kernel> kernels_;
  std::optional<Savers> savers_;
  /// For each stage.
  std::vector<int64_t> resident_blocks_;
  std::vector<Sizes> grid_extents_;
  /// For each buffer.
  std::vector<Sizes> buffer_sizes_;
};

/// Finds the program to differentiate for a bound call. It takes identical arguments as separate ones, since each has a
/// gradient of its own.
const runtime::Program& program_to_differentiate(detail::KernelCache& kernel, runtime::Call& call);

/// Those of one kernel.
class Plans {
 public:
  const Plan& plan_for(const runtime::Program& program, const runtime::Call& call, Request request);

 private:
  ForkSafeMutex mutex_;
  std::map<std::pair<const runtime::Program*, Request>, Plan> plans_;
};

}  // namespace tegula::autodiff
