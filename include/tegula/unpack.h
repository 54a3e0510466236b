// Numbers of 4 bits, two to a byte with the first in the low half. Each function doubles its tile's last axis.
#pragma once

#include "tegula/tile.h"

namespace tegula {

/// Integers, minus `zero`: from 0 to 15 if the bytes are u8, and from -8 to 7 if they are i8.
Tile unpack_int4(const Operand& bytes, DType dtype, int zero = 0);

/// Floats in the format e2m1, as bf16. The bytes are u8.
Tile unpack_e2m1(const Operand& bytes);
/// The same, times scales in the format e8m0, as in MXFP4. `scales` is u8, and has the shape of `bytes` but for its
/// last axis. Along that, each scale applies to an equal share of the numbers.
Tile unpack_e2m1(const Operand& bytes, const Operand& scales);

}  // namespace tegula
