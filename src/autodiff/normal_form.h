// The form of a traced kernel that is differentiated. It means the same, for arguments of any strides.
//
// - It has a grid, and only the host's scalars and requirements stand before that.
// - Checks, output and pinned layouts are gone.
// - Equal values are one value. A load whose gradient is wanted stands outside every loop and branch that its window
//   does not depend on, so that the gradient is summed in registers and written once.
#pragma once

#include "ir/ir.h"

namespace tegula::autodiff {

/// Axes of the grid that become one loop inside the block.
struct SerialAxes {
  Shape axes = {};
  /// Whether the grid gets a new first axis, which shares that loop's iterations out. The number of those parts is a
  /// new last argument.
  bool has_parts = false;
  /// Whether a loop around all of the block's work may go around this one too. What stood before that loop then runs in
  /// each of its iterations, so no gradient of a load there may be stored.
  bool peels_loops = false;
};

/// `wanted` has a flag for each argument.
ir::Function normal_form(const ir::Function& traced, const std::vector<bool>& wanted, const SerialAxes& serial = {});

}  // namespace tegula::autodiff
