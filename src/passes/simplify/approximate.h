// An f32 result that only ever ends up rounded to 16 bits has no use for its last few bits. Such exponentials and
// divisions use the chip's fast instructions, and a divisor that is shared along an axis is inverted once.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void approximate(ir::Function& function);

}  // namespace tegula::passes
