// Decides how each `dot` runs, before layouts are inferred: on which unit, over which warps, and where its operands
// are.
//
// A sum with a product becomes that product's accumulator. An operand that comes straight from an input is fetched into
// shared memory. Any other first operand stays in registers. The kernel takes warpgroup instructions and the copy
// engine if all its products and fetches can, and the generic path otherwise.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void plan_dots(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
