// The arguments of a gradient's kernels. They all take the same: the inputs, and then the buffers.
#pragma once

#include "autodiff/residuals.h"
#include "autodiff/routes.h"

namespace tegula::autodiff {

/// An array that the caller makes.
struct Buffer {
  enum class Start : uint8_t { anything, zeros, cotangent };
  /// Whose shape it has. With -1, its shape is `sizes` and then `tile`.
  int argument;
  DType dtype;
  Start start;
  /// If not, the cotangent itself will do.
  bool is_written = true;
  /// Whether it must have the argument's strides.
  bool keeps_strides = false;
  /// If it has a further first axis, with an element for each part: the stage that is cut into those. Otherwise -1.
  int parts_of = -1;
  /// Whether it ends up as the argument's gradient, once it is summed over any parts, and converted.
  bool is_gradient = false;
  /// The number of the residual that it holds, or -1.
  int residual = -1;
  /// Values of `Saveable::function`. A negative one counts as 0.
  ir::Values sizes = {};
  Shape tile = {};
};

/// One of the forward kernel's arguments, as it was before that ran.
struct Input {
  int argument;
  /// If not, any tensor of its shape will do; but it must have its strides, if `keeps_strides`.
  bool is_read, keeps_strides;
};

/// Where one stage's kernels find everything.
struct Positions {
  /// For each argument of `Routes::forward`: the position that gives its sizes and any elements that are read, or -1.
  std::vector<int> of;
  /// For each argument: the positions of its buffers. The first is the one that the sweep uses. A second is the result
  /// of a sum in `parts` or `fixed_point`, the cotangent for `replaced`, or the `shadow` for the sweep that finds the
  /// bounds of those.
  std::vector<std::vector<int>> buffers_of;
  /// For `fixed_point`.
  int bounds = -1;
  /// For `Route::segments`: one flag, which is set if any of them overlap.
  int overlaps = -1;
};

struct Arrangement {
  /// `sums` are as in `Stages`, and `is_saved` has a flag for each residual.
  Arrangement(const Saveable& kernel, const std::deque<Routes>& stages, const std::vector<ir::Type>& sums,
              const std::vector<bool>& is_saved);

  std::vector<Input> inputs;
  std::vector<Buffer> buffers;
  /// For each stage.
  std::vector<Positions> positions;
};

}  // namespace tegula::autodiff
