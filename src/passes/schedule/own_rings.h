// Builds the rings that the author has written from the operations that the compiler's own are made of: buffers and
// mbarriers, a `produce` for each put, and tiles in shared memory for each take. The later passes treat both alike.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void build_own_rings(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
