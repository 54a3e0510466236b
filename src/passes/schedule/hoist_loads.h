// Issues independent loads together, ahead of the arithmetic between them, so that their latencies overlap. This runs
// before reductions are split, so loads also end up ahead of those reductions' barriers. No load passes a side effect,
// a loop or a branch, and `Thresholds::hoisted_bytes` limits the registers that are filled ahead.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void hoist_loads(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
