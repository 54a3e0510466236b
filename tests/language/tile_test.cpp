// Movements and reductions, against values worked out by hand.
#include <cmath>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Tiling);

using Transform = Tile (*)(const Tile&);

Doubles transformed(const Array& x, const Shape& shape, int threads, Transform transform) {
  Array out = Array::empty(shape, x.dtype(), x.device());
  Kernel([](Tensor from, Tensor to, int count, std::vector<Transform> function) {
    grid({1}, {.threads = count});
    store(whole(to), function[0](load(whole(from))));
  })(x, out, threads, std::vector{transform});
  return values_of(out);
}

TEST_P(Tiling, MovesElements) {
  Array x = counting({2, 3});
  EXPECT_EQ(transformed(x, {3, 2}, 0, [](const Tile& t) { return transpose(t); }), (Doubles{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(transformed(x, {2, 2}, 0, [](const Tile& t) { return t.slice(-1, 1, 3); }), (Doubles{1, 2, 4, 5}));
  EXPECT_EQ(transformed(x, {2, 3}, 0,
                        [](const Tile& t) {
                          return transpose(t.reshape({3, -1}));
                        }),
            (Doubles{0, 2, 4, 1, 3, 5}));
  EXPECT_EQ(transformed(x, {2, 4}, 0,
                        [](const Tile& t) {
                          auto [a, b, c] = split<3>(t, 1);
                          return join({c, a, b, c}, 1);
                        }),
            (Doubles{2, 0, 1, 2, 5, 3, 4, 5}));
  EXPECT_EQ(transformed(x, {2, 2, 3}, 0,
                        [](const Tile& t) {
                          return t.unsqueeze(1) + 10 * arange(2).reshape({2, 1});
                        }),
            (Doubles{0, 1, 2, 10, 11, 12, 3, 4, 5, 13, 14, 15}));
}

TEST_P(Tiling, SumsAnOddNumberOfElements) {
  for (int threads : {0, 32, 64, 96}) {
    EXPECT_EQ(transformed(counting({48}, f32, 1), {}, threads, [](const Tile& t) { return sum(t); }), Doubles{1176});
  }
}

TEST_P(Tiling, ReducesWithMoreThreadsThanElements) {
  EXPECT_EQ(transformed(counting({32, 3}), {1, 3}, 256, [](const Tile& t) { return amax(t, 0); }),
            (Doubles{93, 94, 95}));
}

TEST_P(Tiling, ReducesAcrossManyWarps) {
  for (int threads : {160, 352, 1024}) {
    EXPECT_EQ(transformed(counting({2, 5000}, i64), {2, 1}, threads, [](const Tile& t) { return sum(t, 1); }),
              (Doubles{12497500, 37497500}));
  }
}

TEST_P(Tiling, ExtremesPropagateNaN) {
  for (DType dtype : {f16, bf16, f32, f64}) {
    for (Transform extreme :
         std::vector<Transform>{[](const Tile& t) { return amax(t); }, [](const Tile& t) { return amin(t); }}) {
      Doubles many(2048, 1);
      many[777] = NAN;
      EXPECT_TRUE(std::isnan(transformed(array({1, NAN, 3}, {3}, dtype), {}, 0, extreme)[0]));
      EXPECT_TRUE(std::isnan(transformed(array(many, {2048}, dtype), {}, 0, extreme)[0]));
    }
  }
}

TEST_P(Tiling, SumsOfHalfFloatsDoNotStall) {
  EXPECT_EQ(transformed(filled(1, {4096}, bf16), {}, 32, [](const Tile& t) { return sum(t); }), Doubles{4096});
}

TEST_P(Tiling, ScansAlongEitherAxis) {
  Array x = array({3, 1, 4, 1, 5, 2}, {2, 3});
  EXPECT_EQ(transformed(x, {2, 3}, 0, [](const Tile& t) { return cumsum(t, 1); }), (Doubles{3, 4, 8, 1, 6, 8}));
  EXPECT_EQ(transformed(x, {2, 3}, 0, [](const Tile& t) { return cummax(t, 0); }), (Doubles{3, 1, 4, 3, 5, 4}));
  EXPECT_EQ(transformed(x, {2, 3}, 0, [](const Tile& t) { return cummin(t, -1); }), (Doubles{3, 1, 1, 1, 1, 1}));
  for (int threads : {32, 96, 1024}) {
    EXPECT_EQ(transformed(filled(1, {5000}), {5000}, threads, [](const Tile& t) { return cumsum(t, 0); }),
              values_of(counting({5000}, f32, 1)));
  }
}

TEST_P(Tiling, FindsTheFirstExtremeOrNaN) {
  Array x = array({3, 7, 7, 3, 1, NAN, 9, NAN}, {2, 4});
  EXPECT_EQ(transformed(x, {2, 1}, 0, [](const Tile& t) { return argmax(t, 1); }), (Doubles{1, 1}));
  EXPECT_EQ(transformed(x, {2, 1}, 0, [](const Tile& t) { return argmin(t, 1); }), (Doubles{0, 1}));
}

TEST_P(Tiling, TakesAnyExtents) {
  Array x = random({96, 176}, i32);
  EXPECT_EQ(transformed(x, {176, 96}, 0, [](const Tile& t) { return transpose(t); }), values_of(x.permute({1, 0})));
}

TEST_P(Tiling, ReducesColumnsAcrossWarpsAndBlocks) {
  Kernel kernel([](Tensor x, Tensor y, int blocks) {
    grid({1}, {.threads = 128, .blocks = blocks});
    Tile all = load(x.tile({200, x.constant_size(1)}, {0, 0}));
    store(y.tile(all.shape(), {0, 0}), all.to(y.dtype()) - amax(all, 0) + sum(all, 0));
  });
  for (auto [dtype, columns] : {std::pair{bf16, 32}, {f32, 8}, {f64, 16}, {i32, 24}}) {
    Array x = random({197, columns}, dtype), y = filled(0, x.shape(), is_float(dtype) && dtype != f64 ? f32 : dtype);
    Doubles given = values_of(x), largest(columns, -INFINITY), sums(columns), expected;
    for (size_t i = 0; i < given.size(); ++i) {
      largest[i % columns] = std::max(largest[i % columns], given[i]);
      sums[i % columns] += given[i];
    }
    for (size_t i = 0; i < given.size(); ++i) expected.push_back(given[i] - largest[i % columns] + sums[i % columns]);
    for (int blocks : {1, 4}) {
      kernel(x, y, blocks);
      EXPECT_TRUE(matches(y, expected)) << to_string(x) << " in " << blocks << " blocks";
    }
  }
}

}  // namespace
}  // namespace tegula
