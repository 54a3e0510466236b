// Gives a kernel other tiles along one axis of its grid. A gradient sums along other axes than its forward kernel does,
// and holds more tiles, so the author's are seldom right for it.
//
// The kernel's only writes must be `atomic_add`s, so that it does not matter how their terms are cut up or joined.
#pragma once

#include "ir/ir.h"

namespace tegula::autodiff {

/// The axis of the kernel's tiles along which a grid's index steps.
struct TileAxis {
  int64_t extent;
  /// It can always be split. It can be widened if it is summed over, and the index serves only to choose windows.
  bool can_widen;
};
/// Empty if there is none, or if some operation needs it whole, as a scan does.
std::optional<TileAxis> find_tile_axis(const ir::Function& function, int grid_axis);

/// One of the two extents divides the other.
ir::Function retiled(const ir::Function& function, int grid_axis, int64_t extent);

}  // namespace tegula::autodiff
