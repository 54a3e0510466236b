// Decides which grid axis neighbouring blocks differ in: the one that steps through the largest store by the
// smallest stride. Blocks that run together then complete each other's sectors and DRAM pages.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void order_grid(ir::Function& function);

}  // namespace tegula::passes
