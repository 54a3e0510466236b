// Elementwise operations on tiles. Shapes broadcast as in NumPy, and floats promote as in PyTorch. A C++ number takes
// the other operand's type, and must fit it. docs/language.md has the rules.
#pragma once

#include "tegula/tile.h"

namespace tegula {

Tile operator+(const Operand& a, const Operand& b);
Tile operator-(const Operand& a, const Operand& b);
Tile operator*(const Operand& a, const Operand& b);
/// Integers truncate, as in C++. An integer divided by 0 is 0, and so is its remainder.
Tile operator/(const Operand& a, const Operand& b);
Tile operator%(const Operand& a, const Operand& b);
Tile operator-(const Operand& a);

Tile operator&(const Operand& a, const Operand& b);
Tile operator|(const Operand& a, const Operand& b);
Tile operator^(const Operand& a, const Operand& b);
Tile operator<<(const Operand& a, const Operand& b);
Tile operator>>(const Operand& a, const Operand& b);
Tile operator~(const Operand& a);

Tile operator<(const Operand& a, const Operand& b);
Tile operator<=(const Operand& a, const Operand& b);
Tile operator>(const Operand& a, const Operand& b);
Tile operator>=(const Operand& a, const Operand& b);
Tile operator==(const Operand& a, const Operand& b);
Tile operator!=(const Operand& a, const Operand& b);
/// Both sides are always computed.
Tile operator&&(const Tile& a, const Tile& b);
Tile operator&&(const Tile& a, bool b);
Tile operator&&(bool a, const Tile& b);
Tile operator||(const Tile& a, const Tile& b);
Tile operator||(const Tile& a, bool b);
Tile operator||(bool a, const Tile& b);
Tile operator!(const Tile& a);

Tile& operator+=(Tile& a, const Operand& b);
Tile& operator-=(Tile& a, const Operand& b);
Tile& operator*=(Tile& a, const Operand& b);
Tile& operator/=(Tile& a, const Operand& b);
Tile& operator%=(Tile& a, const Operand& b);
Tile& operator&=(Tile& a, const Operand& b);
Tile& operator|=(Tile& a, const Operand& b);
Tile& operator^=(Tile& a, const Operand& b);
Tile& operator<<=(Tile& a, const Operand& b);
Tile& operator>>=(Tile& a, const Operand& b);

Tile floor_div(const Operand& a, const Operand& b);
Tile ceil_div(const Operand& a, const Operand& b);
Tile floor_mod(const Operand& a, const Operand& b);
/// Both propagate NaN.
Tile minimum(const Operand& a, const Operand& b);
Tile maximum(const Operand& a, const Operand& b);
Tile clamp(const Operand& x, const Operand& low, const Operand& high);
Tile where(const Operand& condition, const Operand& then, const Operand& otherwise);
/// (1 - t) * a + t * b, which is exact at both ends.
Tile lerp(const Operand& a, const Operand& b, const Operand& t);
Tile abs(const Operand& x);
Tile floor(const Operand& x);
Tile ceil(const Operand& x);
/// To the nearest, ties to even.
Tile round(const Operand& x);
Tile isnan(const Operand& x);
Tile isfinite(const Operand& x);
/// -1, 0 or 1, in the operand's type. NaN stays NaN.
Tile sign(const Operand& x);
/// How many bits of an integer are 1.
Tile popcount(const Operand& x);
/// The upper half of the product of two integers, whose lower half is a * b.
Tile multiply_high(const Operand& a, const Operand& b);

// These take integers as f32.
Tile exp(const Operand& x);
Tile exp2(const Operand& x);
Tile log(const Operand& x);
Tile log2(const Operand& x);
Tile sqrt(const Operand& x);
Tile rsqrt(const Operand& x);
Tile sin(const Operand& x);
Tile cos(const Operand& x);
Tile tanh(const Operand& x);
Tile erf(const Operand& x);
Tile pow(const Operand& x, const Operand& exponent);
Tile log1p(const Operand& x);
Tile expm1(const Operand& x);
Tile sigmoid(const Operand& x);
Tile tan(const Operand& x);
Tile asin(const Operand& x);
Tile acos(const Operand& x);
Tile atan2(const Operand& y, const Operand& x);
/// a * b + c, with no rounding of the product.
Tile fma(const Operand& a, const Operand& b, const Operand& c);

/// Faster and less precise: one or two instructions each on a GPU. Subnormal operands and results count as zero, except
/// in `tanh`. On f64 they are the precise functions. docs/language.md lists the errors.
namespace fast {
Tile exp(const Operand& x);
Tile exp2(const Operand& x);
Tile log(const Operand& x);
Tile log2(const Operand& x);
Tile sqrt(const Operand& x);
Tile rsqrt(const Operand& x);
Tile sin(const Operand& x);
Tile cos(const Operand& x);
Tile tanh(const Operand& x);
/// a times the reciprocal of b. Like the others, it takes integers as f32.
Tile divide(const Operand& a, const Operand& b);
}  // namespace fast

}  // namespace tegula
