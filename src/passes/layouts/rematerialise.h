// For kernels with a register cap. One that reduces long rows is as fast as the number of rows in flight, and registers
// limit that. So a tile of f32 that is cheap to work out again from 16-bit elements is not kept across a reduction, and
// the cap is set to the registers that then remain.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void rematerialise(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
