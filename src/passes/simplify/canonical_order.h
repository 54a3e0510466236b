// GCC and Clang evaluate arguments in opposite orders, so they trace `f(a) + g(b)` differently. This puts the
// operations between two side effects in the order of their use, so that both compilers emit the same code.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void order_canonically(ir::Function& function);

}  // namespace tegula::passes
