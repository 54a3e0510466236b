// Cuts a wgmma, and the arithmetic on its result, into pieces of fewer columns, where the whole result does not fit in
// the registers. In `acc += dot(a, b) * scales`, each piece is multiplied, scaled and added before the next one starts,
// so only one piece is ever held beside `acc`.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void cut_dots(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
