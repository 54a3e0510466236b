// Moves a read of a promoted tile into the arms of the one branch that uses it, such as a branch from `elide_masks`.
// ptxas can then interleave the reads with the arithmetic on them, which hides their latency.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void sink_loads(ir::Function& function);

}  // namespace tegula::passes
