// What a kernel can say about its own gradient. Neither function changes a value, or costs the kernel anything.
#pragma once

#include "tegula/tile.h"

namespace tegula {

/// The same tile, through which no gradient passes.
Tile stop_gradient(const Operand& tile);

/// `value`, with the derivative of `stand_in`. `with_gradient_of(round(x), x)` is a straight-through estimator, and
/// `with_gradient_of(f(x), stop_gradient(slope) * x)` gives f a rule of your own.
Tile with_gradient_of(const Operand& value, const Operand& stand_in);

}  // namespace tegula
