// A ReLU is `maximum(z, 0)` of a product z that has no other use. Nothing else can then smooth its kink, so it need not
// share its slope at a tie as other maxima do. Its slope follows from its result alone, which the next product holds
// anyway, and usually in 16 bits.
#pragma once

#include "ir/ir.h"

namespace tegula::autodiff {

/// Gives each a stand-in with that slope.
void give_rectifiers_a_rule(ir::Function& function);

}  // namespace tegula::autodiff
