// Inserts a barrier between any two accesses by which different threads could touch the same address, if one of them
// writes. That covers shared buffers, buffers that reuse memory, and a tensor that a block both stores and loads.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void insert_barriers(ir::Function& function);

}  // namespace tegula::passes
