// Rematerialisation, and the register cap. A kernel that reduces long rows is limited by occupancy, and so by
// registers. An f32 tile that is cheap to recompute from 16-bit elements is therefore not kept live across a
// reduction, but recomputed after it. The cap is then set from the registers that stay live.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void rematerialise(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
