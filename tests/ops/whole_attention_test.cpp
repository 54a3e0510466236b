// Attention's further options, each with its gradients.
#include "whole_attention.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "attention_tiling.h"
#include "gradients.h"
#include "reference.h"
#include "runtime/chips.h"
#include "testing.h"

namespace tegula {
namespace {

struct AttentionSizes {
  int64_t batches = 1, heads = 1, key_heads = 1, queries = 70, keys = 150, depth = 32, width = depth;
  DType dtype = bf16;
};

/// The CPU's compiler is slow, and the Python tests run all these options there.
class WholeAttention : public OnDevice {
 protected:
  static Array indices(const Integers& values, DType dtype = i32) {
    return Array::from(values, {std::ssize(values)}, dtype, device());
  }

  /// Which weights are dropped, as the operation shows when they are all alike and the values are an identity matrix.
  static Doubles kept_by(const AttentionSizes& s, const ops::AttentionOptions& options) {
    if (options.dropout == 0) return {};
    Doubles identity(s.keys * s.keys);
    for (int64_t i = 0; i < s.keys; ++i) identity[i * (s.keys + 1)] = 1;
    Array v = array(identity, {s.keys, s.keys}, f16).broadcast_to({s.batches, 1, s.keys, s.keys});
    return values_of(ops::attention(filled(0, {s.batches, s.heads, s.queries, 16}, f16),
                                    filled(0, {s.batches, 1, s.keys, 16}, f16), v,
                                    {.dropout = options.dropout, .seeds = options.seeds}));
  }

