// Puts a barrier wherever two threads could touch one place with nothing between them, and one of them writes. That
// covers shared buffers, buffers that reuse memory, and a tensor that a block both stores and loads.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void insert_barriers(ir::Function& function);

}  // namespace tegula::passes
