// Programmatic dependent launch, from sm_90 on. A block may start while the stream's previous kernel is still ending.
// It sets up its mbarriers and fetches its tensor maps, and waits for that kernel only before it touches global memory.
// That hides a microsecond or two, which is much of a small product's time.
//
// ptxas takes a read-only load for a constant, and may move it above the wait. So this is only for kernels that can do
// without those: ones with producer warps, ones that batch their loads, and ones that have no store or barrier
// for a load to move past.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void launch_early(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
