// Sends a dot's result through shared memory on its way out, in a kernel with producer warps. In its own layout a
// thread holds only two adjacent elements, which make poor stores and worse atomics.
//
// A window's store becomes a `copy_out` by TMA, and so does its `atomic_add`, as a bulk reduce. Any other store, such
// as a scatter of rows, gets a `convert_in_warp` and then writes whole vectors. All of them share one staging buffer.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void stage_stores(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
