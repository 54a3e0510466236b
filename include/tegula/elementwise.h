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
