// Decides how each `dot` runs, before layouts are inferred: on which unit, over which warps, and where its operands
// are.
//
// A sum with a product becomes that product's accumulator. An operand that comes straight from an input becomes an
// `async_load` into shared memory. Any other first operand stays in registers. The kernel uses wgmma and TMA if all its
// dots and their loads can, and otherwise the generic path: `mma.sync` and cp.async.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void plan_dots(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
