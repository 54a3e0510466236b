// Turns loads of overlapping windows, as a stencil makes, into one load with a halo and a slice for each.
// `unfold_slices` then serves those from registers. A short loop that shifts a window is unrolled first, so that its
// loads merge too.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void merge_windows(ir::Function& function);

}  // namespace tegula::passes
