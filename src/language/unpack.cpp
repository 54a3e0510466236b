// Written in the language itself. Lowering does these steps on two numbers at a time.
#include "tegula/unpack.h"

#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "tegula/elementwise.h"

namespace tegula {
namespace {

using detail::Trace;

Tile checked_bytes(Trace& trace, const Operand& operand, bool may_be_signed, const char* function) {
  Tile bytes = trace.wrap(tile_value(trace, trace.term(operand)));
  if (bytes.rank() > 0 && (bytes.dtype() == u8 || (may_be_signed && bytes.dtype() == i8))) return bytes;
  fail_at(trace.where(), function, " takes a tile of ", may_be_signed ? "u8 or i8" : "u8", " that has an axis, not ",
          describe(bytes.dtype(), bytes.shape()));
}

/// As u16, along a new last axis.
Tile nibbles_of(const Tile& bytes) { return (bytes.bitcast(u8).unsqueeze(-1) >> (4 * arange(2)).to(u8) & 15).to(u16); }

Tile with_last_axes_merged(const Tile& tile) {
  Shape shape = tile.shape();
  shape.pop_back();
  shape.back() *= tile.size(-1);
  return tile.reshape(shape);
}

}  // namespace

Tile unpack_int4(const Operand& bytes, DType dtype, int zero) {
  Trace::OnOneLine trace(bytes);
  Tile packed = checked_bytes(*trace, bytes, true, "unpack_int4"), nibbles = nibbles_of(packed);
  if (zero < -16 || zero > 16) fail_at(trace->where(), "unpack_int4 takes a zero from -16 to 16, not ", zero);
  // With its top bit flipped, a signed number is an unsigned one plus 8.
  int sign_bit = packed.dtype() == i8 ? 8 : 0, offset = zero + sign_bit;
  if (!is_half(dtype)) return with_last_axes_merged(((nibbles ^ sign_bit).to(i32) - offset).to(dtype));
  // In these floats, the last bit of the fraction is worth 1, so an integer can be put straight into them.
  auto [bits, value] = dtype == bf16 ? std::pair(0x4300, 128) : std::pair(0x6400, 1024);
  Tile biased = sign_bit == 0 ? nibbles | bits : nibbles ^ (bits | sign_bit);
  return with_last_axes_merged(biased.bitcast(dtype) - (value + offset));
}

Tile unpack_e2m1(const Operand& bytes) {
  Trace::OnOneLine trace(bytes);
  // The product puts the sign at the top of a bf16, and the other three bits where its exponent meets its fraction.
  // That is the number times 2^-126, even for e2m1's subnormal.
  Tile bits = nibbles_of(checked_bytes(*trace, bytes, false, "unpack_e2m1")) * 0x1040 & 0x81c0;
  return with_last_axes_merged(bits.bitcast(bf16) * 0x1p126);
}

Tile unpack_e2m1(const Operand& bytes, const Operand& scales) {
  Trace::OnOneLine trace(bytes);
  Tile numbers = unpack_e2m1(bytes), exponents = checked_bytes(*trace, scales, false, "unpack_e2m1").to(u16);
  Shape groups = numbers.shape();
  groups.back() = exponents.size(-1);
  if (groups != exponents.shape() || numbers.size(-1) % groups.back() != 0)
    fail_at(trace->where(), "scales of shape ", exponents.shape(), " do not divide numbers of shape ", numbers.shape());
  groups.push_back(-1);
  // e8m0 is a bf16's exponent, but 0 stands for 2^-127, and 255 for NaN.
  Tile factors = where(exponents == 0 || exponents == 255, exponents << 7 | 0x40, exponents << 7).bitcast(bf16);
  return with_last_axes_merged(numbers.reshape(groups) * factors.unsqueeze(-1));
}

}  // namespace tegula
