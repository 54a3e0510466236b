#include <cmath>

#include "reference.h"
#include "runtime/chips.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Attention);

testing::AssertionResult attends(const Array& q, const Array& k, const Array& v,
                                 const ops::AttentionOptions& options = {}) {
  // The probabilities are rounded too.
  double error = reference::error_of(ops::attention(q, k, v, options), reference::attention(q, k, v, options));
  return testing::AssertionResult(error <= 3 * reference::tolerance(q.dtype()))
         << "the error is " << error << " for " << to_string(q) << " and " << to_string(k)
         << (options.causal ? ", causal" : "");
}

TEST_P(Attention, HasTheWholeRangeOfF64) {
  Array q = filled(1e20, {1, 1, 1, 1}, f64), k = filled(-1e20, {1, 1, 1, 1}, f64);
  EXPECT_EQ(values_of(ops::attention(q, k, filled(7, {1, 1, 1, 1}, f64))), Doubles{7});
  EXPECT_TRUE(attends(filled(1e30, {1, 1, 1, 1}, f64), array({1e30, 3e30}, {1, 1, 2, 1}, f64),
                      random({1, 1, 2, 1}, f64), {.scale = 1e-60}));
}

TEST_P(Attention, MatchesAtRaggedLengths) {
  for (auto [queries, keys] : {std::pair{1, 1}, {77, 300}, {203, 131}}) {
    for (bool causal : {false, true}) {
      DType dtype = queries == 77 ? f16 : bf16;
      EXPECT_TRUE(attends(random({1, 2, queries, 64}, dtype), random({1, 2, keys, 64}, dtype),
                          random({1, 2, keys, 64}, dtype), {causal}));
    }
  }
}

TEST_P(Attention, TakesAnyHeadSize) {
  for (auto [depth, width] : {std::pair{1, 1}, {20, 37}, {72, 40}, {96, 96}, {192, 128}, {256, 256}, {251, 251}}) {
    EXPECT_TRUE(attends(random({1, 1, 35, depth}, bf16), random({1, 1, 70, depth}, bf16),
                        random({1, 1, 70, width}, bf16), {depth % 2 == 0}));
  }
}

TEST_P(Attention, TakesWiderFloats) {
  for (DType dtype : {f32, f64})
    EXPECT_TRUE(
        attends(random({1, 2, 9, 8}, dtype), random({1, 1, 40, 8}, dtype), random({1, 1, 40, 8}, dtype), {true}));
}

TEST_P(Attention, SharesHeadsAtAnyStrides) {
  auto by_position = [&](int64_t heads, int64_t length) {
    return random({2, length, heads, 32}, f16).permute({0, 2, 1, 3});
  };
  Array k = by_position(2, 50), v = random({1, 2, 32, 50}, f16).permute({0, 1, 3, 2}).broadcast_to({2, 2, 50, 32});
  for (const Array& q : {by_position(6, 5), by_position(6, 1), random({2, 6, 5, 32}, f16)}) {
    for (bool causal : {false, true}) EXPECT_TRUE(attends(q, k, by_position(2, 50), {causal}));
  }
  EXPECT_TRUE(attends(by_position(6, 5), k, v));
}

TEST_P(Attention, TakesAnyScale) {
  Array q = random({1, 1, 40, 16}, bf16), k = random({1, 1, 40, 16}, bf16), v = random({1, 1, 40, 16}, bf16);
  for (double scale : {0.7, 0.0, -0.3, 1e12}) EXPECT_TRUE(attends(q, k, v, {true, scale})) << scale;
}

TEST_P(Attention, SplitsManyKeys) {
  Array q = random({1, 4, 1, 64}, bf16), k = random({1, 1, 2100, 64}, bf16), v = random({1, 1, 2100, 64}, bf16);
  EXPECT_EQ(explain([&] { ops::attention(q, k, v); }).size(), 2U);
  Array out = filled(0, q.shape(), bf16);
  Graph(device(), [&](const Stream& stream) { ops::attention(q, k, v, {}, out, stream); }).launch();
  EXPECT_TRUE(attends(q, k, v));
  EXPECT_EQ(values_of(out), values_of(ops::attention(q, k, v)));
}

TEST_P(Attention, NeverReadsPastTheLastKey) {
  for (DType dtype : {f16, bf16}) {
    auto first_row = [&](double value) {
      Array row = filled(NAN, {1, 1, 128, 64}, dtype).narrow(2, 0, 1);
      ops::add(filled(value, row.shape(), dtype), filled(0, {}, dtype), row);
      return row;
    };
    EXPECT_EQ(values_of(ops::attention(random({1, 1, 1, 64}, dtype), first_row(1), first_row(0.5))), Doubles(64, 0.5));
  }
}

