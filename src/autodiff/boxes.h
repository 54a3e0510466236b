// Reads a view as a box: a run of neighbouring elements along each of its axes.
#pragma once

#include "ir/linear.h"

namespace tegula::autodiff {

/// Along one axis of a view.
struct Side {
  /// Of scalars.
  ir::Linear first;
  int64_t extent = 1;
};

/// Every window and element is a box. So is a gather, or a tile of pointers, whose indices are scalars plus `arange`s,
/// if each long axis of the tile steps by 1 along an axis of its own. Pointers have one axis, which is their offset.
std::optional<std::vector<Side>> box_of(const ir::Function& function, const ir::Op& view);

}  // namespace tegula::autodiff
