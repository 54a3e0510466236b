// A kernel's gradient, as ordinary kernels and the arrays that they need. Whoever runs it makes those arrays, so
// PyTorch can own them, and can differentiate the kernels again.
#pragma once

#include "autodiff/routes.h"
#include "runtime/kernel_cache.h"

namespace tegula::autodiff {

/// An array with an argument's shape.
struct Buffer {
  enum class Start : uint8_t { anything, zeros, cotangent };
  /// -1 for an array of one axis, with `length` elements.
  int argument;
  DType dtype;
  Start start;
  /// If not, the cotangent itself will do.
  bool is_written = true;
  /// Whether it must have the argument's strides.
  bool keeps_strides = false;
  /// Whether it has a further first axis, with an element for each part.
  bool has_parts = false;
  /// Whether it ends up as the argument's gradient, once it is summed over any parts, and converted.
  bool is_gradient = false;
  int64_t length = 0;
};

/// One of the forward kernel's arguments, as it was before that ran.
struct Input {
  int argument;
  /// If not, any tensor of its shape will do; but it must have its strides, if `keeps_strides`.
  bool is_read, keeps_strides;
};

/// Where the derived kernels find everything. They all take the inputs, and then the buffers.
struct Arrangement {
  std::vector<Input> inputs;
  std::vector<Buffer> buffers;
  /// For each argument of `Routes::forward`: the position that gives its sizes and any elements that are read, or -1.
  std::vector<int> positions;
  /// For each argument: the positions of its buffers. The first is the one that the sweep uses. A second is the result
  /// of a `fixed_point` sum, the cotangent for `replaced`, or the `shadow` for the sweep that finds the bounds of
  /// those.
  std::vector<std::vector<int>> buffers_of;
  /// For `fixed_point`.
  int bounds = -1;
};

class Plan {
 public:
  Plan(const runtime::Program& program, const runtime::Call& call, const Request& request);

  const std::vector<Input>& inputs() const { return arrangement_->inputs; }
  const std::vector<Buffer>& buffers() const { return arrangement_->buffers; }
  /// They run in this order.
  const std::vector<Kernel>& kernels() const { return kernels_; }
  /// The plan serves only calls with these sizes.
  const std::vector<ir::SizeGuard>& constant_sizes() const { return routes_->forward.guards; }
  /// Refuses a forward call whose gradients cannot have the strides that they need.
  void check(const runtime::Source& source, const runtime::Call& call) const;
  bool has_fixed_point() const { return arrangement_->bounds >= 0; }
  /// A good number of parts for the forward call. Any other would give the same gradient.
  int64_t parts_for(const runtime::Call& call) const;

 private:
  std::shared_ptr<const Routes> routes_;
  std::shared_ptr<const Arrangement> arrangement_;
  std::vector<Kernel> kernels_;
  int64_t resident_blocks_ = 1;
};

/// Finds the program to differentiate for a bound call. It takes identical arguments as separate ones, since each has a
/// gradient of its own.
const runtime::Program& program_to_differentiate(detail::KernelCache& kernel, runtime::Call& call);

/// Those of one kernel.
class Plans {
 public:
  const Plan& plan_for(const runtime::Program& program, const runtime::Call& call, const Request& request);

 private:
  ForkSafeMutex mutex_;
  std::map<std::pair<const runtime::Program*, Request>, Plan> plans_;
};

}  // namespace tegula::autodiff
