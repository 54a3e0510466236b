// The errors that docs/language.md gives for fast maths hold on every device.
#include <cmath>
#include <numbers>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(FastMath);

using Unary = Tile (*)(const Operand&);
struct Callee {
  Unary function;
  bool operator==(const Callee&) const = default;
};

void map_elements(Tensor x, Tensor y, Callee callee, bool is_fast) {
  auto X = x.tiles({256});
  auto [i] = grid(X, {.fast_math = is_fast});
  store(y.tile({256}, {i}), callee.function(load(X(i))));
}

struct Bound {
  const char* name;
  Unary fast, precise;
  double (*exact)(double);
  double low, high;
  /// The error is at most the sum of these two parts.
  double relative, absolute;
};

constexpr double pi = std::numbers::pi;
const Bound bounds[] = {
    {"exp", fast::exp, exp, [](double x) { return std::exp(x); }, -10, 10, 13 * 0x1p-23, 0},
    {"exp2", fast::exp2, exp2, [](double x) { return std::exp2(x); }, -100, 100, 0x1p-22, 0},
    {"log", fast::log, log, [](double x) { return std::log(x); }, 0.01, 50, 3 * 0x1p-23, 0x1p-21},
    {"log2", fast::log2, log2, [](double x) { return std::log2(x); }, 0.01, 50, 0x1p-22, 0x1p-22},
    {"sqrt", fast::sqrt, sqrt, [](double x) { return std::sqrt(x); }, 0, 1000, 0x1p-23, 0},
    {"rsqrt", fast::rsqrt, rsqrt, [](double x) { return 1 / std::sqrt(x); }, 0.01, 1000, 0x1p-22, 0},
    {"sin", fast::sin, sin, [](double x) { return std::sin(x); }, -pi, pi, 0, 0x1p-21},
    {"cos", fast::cos, cos, [](double x) { return std::cos(x); }, -pi, pi, 0, 0x1p-21},
    {"tanh", fast::tanh, tanh, [](double x) { return std::tanh(x); }, -8, 8, 0x1p-11, 0},
    {"divide", [](const Operand& x) { return fast::divide(7, x); }, [](const Operand& x) { return 7 / x; },
     [](double x) { return 7 / x; }, 0.01, 1000, 0x1p-22, 0},
};

TEST_P(FastMath, StaysWithinItsErrorsForOneCallAndForAKernel) {
  constexpr int count = 2000;
  for (const Bound& bound : bounds) {
    Doubles points;
    for (int i = 0; i < count; ++i) points.push_back(std::lerp(bound.low, bound.high, (i + 0.5) / count));
    Array x = array(points), by_call = filled(0, {count}), by_kernel = filled(0, {count});
    Kernel{map_elements}(x, by_call, Callee{bound.fast}, false);
    Kernel{map_elements}(x, by_kernel, Callee{bound.precise}, true);
    Doubles inputs = values_of(x), results = values_of(by_call);
    EXPECT_EQ(results, values_of(by_kernel)) << bound.name;
    for (int i = 0; i < count; ++i) {
      double exact = bound.exact(inputs[i]);
      ASSERT_NEAR(results[i], exact, bound.relative * std::abs(exact) + bound.absolute)
          << bound.name << " of " << inputs[i];
    }
  }
}

TEST_P(FastMath, FlushesSubnormalsToZero) {
  auto result_of = [](Unary function, double x) {
    Array y = filled(1, {1});
    Kernel{map_elements}(array({x}), y, Callee{function}, true);
    return values_of(y)[0];
  };
  EXPECT_EQ(result_of(exp2, -130), 0);
  EXPECT_EQ(result_of(sqrt, 1e-40), 0);
  EXPECT_EQ(result_of(rsqrt, 1e-40), INFINITY);
  EXPECT_EQ(result_of(log2, 1e-40), -INFINITY);
}

TEST_P(FastMath, LeavesF64Precise) {
  Array y = filled(0, {1}, f64);
  Kernel{map_elements}(array({0.3}, {1}, f64), y, Callee{tanh}, true);
  EXPECT_NEAR(values_of(y)[0], std::tanh(0.3), 1e-15);
}

TEST(FastMathCode, IsUsedOnlyWhereItIsAskedFor) {
  auto cuda_of = [](bool is_fast) {
    return Kernel{map_elements}.explain(meta({256}), meta({256}), Callee{log}, is_fast).cuda();
  };
  EXPECT_TRUE(contains(cuda_of(true), "lg2.approx.ftz"));
  EXPECT_EQ(count_of(cuda_of(false), "approx"), 0);
}

}  // namespace
}  // namespace tegula
