// Decides how each `dot` runs, before layouts are inferred: on which unit, whether it works transposed, and how its
// result is split among the warps. It also sets the block's warps, and whether the kernel is to have producer warps.
//
// Each dot chooses its own unit. Dots whose results meet element by element share a split and an orientation, since
// they must have one layout.
//
// wgmma needs 64 rows but only 8 columns, and takes only its first operand from registers. So a dot of few rows, or one
// whose second operand is computed, works transposed: it multiplies transpose(b) by transpose(a). So does one whose
// result most later dots take transposed.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void plan_dots(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
