// Makes absent elements explicit. Views become offsets and masks, and each store, reduction and `fill` gets the mask
// of the elements that reach it. No later pass knows about absence. Refuses an edge that moves with a loop.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void resolve_edges(ir::Function& function);

}  // namespace tegula::passes
