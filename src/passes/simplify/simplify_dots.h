// Moves the arithmetic around a dot to where the hardware does it for nothing.
//
// - A sum with a product becomes that product's accumulator. In a sum of several, each accumulates onto the last.
// - A loaded operand that is set to zero under a mask gets that mask in its load, so that it need not pass through
//   registers.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void simplify_dots(ir::Function& function);

}  // namespace tegula::passes
