// Issues independent loads together, ahead of the arithmetic and the barriers between them, so that their latencies
// overlap. No load passes a store, a loop or a branch, and only so many registers are filled ahead.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void hoist_loads(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
