#include <algorithm>
#include <cmath>

#include "support/numbers.h"
#include "testing.h"

namespace tegula {
namespace {

using Binary = Tile (*)(const Tile&, const Tile&);

/// Writes one row of `out` for each function.
void tabulate(Tensor a, Tensor b, Tensor out, const std::vector<Binary>& functions) {
  for (size_t i = 0; i < functions.size(); ++i) store(whole(out[i]), functions[i](load(whole(a)), load(whole(b))));
}

class Elementwise : public OnDevice {
 protected:
  static Array table(const Array& a, const Array& b, DType dtype, const std::vector<Binary>& functions) {
    Array out = Array::empty({std::ssize(functions), a.size(0)}, dtype, device());
    Kernel{tabulate}(a, b, out, functions);
    return out;
  }
};
INSTANTIATE_TEST_SUITE_P(On, Elementwise,
                         testing::Values(Device::reference(), Device::cpu(), Device::sim(), Device::cuda()),
                         device_name);

#define FUNCTION(expression) \
  []([[maybe_unused]] const Tile& a, [[maybe_unused]] const Tile& b) -> Tile { return expression; }
#define BOTH(on_tiles, on_doubles)                                                                                \
  {                                                                                                               \
    FUNCTION(on_tiles), []([[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return on_doubles; } \
  }

TEST_P(Elementwise, FloatsMatchF64) {
  std::vector<std::pair<Binary, double (*)(double, double)>> cases{BOTH(a + b, a + b),
                                                                   BOTH(a - b, a - b),
                                                                   BOTH(a * b, a * b),
                                                                   BOTH(a / b, a / b),
                                                                   BOTH(a % b, std::fmod(a, b)),
                                                                   BOTH(-a, -a),
                                                                   BOTH(abs(a), std::abs(a)),
                                                                   BOTH(exp(a), std::exp(a)),
                                                                   BOTH(exp2(a), std::exp2(a)),
                                                                   BOTH(log(a), std::log(a)),
                                                                   BOTH(log2(a), std::log2(a)),
                                                                   BOTH(sqrt(a), std::sqrt(a)),
                                                                   BOTH(rsqrt(a), 1 / std::sqrt(a)),
                                                                   BOTH(sin(a), std::sin(a)),
                                                                   BOTH(cos(a), std::cos(a)),
                                                                   BOTH(tanh(a), std::tanh(a)),
                                                                   BOTH(erf(a), std::erf(a)),
                                                                   BOTH(log1p(a), std::log1p(a)),
                                                                   BOTH(expm1(a), std::expm1(a)),
                                                                   BOTH(sigmoid(a), 1 / (1 + std::exp(-a))),
                                                                   BOTH(tan(a * 0.5), std::tan(a / 2)),
                                                                   BOTH(asin(a), std::asin(a)),
                                                                   BOTH(acos(a), std::acos(a)),
                                                                   BOTH(atan2(a, b), std::atan2(a, b)),
                                                                   BOTH(fma(a, b, a), a * b + a),
                                                                   BOTH(sign(a), (a > 0) - (a < 0)),
                                                                   BOTH(isfinite(1 / floor(a)), std::floor(a) != 0),
                                                                   BOTH(isfinite(sqrt(a)), a >= 0),
                                                                   BOTH(pow(abs(a), b), std::pow(std::abs(a), b)),
                                                                   BOTH(floor(a), std::floor(a)),
                                                                   BOTH(ceil(a), std::ceil(a)),
                                                                   BOTH(round(a), std::nearbyint(a)),
                                                                   BOTH(minimum(a, b), std::min(a, b)),
                                                                   BOTH(maximum(a, b), std::max(a, b)),
                                                                   BOTH(clamp(a, -1, 0.5), std::clamp(a, -1.0, 0.5)),
                                                                   BOTH(lerp(a, b, 0.25), 0.75 * a + 0.25 * b),
                                                                   BOTH(where(a < b, a, 3), a < b ? a : 3),
                                                                   BOTH(a >= 0 && !(b > 1), a >= 0 && b <= 1),
                                                                   BOTH(isnan(sqrt(a)) || false, a < 0)};
  std::vector<Binary> functions;
  functions.reserve(cases.size());
  for (const auto& each : cases) functions.push_back(each.first);
  for (DType dtype : {f16, bf16, f32, f64}) {
    Array a = random({128}, dtype), b = random({128}, dtype), out = table(a, b, dtype, functions);
    for (int64_t i = 0; i < std::ssize(cases); ++i) {
      Doubles expected = values_of(a), second = values_of(b);
      std::transform(expected.begin(), expected.end(), second.begin(), expected.begin(), cases[i].second);
      EXPECT_TRUE(matches(out.narrow(0, i, 1), expected)) << "function " << i;
    }
  }
}

TEST_P(Elementwise, IntegersWrapAndNeverTrap) {
  for (DType dtype : {i8, i16, i32, i64}) {
    int64_t low = lowest(dtype), high = highest(dtype);
    Array a = Array::from(Integers{-7, 7, low, high, 5}, {5}, dtype, device());
    Array b = Array::from(Integers{2, -2, -1, 1, 0}, {5}, dtype, device());
    Array out = table(
        a, b, dtype,
        {FUNCTION(a + b), FUNCTION(a / b), FUNCTION(a % b), FUNCTION(a << b), FUNCTION(a >> b), FUNCTION(abs(a) ^ ~b)});
    EXPECT_EQ(out.to_vector<int64_t>(), (Integers{-5,  5,  high, low,      5,  //
                                                  -3,  -3, low,  high,     0,  //
                                                  -1,  1,  0,    0,        0,  //
                                                  -28, 0,  0,    -2,       5,  //
                                                  -2,  0,  -1,   high / 2, 5,  //
                                                  -6,  6,  low,  low + 1,  -6}));
  }
}

TEST_P(Elementwise, UnsignedIntegersHaveNoSign) {
  for (DType dtype : {u8, u16, u32, u64}) {
    uint64_t top = ~uint64_t{0} >> (64 - 8 * size_of(dtype));
    Array a = Array::from(std::vector<uint64_t>{top, 1}, {2}, dtype, device()), b = array({2, 2}, {2}, dtype);
    Array out = table(a, b, dtype,
                      {FUNCTION(a / b), FUNCTION(a >> b), FUNCTION(a - b), FUNCTION(a * a), FUNCTION(a > b),
                       FUNCTION(maximum(a, b))});
    EXPECT_EQ(out.to_vector<uint64_t>(),
              (std::vector<uint64_t>{top / 2, 0, top / 4, 0, top - 2, top, 1, 1, 1, 0, top, 2}));
  }
}

TEST_P(Elementwise, RoundedDivisionIsRightForNegativeNumbers) {
  static_assert(ceil_div(-36, 5) == -7 && floor_div(-1, 2) == -1 && floor_mod(-1, 2) == 1);
  Array a = array({-36, -1, 7, -7}, {4}, i32), b = array({5, 2, -2, -2}, {4}, i32);
  EXPECT_EQ(
      values_of(table(a, b, i32, {FUNCTION(ceil_div(a, b)), FUNCTION(floor_div(a, b)), FUNCTION(floor_mod(a, b))})),
      (Doubles{-7, 0, -3, 4, -8, -1, -4, 3, 4, 1, -1, -1}));
  EXPECT_EQ(values_of(table(a.narrow(0, 0, 1), b.narrow(0, 0, 1), i32,
                            {FUNCTION(ceil_div(full({}, -36, i32), 5)), FUNCTION(floor_div(full({}, -1, i32), 2)),
                             FUNCTION(floor_mod(full({}, -1, i32), 2))})),
            (Doubles{-7, -1, 1}));
}

TEST_P(Elementwise, FloatsSaturateIntoIntegers) {
  for (DType dtype : {bf16, f32, f64}) {
    Array a = array({-2.75, 2.75, NAN, INFINITY, -1e30}, {5}, dtype);
    Array out = table(a, a, i64,
                      {FUNCTION(a.to(i8)), FUNCTION(a.to(u16)), FUNCTION(a.to(i32)), FUNCTION(a.to(i64)),
                       FUNCTION(a.to(u64)), FUNCTION(a.to(boolean))});
    EXPECT_EQ(out.to_vector<int64_t>(), (Integers{-2, 2, 0, 127,       -128,       //
                                                  0,  2, 0, 65535,     0,          //
                                                  -2, 2, 0, INT32_MAX, INT32_MIN,  //
                                                  -2, 2, 0, INT64_MAX, INT64_MIN,  //
                                                  0,  2, 0, -1,        0,          //
                                                  1,  1, 1, 1,         1}));
  }
}

TEST_P(Elementwise, EightBitFloatsRoundToEvenAndSaturate) {
  if (device().capability() < 89) GTEST_SKIP() << "this GPU has no 8-bit floats";
  Array out = filled(0, {2, 8});
  Kernel([](Tensor x, Tensor y) {
    store(whole(y[0]), load(whole(x)).to(e4m3));
    store(whole(y[1]), load(whole(x)).to(e5m2));
  })(array({17, 19, 1000, -INFINITY, 0x1p-9, 0x1p-10, 0x3p-17, NAN}), out);
  EXPECT_TRUE(
      matches(out, {16, 20, 448, -448, 0x1p-9, 0, 0, NAN, 16, 20, 1024, -57344, 0x1p-9, 0x1p-10, 0x1p-15, NAN}));
  EXPECT_EQ(values_of(out.as_strided({3}, {1}, 4)), (Doubles{0x1p-9, 0, 0}));
  EXPECT_EQ(values_of(out.as_strided({3}, {1}, 12)), (Doubles{0x1p-9, 0x1p-10, 0x1p-15}));
}

TEST_P(Elementwise, EveryTypeConvertsToEveryOther) {
  Kernel through([](Tensor x, Tensor out) {
    for (size_t i = 0; i < all_dtypes.size(); ++i) store(whole(out[i]), load(whole(x)).to(all_dtypes[i]).to(f64));
  });
  for (DType dtype : all_dtypes) {
    // Even e5m2 holds these exactly.
    Array x = dtype == boolean ? random({64}, boolean)
                               : counting({8}, u8).broadcast_to({8, 8}).to(device()).as_strided({64}, {1}),
          out = Array::empty({all_dtypes.size(), 64}, f64, device());
    through(array(values_of(x), {64}, dtype), out);
    EXPECT_EQ(values_of(out.narrow(0, 1, out.size(0) - 1)), values_of(x.broadcast_to({out.size(0) - 1, 64})));
  }
}

TEST_P(Elementwise, BitcastKeepsTheBits) {
  Array a = array({1, -2});
  EXPECT_EQ(values_of(table(
                a, a, u32,
                {FUNCTION(a.bitcast(u32)), FUNCTION(a.to(bf16).bitcast(u16)), FUNCTION(a.to(f64).bitcast(u64) >> 32)})),
            (Doubles{0x3f800000, 0xc0000000, 0x3f80, 0xc000, 0x3ff00000, 0xc0000000}));
}

TEST_P(Elementwise, EachStepOnHalfFloatsRounds) {
  Array a = filled(256, {64}, bf16), b = filled(1, {64}, bf16);
  EXPECT_EQ(values_of(table(a, b, f32, {FUNCTION(a + b + b)})), Doubles(64, 256));
  EXPECT_EQ(values_of(table(a, b, f32, {FUNCTION(a.to(f32) + b + b)})), Doubles(64, 258));
}

TEST(Promotion, FollowsPyTorchForFloatsAndWidensIntegers) {
  Kernel([] {
    auto tile = [](DType dtype) { return zeros({2}, dtype); };
    EXPECT_EQ((tile(f16) + tile(bf16)).dtype(), f32);
    EXPECT_EQ((tile(f16) + tile(i64)).dtype(), f16);
    EXPECT_EQ((tile(bf16) * 0.5).dtype(), bf16);
    EXPECT_EQ((tile(f32) * zeros({}, f64)).dtype(), f32);
    EXPECT_EQ((tile(i32) * 0.5).dtype(), f32);
    EXPECT_EQ((tile(u8) + 1).dtype(), u8);
    EXPECT_EQ((tile(u8) + tile(i8)).dtype(), i16);
    EXPECT_EQ((tile(i32) + zeros({}, i64)).dtype(), i64);
    EXPECT_EQ((tile(boolean) + tile(boolean)).dtype(), i32);
    EXPECT_EQ(exp(tile(i64)).dtype(), f32);
    EXPECT_EQ(sum(tile(bf16)).dtype(), f32);
    EXPECT_EQ(amax(tile(bf16)).dtype(), bf16);
    EXPECT_EQ((zeros({3, 1}, f32) + tile(f32)).shape(), (Shape{3, 2}));
  })();
}

TEST_P(Elementwise, SelectsAndClampsHalvesAsItWouldOneByOne) {
  Kernel kernel([](Tensor h, Tensor x, Tensor out) {
    grid({1}, {.threads = 32});
    Tile half = load(whole(h)), wide = load(whole(x));
    int row = 0;
    for (const Tile& result : {where(half > 0, wide, 0), where(half <= 1, -3, wide), where(half == 1, half, wide),
                               where(half != 1, wide, half), maximum(wide, 0), minimum(wide, 2)})
      store(whole(out[row++]), result);
  });
  const Doubles halves{1, NAN, -2, 0, 0.5, INFINITY, 1}, wides{3, -4, NAN, 1.5, -0.25};
  Doubles h, x, expected(size_t{6} * 256);
  for (size_t i = 0; i < 256; ++i) {
    double a = h.emplace_back(halves[i % 7]), b = x.emplace_back(wides[i % 5]);
    Doubles results{a > 0 ? b : 0, a <= 1 ? -3 : b, a == 1 ? a : b, a != 1 ? b : a, b < 0 ? 0 : b, b > 2 ? 2 : b};
    for (size_t row = 0; row < 6; ++row) expected[row * 256 + i] = results[row];
  }
  for (DType dtype : {f16, bf16}) {
    Array out = filled(9, {6, 256}, dtype);
    kernel(array(h, {256}, dtype), array(x, {256}), out);
    EXPECT_TRUE(matches(out, expected)) << to_string(out);
    EXPECT_TRUE(contains(kernel.explain(meta({256}, dtype), meta({256}), meta({6, 256}, dtype)).cuda(), "set.neu.u32"));
  }
}

TEST_P(Elementwise, FmaRoundsOnce) {
  Array a = array({1 + 0x1p-15});
  EXPECT_EQ(values_of(table(a, array({-1 - 0x1p-14}), f32, {FUNCTION(fma(a, a, b))})), Doubles{0x1p-30});
}

TEST_P(Elementwise, CountsBitsAndGivesTheHighHalfOfAProduct) {
  Integers first{-1, INT64_MIN, 0x123456789abcdef1, -77, 0}, second{-1, 3, -0x7edcba9876543211, 100, 5};
  for (DType dtype : {i8, u8, i16, i32, u32, i64, u64}) {
    Array a = Array::from(first, {5}, dtype, device()), b = Array::from(second, {5}, dtype, device());
    Integers results = table(a, b, dtype, {FUNCTION(popcount(a)), FUNCTION(multiply_high(a, b)), FUNCTION(sign(a))})
                           .to_vector<int64_t>();
    int bits = 8 * size_of(dtype);
    for (size_t i = 0; i < first.size(); ++i) {
      int64_t x = a.to_vector<int64_t>()[i], y = b.to_vector<int64_t>()[i];
      __extension__ auto high =
          dtype == u64 ? static_cast<int64_t>(__uint128_t{static_cast<uint64_t>(x)} * static_cast<uint64_t>(y) >> 64)
                       : static_cast<int64_t>(__int128_t{x} * y >> bits);
      EXPECT_EQ(results[i], std::popcount(static_cast<uint64_t>(x) << (64 - bits))) << to_string(dtype);
      EXPECT_EQ(results[5 + i], high) << to_string(dtype);
      EXPECT_EQ(results[10 + i], x == 0 ? 0 : is_signed(dtype) && x < 0 ? -1 : 1) << to_string(dtype);
    }
  }
}

}  // namespace
}  // namespace tegula
