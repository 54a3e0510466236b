// The functions of several steps round once, whatever the process has done to its floating-point modes.
#include <cfenv>
#include <cmath>

#include "testing.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Rounding);

void floored(Tensor a, Tensor b, Tensor out) {
  Tile x = load(whole(a)), y = load(whole(b));
  store(whole(out[0]), floor_div(x, y));
  store(whole(out[1]), ceil_div(x, y));
  store(whole(out[2]), floor_mod(x, y));
}

TEST_P(Rounding, QuotientsAreFlooredBeforeTheyAreRounded) {
  Doubles dividends{1999, 250, 1, -1, 1, 7, -7.5, 3, 0.7}, divisors{1.5, 1.5, 0.1, 0.1, -0.1, 3.5, 2, 0.3, 0.1};
  for (DType dtype : {f16, bf16, f32}) {
    Array a = array(dividends, {9}, dtype), b = array(divisors, {9}, dtype), out = filled(0, {3, 9}, dtype);
    Kernel{floored}(a, b, out);
    Doubles x = values_of(a), y = values_of(b), expected(27);
    for (size_t i = 0; i < x.size(); ++i) {
      expected[i] = std::floor(x[i] / y[i]);
      expected[9 + i] = std::ceil(x[i] / y[i]);
      expected[18 + i] = x[i] - expected[i] * y[i];
    }
    EXPECT_EQ(values_of(out), values_of(array(expected, {27}, dtype))) << to_string(dtype);
  }
}

TEST_P(Rounding, LerpOfEightBitFloatsComputesInF32) {
  Array out = filled(0, {1}, e4m3);
  Kernel([](Tensor x, Tensor y) {
    auto [a, b, t] = split<3>(load(whole(x)), 0);
    store(whole(y), lerp(a, b, t));
  })(array({-240, 288, 0.46875}, {3}, e4m3), out);
  EXPECT_EQ(values_of(out), Doubles{7.5});
}

#ifdef __x86_64__
TEST_P(Rounding, SubnormalHalvesSurviveFlushingToZero) {
  Array halves = array({3e-5, -6e-8, 1}, {3}, f16), eighths = array({0x1p-9, -0x1p-7, 1}, {3}, e4m3);
  Array tiny = array({1e-40}), doubled = filled(0, {1});
  std::fenv_t before;
  std::fegetenv(&before);
  constexpr unsigned flush_inputs_and_results = 0x8040;
  _mm_setcsr(_mm_getcsr() | flush_inputs_and_results);
  Array sum = ops::add(halves, halves), eighths_sum = ops::add(eighths, eighths);
  ops::add(tiny, tiny, doubled);
  std::fesetenv(&before);
  EXPECT_EQ(values_of(sum), (Doubles{2 * values_of(halves)[0], -0x1p-23, 2}));
  EXPECT_EQ(values_of(eighths_sum), (Doubles{0x1p-8, -0x1p-6, 2}));
  // Only the device cpu follows the process's setting for f32.
  EXPECT_EQ(values_of(doubled)[0], device() == Device::cpu() ? 0 : 2 * values_of(tiny)[0]);
}
#endif

}  // namespace
}  // namespace tegula