TEST_P(Attention, SurvivesScoresFarBelowZero) {
  for (DType dtype : {f16, bf16}) {
    Shape shape{1, 1, 1, 64};
    EXPECT_EQ(values_of(ops::attention(filled(32, shape, dtype), filled(-32, shape, dtype), filled(1, shape, dtype))),
              Doubles(64, 1));
  }
}

TEST_P(Attention, RepeatsBitForBit) {
  Array q = random({1, 1, 256, 64}, bf16), k = random(q.shape(), bf16), v = random(q.shape(), bf16);
  Array first = ops::attention(q, k, v, {true});
  EXPECT_TRUE(attends(q, k, v, {true}));
  // Only a GPU's timing varies.
  for (int i = device().kind() == Device::Kind::cuda ? 100 : 1; i > 0; --i)
    ASSERT_EQ(values_of(ops::attention(q, k, v, {true})), values_of(first));
}

TEST_P(Attention, OverNoKeysGivesZeros) {
  Array none = filled(0, {1, 2, 0, 16}, f16), some = random({1, 2, 3, 16}, f16);
  EXPECT_EQ(values_of(ops::attention(some, none, none)), Doubles(96, 0));
  EXPECT_EQ(ops::attention(none, some, some).shape(), none.shape());
}

TEST_P(Attention, FillsTheCardWithItsLargestTiles) {
  if (device().kind() != Device::Kind::cuda) GTEST_SKIP() << "it is too large for the host";
  for (int64_t head : {64, 96, 128, 256}) {
    Array q = random({3, 22, 381, head}, f16), k = random({3, 2, 401, head}, f16), v = random(k.shape(), f16);
    for (bool causal : {false, true}) {
      auto last = [](const Array& x) { return x.narrow(0, 2, 1).narrow(1, x.size(1) - 1, 1); };
      Array out = ops::attention(q, k, v, {causal});
      EXPECT_LE(reference::error_of(last(out),
                                    reference::attention(last(q), last(k), last(v), ops::AttentionOptions{causal})),
                2 * reference::tolerance(f16));
      EXPECT_EQ(values_of(ops::attention(q, k, v, {causal})), values_of(out));
    }
  }
}

TEST(Attentions, AreRightOnAChipWithLittleSharedMemory) {
  runtime::AssumedTarget small(ir::Target::named("sm_86"));
  for (auto [dtype, head] : {std::pair{f32, 256}, {f64, 128}, {f64, 256}}) {
    Doubles values(size_t{19} * head);
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(i * i);
    Array x = Array::from(values, {1, 1, 19, head}, dtype, Device::sim());
    EXPECT_TRUE(attends(x, x, x, {.causal = true, .scale = 0.02}));
  }
}

TEST(Attentions, RefuseWhatDoesNotFit) {
  Array x = meta({1, 4, 8, 16}, f16), three = meta({1, 3, 8, 16}, f16), wide = meta({1, 4, 8, 264}, f16);
  EXPECT_TRUE(refuses([&] { ops::attention(x, x, meta({4, 8, 16}, f16)); }, {"(B,H,L,D)", "f16[4,8,16]"}));
  EXPECT_TRUE(refuses([&] { ops::attention(x, three, three); }, {"multiple"}));
  EXPECT_TRUE(refuses([&] { ops::attention(wide, wide, wide); }, {"at most 256"}));
  EXPECT_TRUE(refuses([&] { ops::attention(x, x, meta(x.shape(), bf16)); }, {"one float type"}));
  EXPECT_TRUE(refuses([&] { ops::attention(x, x, x, {.scale = NAN}); }, {"finite"}));
}

TEST(Attentions, PingPongAndMoveNothingBetweenThreads) {
  for (int64_t head : {64, 96, 128, 256}) {
    Array x = meta({4, 32, 4096, head}, bf16);
    Report report = explain([&] { ops::attention(x, x, x, {head != 96}); })[0];
    EXPECT_TRUE(contains(report.text(), ", ping-pong;"));
    EXPECT_TRUE(contains(report.text(), "none: every element stays in its thread"));
    // Under a causal mask, three warpgroups and their producer are each a few words short.
    EXPECT_TRUE(compiles_cleanly(report, "sm_90a", head == 128 || head == 64 ? 128 : 0)) << head;
  }
}

}  // namespace
}  // namespace tegula
