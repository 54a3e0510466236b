// Functions of small whole numbers. No result lies near a half, so every device rounds it to the same whole number.
#include "generator.h"

namespace tegula::fuzz {
namespace {

constexpr int function_count = 26;

Tile function_of(int kind, const Tile& n) {
  switch (kind) {
    case 0: return exp(n);
    case 1: return exp2(n);
    case 2: return 4 * log(abs(n) + 1);
    case 3: return 4 * log2(abs(n) + 1);
    case 4: return 4 * sqrt(abs(n));
    case 5: return 4 * rsqrt(abs(n) + 1);
    case 6: return 4 * sin(n);
    case 7: return 4 * cos(n);
    case 8: return 4 * tanh(n);
    case 9: return 4 * erf(n);
    case 10: return pow(abs(n), 3);
    case 11: return 12 / (n - 1);
    case 12: return ceil(n / 4) + n % 2.5;
    case 13: return lerp(n, clamp(n, -1, 2), 0.25);
    case 14: return isnan(sqrt(n - 3)).to(n.dtype());
    case 16: return fast::exp(n) + fast::exp2(n);
    case 17: return 4 * fast::log(abs(n) + 1) + fast::log2(fast::exp2(n));
    case 18: return round(4 * fast::sin(n) + 0.2) + round(4 * fast::cos(n) + 0.2) + 4 * fast::tanh(n);
    case 19:
      return round(4 * fast::sqrt(abs(n)) + 0.2) + round(fast::divide(12, abs(n) + 1)) + 4 * fast::rsqrt(abs(n) + 1);
    case 20: return round(4 * log1p(abs(n)) + 0.2) + round(expm1(n) + 0.2) + round(5 * sigmoid(n) + 0.2);
    case 21: return round(4 * asin(n / 8) + 0.2) + round(4 * acos(n / 8) + 0.2) + round(tan(n) + 0.2) + 4 * atan2(n, 2);
    case 22: return fma(n, n, sign(n - 2)) + isfinite(1 / (n - 3));
    case 23: return (popcount(n.to(i32) - 3) + multiply_high(n.to(i64) << 60, 99)).to(n.dtype());
    case 24: return sum(unpack_int4((n.to(i32) * 37).to(i8).unsqueeze(-1), bf16), -1).squeeze(-1).to(n.dtype());
    case 25: return 2 * sum(unpack_e2m1((n.to(i32) * 37).to(u8).unsqueeze(-1)), -1).squeeze(-1).to(n.dtype());
    default: return (n.to(f32).bitcast(i32) >> 21).to(n.dtype());
  }
}

}  // namespace

Tile Generator::computed(const Tile& value) {
  Tile n = (value.to(i32) % 7).to(choose_.among({f32, f32, f64}));
  Tile result = function_of(choose_.below(function_count), n) + 0.2;
  // On the way to 16 bits, the compiler may approximate.
  return small(round(choose_.rarely(2) ? result.to(f16) : result));
}

}  // namespace tegula::fuzz
