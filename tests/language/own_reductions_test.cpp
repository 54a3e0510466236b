// `reduce` with the author's own function.
#include <cmath>

#include "reference.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(OwnReductions);

void standardise(Tensor x, Tensor out, int64_t rows, int threads, int blocks) {
  Shape tile{rows, x.constant_size(1)};
  auto [i] = grid({ceil_div(x.size(0), rows)}, {.threads = threads, .blocks = blocks});
  Tile part = load(x.tile(tile, {i, 0})).to(f32).fill(0);
  auto welford = [](const auto& a, const auto& b) {
    Tile count = a[0] + b[0], share = b[0] / count, gap = b[1] - a[1];
    return std::vector{count, a[1] + gap * share, a[2] + b[2] + gap * gap * a[0] * share};
  };
  std::vector<Tile> moments = reduce({full(tile, 1, f32), part, zeros(tile, f32)}, 1, {0, 0, 0}, welford);
  store(out.tile(tile, {i, 0}), (part - moments[1]) * rsqrt(moments[2] / moments[0] + 1e-5));
}

// Two identities would give 0 / 0 there, so this also shows that a layout's padding is skipped.
TEST_P(OwnReductions, TakeRowsOfAnyLengthInAnyLayout) {
  struct Case {
    int64_t length, rows;
    int threads, blocks;
  };
  Kernel kernel(standardise);
  for (auto [length, rows, threads, blocks] :
       {Case{2, 64, 0, 0}, {37, 4, 0, 0}, {260, 1, 256, 1}, {1000, 2, 0, 0}, {1100, 1, 512, 1}, {5000, 1, 128, 3}}) {
    for (bool lies_by_columns : {false, true}) {
      Array x = lies_by_columns ? random({length, 8}).permute({1, 0}) : random({8, length});
      Array out = filled(NAN, x.shape());
      kernel(x, out, rows, threads, blocks);
      EXPECT_TRUE(matches(out, reference::norm(x, {.eps = 1e-5}, true))) << to_string(x);
    }
  }
}

TEST_P(OwnReductions, MayCrossVectors) {
  Kernel kernel([](Tensor x, Tensor y) {
    store(whole(y), reduce(load(whole(x)), 1, 0, [](const Tile& a, const Tile& b) { return a + b; }));
  });
  Array y = filled(0, {32, 1});
  kernel(filled(2, {64, 32}).permute({1, 0}), y);
  EXPECT_EQ(values_of(y), Doubles(32, 128));
}

TEST_P(OwnReductions, ThatStayATreeMayCrossVectors) {
  Kernel kernel([](Tensor x, Tensor y) {
    Tile most = full({32, 1}, 1000, f32);
    store(whole(y), reduce(load(whole(x)), 1, 0, [&](const Tile& a, const Tile& b) { return minimum(a + b, most); }));
  });
  Array y = filled(0, {32, 1});
  kernel(filled(2, {64, 32}).permute({1, 0}), y);
  EXPECT_EQ(values_of(y), Doubles(32, 128));
}

TEST_P(OwnReductions, KeepTheSmallTermsOfANarrowSum) {
  Kernel kernel([](Tensor x, Tensor y) {
    grid({1}, {.threads = 32});
    store(whole(y), reduce(load(whole(x)), 0, 0, [](const Tile& a, const Tile& b) { return a + b; }));
  });
  Array y = filled(0, {1}, bf16);
  kernel(filled(1.0078125, {4096}, bf16), y);
  EXPECT_EQ(values_of(y), Doubles{4128});
}

TEST_P(OwnReductions, CountAbsentElementsAsTheIdentity) {
  Array products = filled(0, {2, 1}), best = filled(0, {1}, i64);
  Kernel([](Tensor x, Tensor y) {
    store(whole(y), reduce(load(x.tile({2, 7}, {0, 0})), 1, 1, [](const Tile& a, const Tile& b) { return a * b; }));
  })(counting({2, 5}, f32, 1), products);
  EXPECT_EQ(values_of(products), (Doubles{120, 30240}));

  Doubles values(999, -5);
  values[300] = values[801] = -1;
  Kernel([](Tensor x, Tensor y) {
    auto last_largest = [](const std::vector<Tile>& a, const std::vector<Tile>& b) {
      Tile takes_a = a[0] > b[0] || (a[0] == b[0] && a[1] > b[1]);
      return std::vector{where(takes_a, a[0], b[0]), where(takes_a, a[1], b[1])};
    };
    store(whole(y), reduce({load(x.tile({1500}, {0})), arange(1500)}, 0, {-1e30, -1}, last_largest)[1]);
  })(array(values), best);
  EXPECT_EQ(values_of(best), Doubles{801});
}

