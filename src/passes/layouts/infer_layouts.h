// Chooses the block's threads and gives each tile a distribution.
//
// The usual layouts suit the largest access. Where reductions, scans or broadcasts make others worth a look, a few more
// candidates are made (candidates.h) and priced (layout_cost.h). Each differs from the best so far in one choice: how
// far one axis is spread, or the block's size.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void infer_layouts(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
