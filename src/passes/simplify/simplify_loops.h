// Rewrites a loop's addresses into the form that later passes understand, in which they follow from the loop's index.
//
// - An induction variable, such as a counter or an advancing pointer, becomes its start plus a multiple of its step.
// - Of two equal loads from an input, the second takes the first one's tile.
// - A load from an input that is the same in every iteration moves out of the loop, if it gives a scalar, an index or
//   a dot's operand. Any other tile would hold registers throughout the loop.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void simplify_loops(ir::Function& function);
/// It also replaces the induction variables of loops that can end early, which `count_iterations` would look for.
void simplify_while_loops_too(ir::Function& function);

}  // namespace tegula::passes
