// TMA fills what lies outside a tensor with zeros, but several times more slowly than it loads. A product whose last
// tile of rows is mostly empty would take twice as long for it.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

/// Marks the copies into a ring whose window stays in place along one axis of a matrix. After the ring's first lap,
/// their stages hold the zeros past that edge already, and `load_by_tma` leaves those out.
void keep_zeros(ir::Function& function);

}  // namespace tegula::passes
