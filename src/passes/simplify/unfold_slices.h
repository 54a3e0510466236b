// Serves the overlapping slices of one tile from registers: see patches.h. The tile is unfolded into a patch for each
// thread, and each slice is taken from those. A tile that was loaded is loaded as patches instead, with L1 serving
// their overlap. Any other passes through shared memory once.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void unfold_slices(ir::Function& function);

}  // namespace tegula::passes