void softmax_in_one_reduction(Tensor x, Tensor out, Tile scale) {
  Tile part = load(whole(x)).to(f32);
  auto merge = [&](const auto& a, const auto& b) {
    Tile top = maximum(a[0], b[0]);
    return std::vector{top, a[1] * exp((a[0] - top) * scale) + b[1] * exp((b[0] - top) * scale)};
  };
  std::vector<Tile> row = reduce({part, full(part.shape(), 1, f32)}, 1, {-INFINITY, 0}, merge);
  store(whole(out), exp((part - row[0]) * scale) / row[1]);
}

TEST_P(OwnReductions, MayUseScalarsFromOutside) {
  for (DType dtype : {f32, bf16}) {
    Array x = random({3, 700}, dtype), out = filled(NAN, x.shape(), dtype);
    Kernel{softmax_in_one_reduction}(x, out, 1.0F);
    EXPECT_TRUE(matches(out, reference::softmax(x))) << to_string(dtype);
  }
}

void sums_modulo_their_rows(Tensor x, Tensor out) {
  Tile moduli = arange(4).to(i32).unsqueeze(1) + 5;
  store(whole(out), reduce(load(whole(x)), 1, 0, [&](const Tile& a, const Tile& b) { return (a + b) % moduli; }));
}

TEST_P(OwnReductions, MayUseATileFromOutside) {
  Array out = filled(0, {4, 1}, i32);
  Kernel{sums_modulo_their_rows}(filled(3, {4, 100}, i32), out);
  EXPECT_EQ(values_of(out), (Doubles{300 % 5, 300 % 6, 300 % 7, 300 % 8}));
}

TEST(OwnReduction, ThatStaysATreeGetsARemark) {
  Report report = Kernel{sums_modulo_their_rows}.explain(meta({4, 100}, i32), meta({4, 1}, i32));
  EXPECT_TRUE(contains(report.text(), "because its function uses a tile from outside [reduce]"));
}

TEST(OwnReduction, WithAScalarThatMayBeAbsentGetsARemark) {
  Kernel kernel([](Tensor x, Tensor limits, Tensor y) {
    Tile most = load(limits.at(3));
    store(whole(y), reduce(load(whole(x)), 0, 0, [&](const Tile& a, const Tile& b) { return minimum(a + b, most); }));
  });
  EXPECT_TRUE(contains(kernel.explain(meta({512}), meta({8}), meta({1})).text(), "fill that scalar [resolve_edges]"));
}

TEST(OwnReduction, OfColumnsAcrossWarpsGetsARemark) {
  Kernel kernel([](Tensor x, Tensor y) {
    grid({1}, {.threads = 128, .blocks = 1});
    store(whole(y), reduce(load(whole(x)), 0, 0, [](const Tile& a, const Tile& b) { return a + b; }));
  });
  EXPECT_TRUE(contains(kernel.explain(meta({256, 16}), meta({1, 16})).text(), "only in the built-in reductions"));
}

TEST(OwnReduction, PassesOnlyOneResultOfEachWarpThroughSharedMemory) {
  Report report = Kernel{standardise}.explain(meta({512, 16384}, bf16), meta({512, 16384}, bf16), 1, 0, 0);
  EXPECT_EQ(count_of(report.text(), "through shared memory laid out"), 3);
  EXPECT_EQ(count_of(report.text(), "to combine the warps' partial results"), 3);
  EXPECT_TRUE(compiles_cleanly(report));
}

TEST(OwnReduction, IsApproximatedOnlyIfItsResultIsRoundedTo16Bits) {
  auto formula_for = [](DType dtype) {
    Array x = meta({3, 700}, dtype);
    return Kernel{softmax_in_one_reduction}.explain(x, x, 1.0F).ir_after("drop_trees");
  };
  EXPECT_TRUE(contains(formula_for(bf16), ", fast_exp2 f32"));
  EXPECT_EQ(count_of(formula_for(bf16), ", exp f32"), 0);
  EXPECT_EQ(count_of(formula_for(f32), "fast_exp2"), 0);
}

}  // namespace
}  // namespace tegula
