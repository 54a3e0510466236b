// Which blocks and iterations touch an element of a tensor, as far as the coordinates of its windows show.
#pragma once

#include "ir/ir.h"

namespace tegula::autodiff {

struct Footprint {
  /// How far the accesses reach along one axis of their view, from 0: up to `count` steps, and no further than `high`.
  /// The two values are known on the host, and with no count there is one step.
  struct Reach {
    ir::Value count, high;
    int64_t step;
  };

  /// The grid's axes that the accesses do not depend on. Blocks that differ only along these touch the same elements.
  Shape ignored_axes = {};
  /// If there is one for each axis, the accesses touch just this box. It is empty if they may leave gaps.
  std::optional<std::vector<Reach>> reaches = {};
};

/// For accesses to one memory, in a function in normal form. Empty unless each element is touched at most once, apart
/// from the ignored axes.
std::optional<Footprint> find_footprint(const ir::Function& function, const std::vector<const ir::Op*>& accesses);

/// Whether no two blocks touch one element, however often each does.
bool are_private_to_blocks(const ir::Function& function, const std::vector<const ir::Op*>& accesses);

/// The range along one axis to which each index of one of the grid's axes narrows a tensor, as for a ragged row.
struct Segments {
  int grid_axis;
  /// They depend on no other index.
  ir::Value low, high;
};
/// Whether the access is to a window whose tensor is narrowed from a place that the host does not know.
bool is_in_segment(const ir::Function& function, const ir::Op& access);
/// Empty unless each element is touched at most once, provided that no two segments overlap.
std::optional<Segments> find_segments(const ir::Function& function, const std::vector<const ir::Op*>& accesses);

/// Whether it is one of the argument's own views, and not one that the author has laid over it with strides.
bool follows_axes(const ir::Op& view);

/// Whether what `load` gives may have been written by the kernel itself.
bool may_see_writes(const ir::Function& function, const ir::Op& load, const std::vector<const ir::Op*>& writes);

}  // namespace tegula::autodiff
