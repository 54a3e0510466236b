// A warp reduces or scans what it holds by itself. Where the axis spans several warps, their partial results form a
// small tile, which an ordinary conversion brings to every warp for a second round. A thread that has many results,
// as in the sums of columns, first shares them out among the lanes, so that it passes on few.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void split_reductions(ir::Function& function);

}  // namespace tegula::passes
