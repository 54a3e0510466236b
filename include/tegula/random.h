// Random numbers that depend on an integer seed and an integer counter alone. With each element's index as its
// counter, the result does not depend on tiles or on the grid.
#pragma once

#include "tegula/tile.h"

namespace tegula {

/// A u32: the first word of Philox-4x32-10, with the seed as its key and the counter as its low 64 bits.
Tile random_bits(const Operand& seed, const Operand& counter);
/// An f32 in [0, 1).
Tile random_uniform(const Operand& seed, const Operand& counter);
/// An f32 with mean 0 and variance 1.
Tile random_normal(const Operand& seed, const Operand& counter);

}  // namespace tegula
