// Turns a stencil's gradient from a scatter into a gather.
//
// A stencil computes each result from its input at a few *taps*: fixed distances from the result's own place. For each
// tap, the new function computes the tile of results that reach the block's own tile of the input through that tap, and
// lets only that load have a gradient. So each block loads just one window that has one.
#pragma once

#include "ir/ir.h"

namespace tegula::autodiff {

struct Gather {
  ir::Function function;
  /// Whether the input is only scaled by weights and added. A cotangent past an edge can then be a plain 0, which needs
  /// no mask, since no slope that it meets can be infinite.
  bool is_linear;
};

/// The function has the kernel's gradient for `argument`, provided that the kernel stores no element twice. It is empty
/// unless the kernel is elementwise in shifted windows and slices, with several taps of that argument.
std::optional<Gather> as_gather(const ir::Function& function, int argument);

}  // namespace tegula::autodiff
