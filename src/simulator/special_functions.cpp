#include "simulator/special_functions.h"

#include <cmath>
#include <numbers>

#include "support/text.h"

namespace tegula::simulator {
namespace {

using ir::Code;

float without_subnormal(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.F, x) : x; }

/// To a multiple of 2^`-bits`.
float to_fixed_point(double x, int bits) {
  return static_cast<float>(std::ldexp(std::rint(std::ldexp(x, bits)), -bits));
}

/// The GPU first turns an angle into revolutions, in f32, which is why its error grows with the angle.
double reduced_angle(float radians) {
  constexpr double revolution = 2 * std::numbers::pi;
  return revolution * static_cast<float>(radians / revolution);
}

float with_significant_bits(double x, int bits) {
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  return std::ldexp(to_fixed_point(fraction, bits), exponent);
}

}  // namespace

float special_function(Code code, float x) {
  float normal = without_subnormal(x);
  switch (code) {
    case Code::fast_exp2: return without_subnormal(std::exp2(x));
    case Code::fast_log2: return to_fixed_point(std::log2(double{normal}), 23);
    case Code::fast_inverse: return without_subnormal(1 / normal);
    case Code::fast_sqrt: return std::sqrt(normal);
    case Code::fast_rsqrt: return 1 / std::sqrt(normal);
    case Code::fast_sin: return to_fixed_point(std::sin(reduced_angle(normal)), 22);
    case Code::fast_cos: return to_fixed_point(std::cos(reduced_angle(normal)), 22);
    case Code::fast_tanh: return with_significant_bits(std::tanh(double{x}), 12);
    default: internal_error(cat("no instruction does ", code, " on floats"));
  }
}

}  // namespace tegula::simulator
