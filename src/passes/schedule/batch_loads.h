// Runs the loads of a thin loop ahead, in registers. Where each thread loads a vector or two, or a few scalars, in an
// iteration, as in a recurrence over time, the loop would wait for memory in every iteration. It is unrolled, with each
// batch's loads first. A batch that no edge cuts runs without masks. Further loops take the iterations that are left
// over.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void batch_loads(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
