#include <cmath>

#include "reference.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Dot);

struct Cut {
  int64_t m, n, k;
  bool generic;
  int stages = 0, threads = 0;
  bool paired = false;
  bool operator==(const Cut&) const = default;
  GridOptions options() const {
    return {.threads = threads, .stages = stages, .paired = paired, .generic_dots = generic};
  }
};

void product(Tensor a, Tensor b, Tensor c, Tile first, Cut t) {
  auto A = a.tiles({t.m, t.k}), B = b.tiles({t.k, t.n}), C = c.tiles({t.m, t.n});
  auto [i, j] = grid(C, t.options());
  Tile acc = zeros({t.m, t.n}, f32);
  for (Tile k : range(first, A.count(1))) acc += dot(load(A(i, k)), load(B(k, j)));
  store(C(i, j), acc);
}

TEST_P(Dot, TakesOddTilesThatLieByRowsOrByColumns) {
  auto matrix = [&](int64_t rows, int64_t columns, bool is_by_columns) {
    return is_by_columns ? random({columns, rows}).permute({1, 0}) : random({rows, columns});
  };
  for (int order = 0; order < 4; ++order) {
    Array a = matrix(30, 25, order % 2 == 1), b = matrix(25, 90, order >= 2), c = filled(0, {30, 90});
    Kernel{product}(a, b, c, 0, Cut{13, 83, 10, true});
    EXPECT_TRUE(matches(c, reference::matmul(a, b))) << order;
  }
}

TEST_P(Dot, TakesAnyExtentsOnBothPaths) {
  Kernel kernel(product);
  Array a = random({150, 104}, bf16), b = random({104, 280}, bf16);
  Doubles expected = reference::matmul(a, b);
  for (Cut t : {Cut{128, 256, 64, false},
                {192, 48, 32, false},
                {256, 32, 16, false},
                {40, 176, 48, false},
                {64, 128, 128, false, 0, 256},
                {64, 64, 32, false, 2, 0, true},
                {128, 96, 64, false, 0, 0, true},
                {128, 128, 32, true},
                {1, 200, 7, true},
                {50, 30, 24, true, 0, 96}}) {
    Array out = filled(NAN, {150, 280}, bf16);
    kernel(a, b, out, 0, t);
    EXPECT_TRUE(matches(out, expected)) << t.m << 'x' << t.n << 'x' << t.k;
  }
}

TEST_P(Dot, LoadsNothingFromAnEmptyTensor) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    grid({1});
    Tile acc = full({128, 128}, 1, f32);
    for (Tile k : range(2)) acc += dot(load(a.tile({128, 64}, {0, k})), load(b.tile({64, 128}, {k, 0})));
    store(whole(c), acc);
  });
  Array a = random({128, 128}, bf16), b = random({128, 128}, bf16), out = filled(NAN, {128, 128});
  kernel(a.as_strided({128, 0}, {128, 1}), b.as_strided({0, 128}, {128, 1}), out);
  EXPECT_EQ(values_of(out), Doubles(size_t{128} * 128, 1));
}

TEST_P(Dot, APipelineIsRightForEachTripCount) {
  Kernel kernel(product);
  // Step i adds i + 1. Every tile before the range is NaN.
  for (int first : {8, 7, 6, 5, 0}) {
    Doubles steps(128, 0);
    for (int i = 0; i < 8; ++i) steps[size_t{16} * i] = i < first ? NAN : i + 1;
    Array a = array(steps, {128}, f16).broadcast_to({320, 128}).to(device()), b = filled(1, {128, 16}, f16);
    for (bool generic : {false, true}) {
      for (int stages : {1, 2, 3}) {
        Array out = filled(-1, {320, 16});
        kernel(a, b, out, first, Cut{64, 16, 16, generic, stages});
        EXPECT_EQ(values_of(out), Doubles(size_t{320} * 16, 36 - first * (first + 1) / 2.0))
            << first << ' ' << generic << ' ' << stages;
      }
    }
  }
}

TEST_P(Dot, SkipsWhatEitherSideLacks) {
  Kernel kernel(product);
  Array a = random({70, 48}, f16), b = random({48, 24}, f16), padded = filled(INFINITY, {64, 24}, f16);
  ops::add(b, filled(0, {}, f16), padded.narrow(0, 0, 48));
  for (const Array& second : {b, padded, b}) {
    // The rows that `a` lacks stay as they were.
    Array out = filled(7, {80, 24}, f16);
    kernel(a, second, out, 0, Cut{64, 32, 64, false});
    EXPECT_TRUE(matches(out.narrow(0, 0, 70), reference::matmul(a, b)));
    EXPECT_EQ(values_of(out.narrow(0, 70, 10)), Doubles(240, 7));
  }
}

void chained(Tensor x, Tensor w, Tensor v, Tensor sums, Cut t) {
  auto [i] = grid({ceil_div(x.size(0), t.m)}, t.options());
  Tile rows = load(x.tile({t.m, t.k}, {i, 0})), total = zeros({t.m, t.k}, f32);
  for (Tile j : range(ceil_div(w.size(0), t.n))) {
    Tile hidden = maximum(dot(rows, transpose(load(w.tile({t.n, t.k}, {j, 0})))), 0).to(x.dtype());
    total += dot(hidden, load(v.tile({t.n, t.k}, {j, 0})));
  }
  store(sums.tile({t.m, 1}, {i, 0}), sum(total, 1));
}

