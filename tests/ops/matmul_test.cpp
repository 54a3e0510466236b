#include <algorithm>
#include <cmath>

#include "reference.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Matmul);

Array flipped(const Array& x) { return x.permute({1, 0}); }

TEST_P(Matmul, MatchesInEachOrderOfItsOperands) {
  for (int order = 0; order < 4; ++order) {
    DType dtype = order < 2 ? bf16 : f16;
    Array a = order % 2 == 0 ? random({136, 200}, dtype) : flipped(random({200, 136}, dtype));
    Array b = order < 2 ? random({200, 72}, dtype) : flipped(random({72, 200}, dtype));
    EXPECT_TRUE(matches(ops::matmul(a, b), reference::matmul(a, b))) << order;
  }
}

TEST_P(Matmul, TakesEveryType) {
  for (DType dtype : {e4m3, e5m2, i8, f32, f64}) {
    if (size_of(dtype) == 1 && is_float(dtype) && device().capability() < 89) continue;
    Array a = random({70, 160}, dtype);
    for (const Array& b : {flipped(random({48, 160}, dtype == e5m2 ? e4m3 : dtype)), random({160, 48}, dtype)}) {
      EXPECT_TRUE(matches(ops::matmul(a, b), reference::matmul(a, b))) << to_string(dtype);
    }
  }
}

TEST_P(Matmul, UsesTf32OnlyOnRequest) {
  for (int64_t depth : {8, 7}) {
    Array a = filled(1 + 0x1p-12, {64, depth}), b = flipped(filled(1, {16, depth}));
    EXPECT_EQ(values_of(ops::matmul(a, b)), Doubles(1024, (1 + 0x1p-12) * static_cast<double>(depth)));
    EXPECT_EQ(values_of(ops::matmul(a, b, {.tf32 = true})), Doubles(1024, static_cast<double>(depth)));
  }
}

TEST_P(Matmul, NeverTouchesWhatLiesPastAnEdge) {
  struct Case {
    int64_t m, n, k, pitch, shift;
  };
  for (auto [m, n, k, pitch, shift] : {Case{1, 1, 1, 8, 0},
                                       {1, 77, 130, 136, 0},
                                       {67, 69, 35, 72, 0},
                                       {67, 69, 35, 71, 0},
                                       {33, 40, 64, 72, 1},
                                       {65, 66, 34, 70, 2}}) {
    auto framed = [&, pitch = pitch, shift = shift](int64_t rows, int64_t columns, double frame) {
      Array whole = filled(frame, {(rows + 2) * pitch}, bf16),
            inside = whole.as_strided({rows, columns}, {pitch, 1}, pitch + shift);
      ops::add(random({rows, columns}, bf16), filled(0, {}, bf16), inside);
      return std::pair(whole, inside);
    };
    Array a = framed(m, k, NAN).second, b = framed(k, n, NAN).second;
    auto [whole, out] = framed(m, n, 1024);
    ops::matmul(a, b, {}, out);
    EXPECT_TRUE(matches(out, reference::matmul(a, b))) << m << 'x' << n << 'x' << k << " at pitch " << pitch;
    Doubles all = values_of(whole);
    EXPECT_EQ(std::count(all.begin(), all.end(), 1024), whole.element_count() - m * n);
  }
}

TEST_P(Matmul, BroadcastsBatchesAndAddsABias) {
  Array a = random({2, 1, 40, 64}, f16), b = random({3, 64, 24}, f16), bias = random({24});
  EXPECT_TRUE(matches(ops::matmul(a, b, {bias}), reference::matmul(a, b, bias)));
}

TEST_P(Matmul, TakesWideElementsInEachOrder) {
  for (int order = 0; order < 4; ++order) {
    for (DType dtype : {f32, f64}) {
      // Small whole numbers lose nothing in tf32.
      auto matrix = [&](int64_t rows, int64_t columns, bool is_flipped) {
        Array x = array(values_of(random({rows * columns}, i32)), {rows * columns}, dtype);
        return x.as_strided({rows, columns}, is_flipped ? Shape{1, rows} : Shape{columns, 1});
      };
      Array a = matrix(72, 52, order % 2 == 1), b = matrix(52, 88, order >= 2);
      EXPECT_EQ(values_of(ops::matmul(a, b, {.tf32 = true})), reference::matmul(a, b)) << order << to_string(dtype);
    }
  }
}

TEST_P(Matmul, JoinsBatchesThatShareAWeight) {
  Array b = random({64, 24}, bf16), all = random({2, 3, 7, 64}, bf16);
  EXPECT_TRUE(contains(explain([&] { ops::matmul(all, b); })[0].text(), "matmul(bf16[42,64], bf16[64,24]"));
  for (const Array& a : {all, all.narrow(2, 3, 1), all.narrow(2, 0, 5), all.narrow(1, 0, 2), all.permute({1, 0, 2, 3})})
    EXPECT_TRUE(matches(ops::matmul(a, b), reference::matmul(a, b))) << to_string(a);
}

