// Chooses the block's threads and gives each tile a distribution.
//
// The largest family that has none yet is given the one that suits its largest access, or a default if it has no
// access. That spreads, forward and backward, through every operation that can keep it for free. Then the next.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void infer_layouts(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
