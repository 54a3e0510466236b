// Gives a computed operand a `to_shared`, where its dot cannot take it from registers. That holds for every second
// operand, and for a first operand that would have to move between warps: it then stays in shared memory, and is not
// loaded back. A tile that several dots take, transposed or not, is stored once.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void share_operands(ir::Function& function);

}  // namespace tegula::passes
