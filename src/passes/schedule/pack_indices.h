// Blocks of one warp fill only half of a multiprocessor, and are started more slowly than short ones end. So where the
// compiler has chosen one warp for each index of the grid, several indices share a block. Kernels with dots, or
// with much shared memory, are limited by something else, and are left alone. If a rare path would take the
// registers that a full multiprocessor needs, they are capped.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void pack_indices(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