  void check(const AttentionSizes& s, const ops::AttentionOptions& options, bool repeatable = false) {
    DType working = ops::working_type(s.dtype);
    Shape rows{s.batches, s.heads, s.queries};
    Array q = random({s.batches, s.heads, s.queries, s.depth}, s.dtype);
    Array k = random({s.batches, s.key_heads, s.keys, s.depth}, s.dtype);
    Array v = random({s.batches, s.key_heads, s.keys, s.width}, s.dtype);
    Array g = random({s.batches, s.heads, s.queries, s.width}, s.dtype), of_log_sum_exp = random(rows, working);
    auto like = [](const Array& x) { return filled(NAN, x.shape(), x.dtype()); };
    Array log_sum_exp = like(of_log_sum_exp);
    ops::AttentionResults results{like(g), log_sum_exp, {}};
    ops::AttentionGradients gradients{like(q), like(k), like(v), {}};
    if (options.mask && is_float(options.mask->dtype())) {
      results.remainder = like(log_sum_exp);
      gradients.dmask = like(*options.mask);
    }
    ops::attention_forward(q, k, v, options, results, {});
    ops::attention_backward(q, k, v, options, results, g, of_log_sum_exp, repeatable, gradients, {});

    auto expected = reference::whole_attention(q, k, v, options, g, of_log_sum_exp, kept_by(s, options));
    // The weights and their gradients are rounded too.
    double tolerance = 6 * reference::tolerance(s.dtype);
    EXPECT_LE(reference::error_of(results.out, expected.out), tolerance);
    EXPECT_LE(reference::error_of(log_sum_exp, expected.log_sum_exp), 6 * reference::tolerance(working));
    EXPECT_LE(reference::error_of(gradients.dq, expected.dq), tolerance);
    EXPECT_LE(reference::error_of(gradients.dk, expected.dk), tolerance);
    EXPECT_LE(reference::error_of(gradients.dv, expected.dv), tolerance);
    EXPECT_LE(gradients.dmask ? reference::error_of(*gradients.dmask, expected.dmask) : 0, tolerance);
  }
};
INSTANTIATE_TEST_SUITE_P(On, WholeAttention, testing::Values(Device::sim(), Device::cuda()), device_name);

TEST_P(WholeAttention, HasGradientsAtRaggedLengths) {
  check({.depth = 64, .dtype = f16}, {});
  check({.queries = 203, .keys = 131, .depth = 128}, {.causal = true});
  check({.queries = 133}, {.causal = true, .scale = -0.2}, true);
}

TEST_P(WholeAttention, HasGradientsAtAnyHeadSizeAndType) {
  check({.queries = 35, .keys = 40, .depth = 21, .width = 37}, {.causal = true});
  check({.queries = 35, .keys = 40, .depth = 256, .width = 160}, {});
  check({.queries = 35, .keys = 40, .depth = 8, .dtype = f32}, {.causal = true});
  check({.queries = 9, .keys = 40, .depth = 8, .dtype = f64}, {}, true);
}

TEST_P(WholeAttention, SumsTheGradientsOfSharedHeads) {
  check({.batches = 2, .heads = 4, .key_heads = 2, .queries = 20, .keys = 30}, {});
  // Where the heads of keys fill the card, each block loops over its heads of queries.
  std::optional<runtime::AssumedTarget> assumed;
  ir::Target small = ir::Target::named("sm_90a");
  small.multiprocessors = 1;
  if (device() == Device::sim()) assumed.emplace(small);
  int64_t batches = 2 * device().multiprocessors();
  check({.batches = batches, .heads = 4, .key_heads = 2, .keys = 20, .dtype = f16},
        {.causal = true, .mask = random({1, 4, 70, 20}, f16), .dropout = 0.2, .seeds = counting({batches, 4}, i64)});
}

TEST_P(WholeAttention, StartsCausalTilesBeforeTheFirstQuery) {
  // Only a full card gets the tiles that do.
  std::optional<runtime::AssumedTarget> assumed;
  ir::Target small = ir::Target::named("sm_90a");
  small.multiprocessors = 1;
  if (device() == Device::sim()) assumed.emplace(small);
  AttentionSizes sizes{.heads = device().multiprocessors(), .queries = 320, .keys = 320, .depth = 16};
  Array q = meta({1, sizes.heads, sizes.queries, sizes.depth}, bf16);
  EXPECT_GT(ops::causal_lead(sizes.queries, ops::plan_attention(q, q, q, true)[0].tiling), 0);
  check(sizes, {.causal = true});
  sizes.queries = 130;
  sizes.keys = 60;
  check(sizes,
        {.causal = true, .mask = random({1, 1, 130, 60}), .dropout = 0.2, .seeds = counting({1, sizes.heads}, i64)});
}

TEST_P(WholeAttention, IsCausalFromTheBottomRight) {
  check({}, {.causal = true, .from_bottom_right = true});
  // The first queries see no key at all.
  check({.queries = 200, .keys = 50}, {.causal = true, .from_bottom_right = true});
}

TEST_P(WholeAttention, TakesAMaskOfBools) {
  Doubles seen = values_of(random({2, 1, 70, 144}));
  for (size_t i = 0; i < seen.size(); ++i) seen[i] = seen[i] > 0 && i / 144 != 3 ? 1 : 0;
  Array mask = array(seen, {2, 1, 70, 144}, boolean);
  check({.batches = 2, .heads = 2, .key_heads = 2, .keys = 144}, {.mask = mask});
  check({.batches = 2, .keys = 143}, {.causal = true, .mask = mask.narrow(2, 5, 1).narrow(3, 0, 143)}, true);
}

TEST_P(WholeAttention, AddsAMaskOfFloatsAndGivesItsGradient) {
  Doubles added = values_of(random({70, 150}));
  std::fill_n(added.begin(), 170, -INFINITY);
  // A row of the lowest floats has equal weights, although its log-sum-exp rounds to that float.
  std::fill_n(added.begin() + 300, 150, -FLT_MAX);
  check({.heads = 2, .key_heads = 2}, {.scale = -0.1, .mask = array(added, {1, 1, 70, 150})});
  // A bias that grows with the key's position is far beyond what exp can take.
  check({.batches = 2, .keys = 60}, {.causal = true, .mask = counting({2, 1, 1, 60}, bf16)});
  check({.heads = 2, .queries = 9, .keys = 40, .depth = 8, .dtype = f32}, {.mask = random({1, 2, 9, 1})});
}

TEST_P(WholeAttention, JoinsTheLogSumExpOfSplitKeys) {
  Doubles added(size_t{2} * 1100, -INFINITY);
  std::fill_n(added.begin() + 700, 400, 1);
  AttentionSizes few_queries{.batches = 2, .heads = 2, .queries = 1, .keys = 1100};
  check(few_queries, {.mask = array(added, {2, 1, 1, 1100})});
  Array q = meta({2, 2, 1, 32}, bf16), k = meta({2, 1, 1100, 32}, bf16);
  EXPECT_EQ(explain([&] { ops::attention(q, k, k, {.mask = meta({2, 1, 1, 1100})}); }).size(), 2U);
}

TEST_P(WholeAttention, DropsTheSameWeightsInBothPasses) {
  ops::AttentionOptions options{.causal = true, .dropout = 0.3, .seeds = counting({1, 2}, i64)};
  for (bool repeatable : {false, true}) check({.heads = 2, .queries = 130, .keys = 80}, options, repeatable);
}

TEST_P(WholeAttention, KeepsPackedSequencesApart) {
  // Some are empty, and the first and the last rows belong to none.
  ops::AttentionOptions options{.causal = true, .query_starts = indices({3, 4, 4, 140, 190})};
  check({.queries = 200, .keys = 200, .dtype = f16}, options);
  options.from_bottom_right = true;
  options.key_starts = indices({0, 130, 135, 150, 150}, i64);
  check({.heads = 2, .queries = 200, .dtype = f16}, options, true);
  check({.queries = 60, .keys = 60},
        {.dropout = 0.5, .seeds = counting({1, 1}, i64), .query_starts = indices({0, 25, 60})});
}

TEST(WholeAttentions, RefuseOptionsThatDoNotFit) {
  Array x = meta({1, 4, 8, 16}, f16), starts = meta({3}, i32);
  auto with = [&](const ops::AttentionOptions& options) { return [=] { ops::attention(x, x, x, options); }; };
  EXPECT_TRUE(refuses(with({.from_bottom_right = true}), {"only for a causal call"}));
  EXPECT_TRUE(refuses(with({.mask = meta({8, 7}, boolean)}), {"broadcast", "(1,4,8,8)", "bool[8,7]"}));
  EXPECT_TRUE(refuses(with({.mask = meta({8, 8}, i32)}), {"bools, or floats"}));
  EXPECT_TRUE(refuses(with({.dropout = 1.5}), {"from 0 to 1"}));
  EXPECT_TRUE(refuses(with({.dropout = 0.5}), {"seeds", "i64[1,4]"}));
  EXPECT_TRUE(refuses(with({.key_starts = starts}), {"needs query_starts"}));
  EXPECT_TRUE(refuses(with({.query_starts = meta({3})}), {"i32 or i64"}));
  EXPECT_TRUE(refuses(with({.query_starts = starts, .key_starts = meta({4}, i32)}), {"equally long"}));
  EXPECT_TRUE(refuses(with({.mask = meta({8, 8}), .query_starts = starts}), {"take no mask"}));
  EXPECT_TRUE(refuses(with({.log_sum_exp = meta({1, 4, 8}, f16)}), {"log_sum_exp must be f32[1,4,8]"}));

  Array rows = Array::zeros({1, 1, 8, 4}, f32, Device::reference());
  for (const Integers& wrong : {Integers{0, 5, 4}, Integers{-1, 4, 8}, Integers{0, 4, 9}}) {
    ops::AttentionOptions options{.query_starts = Array::from(wrong, {3}, i64, rows.device())};
    EXPECT_TRUE(refuses([&] { ops::attention(rows, rows, rows, options); }, {"must not fall"}));
  }
}

}  // namespace
}  // namespace tegula