TEST_P(Matmul, StreamsTheWeightPastASingleRow) {
  for (DType dtype : {bf16, f32, f64, i8}) {
    Array a = random({2, 1, 1301}, dtype);
    for (const Array& b : {random({2, 1301, 37}, dtype), random({2, 37, 1301}, dtype).permute({0, 2, 1})})
      EXPECT_TRUE(matches(ops::matmul(a, b), reference::matmul(a, b))) << to_string(b);
  }
}

TEST_P(Matmul, SplitsALongDepth) {
  Array a = random({5, 4000}, bf16), b = flipped(random({24, 4000}, bf16)), bias = random({24}, bf16);
  EXPECT_EQ(explain([&] { ops::matmul(a, b); }).size(), 2U);
  Array out = filled(0, {5, 24}, bf16);
  Graph(device(), [&](const Stream& stream) { ops::matmul(a, b, {bias}, out, stream); }).launch();
  EXPECT_TRUE(matches(out, reference::matmul(a, b, bias)));
}

TEST(MatmulOnTheCpu, IsExplainedWithTheTilesOfAGpu) {
  auto explained = [](const Array& x) { return explain([&] { ops::matmul(x, x); })[0].ir(); };
  EXPECT_EQ(explained(Array::empty({512, 512}, f32, Device::cpu())), explained(meta({512, 512})));
  EXPECT_TRUE(Device::cpu().compiles_for_cpu());
  EXPECT_FALSE(Device::sim().compiles_for_cpu());
}

TEST_P(Matmul, OverNoDepthGivesZeros) {
  Array nothing = filled(0, {1}, f16);
  EXPECT_EQ(values_of(ops::matmul(nothing.as_strided({128, 0}, {1, 1}), filled(0, {0, 128}, f16))),
            Doubles(size_t{128} * 128, 0));
  EXPECT_EQ(ops::matmul(filled(0, {0, 8}, f16), filled(0, {8, 8}, f16)).shape(), (Shape{0, 8}));
}

TEST(Matmuls, RefuseWhatDoesNotFit) {
  EXPECT_TRUE(refuses([] { ops::matmul(meta({3, 4}), meta({5, 6})); }, {"(...,M,K) and (...,K,N)", "f32[5,6]"}));
  EXPECT_TRUE(refuses([] { ops::matmul(meta({2, 3, 4}), meta({3, 4, 6})); }, {"batches must broadcast"}));
  EXPECT_TRUE(refuses([] { ops::matmul(meta({3, 4}), meta({4, 6}, f16)); }, {"one float type"}));
  EXPECT_TRUE(refuses([] { ops::matmul(meta({3, 4}), meta({4, 6}), {meta({5})}); }, {"bias", "f32[5]"}));
  EXPECT_TRUE(refuses(
      [] {
        explain([] { ops::matmul(meta({3, 4}, e4m3), meta({4, 6}, e4m3)); }, "sm_80");
      },
      {"sm_89"}));
}

TEST(Matmuls, NeitherSpillNorSerialise) {
  struct Case {
    DType dtype;
    int64_t m, n, k;
    const char *target, *unit;
  };
  for (auto [dtype, m, n, k, target, unit] : {Case{bf16, 4096, 4096, 4096, "sm_90a", "wgmma"},
                                              {bf16, 3000, 5000, 1000, "sm_90a", "wgmma"},
                                              {f16, 1024, 1024, 1024, "sm_90a", "wgmma"},
                                              {bf16, 16, 14336, 4096, "sm_90a", "wgmma"},
                                              {e4m3, 8192, 8192, 8192, "sm_90a", "wgmma"},
                                              {i8, 4096, 4096, 4096, "sm_90a", "wgmma"},
                                              {bf16, 4096, 4096, 4096, "sm_80", "mma.sync"},
                                              {bf16, 4095, 4095, 4095, "sm_90a", "mma.sync"},
                                              {f64, 4096, 4096, 4096, "sm_90a", "mma.sync"},
                                              {f64, 4096, 4096, 4096, "sm_80", "mma.sync"},
                                              {f32, 4096, 4096, 4096, "sm_86", "fma"}}) {
    Array a = meta({m, k}, dtype), b = size_of(dtype) == 1 ? flipped(meta({n, k}, dtype)) : meta({k, n}, dtype);
    Report report = explain([&] { ops::matmul(a, b); }, target)[0];
    EXPECT_TRUE(contains(report.text(), std::string("  ") + unit + "  "));
    EXPECT_TRUE(compiles_cleanly(report, target));
  }
}

}  // namespace
}  // namespace tegula
