// What the chip's arithmetic does to the bits in a register. It is written apart from ir/number.h, which the compiler
// and the reference interpreter use, so that one mistake cannot pass in both.
#pragma once

#include <array>

#include "ir/ir.h"

namespace tegula::simulator {

/// One register in each lane. A narrower value is in the low bytes, with zeros above.
using Lanes = std::array<uint64_t, warp_size>;
using LaneMask = uint32_t;
inline constexpr LaneMask all_lanes = ~LaneMask{0};
constexpr bool has_lane(LaneMask mask, int lane) { return (mask >> lane & 1) != 0; }

/// An elementwise operation but `select` and `fma`, on operands of type `from`, which are packed pairs if `paired`.
Lanes compute(ir::Code code, DType from, DType to, bool paired, const Lanes& a, const Lanes& b);
Lanes multiply_add(DType dtype, const Lanes& a, const Lanes& b, const Lanes& c);
Lanes round_pair(DType dtype, const Lanes& low, const Lanes& high);
/// All ones in each half where `a` and `b`, which are pairs of 16-bit floats, compare so.
uint64_t mask_of_pair(ir::Code comparison, DType dtype, uint64_t a, uint64_t b);
/// What an atomic instruction leaves in one element.
uint64_t updated(ir::Atomic kind, DType dtype, uint64_t old, uint64_t value, uint64_t expected);
/// An i32 or an i64.
int64_t signed_value(uint64_t bits, DType dtype);

}  // namespace tegula::simulator
