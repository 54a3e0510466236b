// Turns a stencil's gradient from a scatter into a gather.
//
// A stencil computes each result from its input at a few *taps*: fixed distances from the result's own place. For each
// tap, the new function computes the tile of results that reach the block's own tile of the input through that tap, and
// lets only that load have a gradient. So each block loads just one window that has one.
#pragma once

#include <variant>

#include "ir/ir.h"

namespace tegula::autodiff {

struct Gather {
  ir::Function function;
  /// Whether the input is only scaled by weights and added. A cotangent past an edge can then be a plain 0, which needs
  /// no mask, since no slope that it meets can be infinite.
  bool is_linear;
};

/// A window of the argument that moves with the grid, and reaches into a neighbouring block's tile. Null if it has
/// none.
const ir::Op* find_overlapping_window(const ir::Function& function, int argument);

/// The function has the kernel's gradient for `argument`, provided that the kernel stores no element twice. The kernel
/// must be elementwise in shifted windows and slices, with several taps of that argument. If not, this gives the
/// reason.
std::variant<Gather, const char*> as_gather(const ir::Function& function, int argument);

}  // namespace tegula::autodiff
