#pragma once

#include "tegula/tile.h"

namespace tegula {

struct DotOptions {
  /// Lets f32 operands use the tensor cores, which keep only their top 10 bits of fraction.
  bool tf32 = false;
};

/// The matrix product of tiles (M,K) and (K,N), of any extents. It skips each k at which either is absent. Floats of 8,
/// 16 and 32 bits give f32, f64 gives f64, and i8 gives i32. Any axes before those two are a batch, and broadcast.
/// Inside `threads`, it multiplies the thread's own matrices.
Tile dot(const Operand& a, const Operand& b, DotOptions options = {});

}  // namespace tegula