TEST_P(Dot, OneProductFeedsAnotherFromItsRegisters) {
  Kernel kernel([](Tensor x, Tensor w, Tensor v, Tensor sums, Cut t) {
    require(w.size(0) == v.size(0));
    chained(x, w, v, sums, t);
  });
  auto small = [&](const Shape& shape) {
    Doubles values = values_of(random(shape));
    for (double& value : values) value = std::round(value);
    return array(values, shape, f16);
  };
  Array x = small({300, 32}), w = small({100, 32}), v = small({100, 32});
  Doubles hidden = reference::matmul(x, w.permute({1, 0}));
  for (double& value : hidden) value = std::max(value, 0.0);
  Doubles expected =
      reference::matmul(array(reference::matmul(array(hidden, {300, 100}), v), {300, 32}), filled(1, {32, 1}));
  for (bool generic : {false, true}) {
    Array out = filled(0, {300, 1});
    kernel(x, w, v, out, Cut{64, 48, 32, generic});
    EXPECT_EQ(values_of(out), expected);
    EXPECT_TRUE(contains(kernel.explain(x, w, v, out, Cut{64, 48, 32, generic}).text(), "none: every element stays"));
  }
}

// See `hide_sums` in lower/dot.cpp.
TEST_P(Dot, ASumOfDoublesCanStartAgain) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    auto A = a.tiles({32, 16}), B = b.tiles({16, 32});
    grid({1});
    Tile acc = zeros({32, 32}, f64);
    for (Tile k : range(A.count(1))) acc = where(k != 1, acc, 0) + dot(load(A(0, k)), load(B(k, 0)));
    store(c.tile({32, 32}, {0, 0}), acc);
  });
  Array a = random({32, 64}, f64), b = random({64, 32}, f64), c = filled(0, {32, 32}, f64);
  kernel(a, b, c);
  EXPECT_TRUE(matches(c, reference::matmul(a.narrow(1, 16, 48), b.narrow(0, 16, 48))));
}

TEST_P(Dot, BothOperandsCanBeComputed) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c, bool generic) {
    grid({1}, {.generic_dots = generic});
    store(whole(c), dot(-load(whole(a)), -load(whole(b))));
  });
  for (DType dtype : {f16, i8, f32}) {
    for (bool generic : {false, true}) {
      Array a = random({70, 40}, dtype), b = random({40, 21}, dtype),
            out = filled(0, {70, 21}, dtype == i8 ? i32 : dtype);
      kernel(a, b, out, generic);
      EXPECT_TRUE(matches(out, reference::matmul(a, b))) << to_string(dtype) << generic;
    }
  }
}

TEST(DotOnHopper, BecomesAPersistentPipeline) {
  Array x = meta({4096, 4096}, bf16);
  Report report =
      Kernel(product).explain(x, meta({4096, 4096}, bf16), meta({4096, 4096}, bf16), 0, Cut{128, 256, 64, false});
  EXPECT_TRUE(contains(report.text(), "256 threads and a producer, persistent"));
  EXPECT_EQ(count_of(report.text(), "TMA, 4 stages"), 2);
  for (const char* part : {"m64n256k16", "wgmma.wait_group.sync.aligned 1", "stmatrix", "bulk.tensor.2d.global"})
    EXPECT_TRUE(contains(report.cuda(), part));
  EXPECT_TRUE(compiles_cleanly(report));
}

TEST(DotOnTheGenericPath, HasNoBankConflicts) {
  for (int64_t k : {16, 32, 64}) {
    Array a = Array::zeros({128, 128}, f16, Device::sim()), out = Array::zeros({128, 128}, f32, Device::sim());
    Traffic traffic = count_traffic([&] { Kernel{product}(a, a, out, 0, Cut{128, 128, k, true}); });
    EXPECT_GT(traffic.shared_requests, 0);
    EXPECT_EQ(traffic.bank_conflicts, 0);
  }
}

TEST_P(Dot, TakesBatchAxesThatBroadcast) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    store(whole(c), dot(load(a.tile({2, 3, 20, 32}, {0, 0, 0, 0})), load(b.tile({3, 32, 24}, {0, 0, 0}))));
  });
  Array a = random({2, 3, 20, 30}, f16), b = random({3, 30, 24}, f16), out = filled(NAN, {2, 3, 20, 24});
  kernel(a, b, out);
  Doubles expected;
  for (int64_t i = 0; i < 6; ++i) {
    for (double value :
         reference::matmul(a.as_strided({20, 30}, {30, 1}, 600 * i), b.as_strided({30, 24}, {24, 1}, 720 * (i % 3))))
      expected.push_back(value);
  }
  EXPECT_TRUE(matches(out, expected));
}

TEST_P(Dot, MultipliesAThreadsOwnMatrices) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    grid({1}, {.threads = 32});
    for (Thread t : threads())
      store(c.tile({3, 2}, {t.index(), 0}), dot(load(a.tile({3, 4}, {t.index(), 0})), load(b.tile({4, 2}, {0, 0}))));
  });
  Array a = random({90, 3}), b = random({3, 2}), out = filled(NAN, {90, 2});
  kernel(a, b, out);
  EXPECT_TRUE(matches(out, reference::matmul(a, b)));
}

}  // namespace
}  // namespace tegula
