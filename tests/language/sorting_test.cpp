#include <algorithm>
#include <cmath>
#include <numeric>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Sorting);

/// With a `k` of 0 it sorts, and otherwise it takes the top k. The rows lie along `axis`.
void order(Tensor x, Tensor values, Tensor indices, const Shape& tile, int axis, bool descending, int k, int threads) {
  grid({1}, {.threads = threads});
  Tile rows = load(x.tile(tile, {0, 0}));
  TopK best = k > 0 ? top_k(rows, axis, k) : TopK{sort(rows, axis, {descending}), argsort(rows, axis, {descending})};
  store(values.tile(best.values.shape(), {0, 0}), best.values);
  store(indices.tile(best.values.shape(), {0, 0}), best.indices);
}

/// The results, and -1 where nothing is stored.
std::pair<Doubles, Doubles> ordered(const Array& x, bool descending, int64_t count) {
  Doubles all = values_of(x), values(all.size(), -1), indices = values;
  for (int64_t start = 0; start < std::ssize(all); start += x.size(1)) {
    Integers places(x.size(1));
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, {},
                             [&](int64_t place) { return descending ? -all[start + place] : all[start + place]; });
    for (int64_t i = 0; i < std::min(count, x.size(1)); ++i) {
      values[start + i] = all[start + places[i]];
      indices[start + i] = static_cast<double>(places[i]);
    }
  }
  return {values, indices};
}

TEST_P(Sorting, AnyExtentTypeAndAxis) {
  struct Case {
    DType dtype;
    int64_t length, extent;
    int axis;
    bool descending;
    int k, threads;
  };
  for (auto [dtype, length, extent, axis, descending, k, threads] : {Case{f32, 256, 256, 1, false, 0, 0},
                                                                     {i32, 100, 100, 1, true, 0, 128},
                                                                     {bf16, 21, 40, 0, false, 0, 0},
                                                                     {i64, 33, 48, 1, true, 0, 96},
                                                                     {f64, 1, 1, 1, false, 0, 0},
                                                                     {i8, 200, 256, 1, true, 8, 0},
                                                                     {f16, 3, 16, 0, true, 5, 0},
                                                                     {f32, 50, 64, 1, true, 20, 0}}) {
    Array x = random({3, length}, dtype), values = filled(-1, {3, length}, dtype),
          indices = filled(-1, {3, length}, i64);
    std::vector<int> axes{1 - axis, axis};
    Shape tile = axis == 1 ? Shape{4, extent} : Shape{extent, 4};
    Kernel{order}(x.permute(axes), values.permute(axes), indices.permute(axes), tile, axis, descending, k, threads);
    EXPECT_EQ(std::pair(values_of(values), values_of(indices)), ordered(x, descending, k > 0 ? k : length))
        << to_string(x);
  }
}

TEST_P(Sorting, PutsNanLastAndKeepsTheExtremes) {
  Array values = filled(0, {1, 5}), indices = filled(0, {1, 5}, i64);
  Kernel{order}(array({-NAN, INFINITY, 0, -INFINITY, -0.0}, {1, 5}), values, indices, Shape{1, 8}, 1, false, 0, 0);
  EXPECT_EQ(values_of(indices), (Doubles{3, 4, 2, 1, 0}));
  EXPECT_TRUE(std::isnan(values_of(values)[4]));
  Array words = filled(0, {1, 3}, u32);
  Kernel{order}(array({UINT32_MAX, 0, 7}, {1, 3}, u32), words, indices.narrow(1, 0, 3), Shape{1, 8}, 1, false, 0, 0);
  EXPECT_EQ(values_of(words), (Doubles{0, 7, UINT32_MAX}));
}

TEST_P(Sorting, MovesScatteredAbsentElementsToTheEnd) {
  Kernel kernel(
      [](Tensor x, Tensor at, Tensor out) { store(whole(out), sort(load(x.at(load(whole(at)))), 0).fill(-1)); });
  Array out = filled(0, {5});
  kernel(array({5, 3, 4}), array({9, 0, -1, 2, 1}, {5}, i32), out);
  EXPECT_EQ(values_of(out), (Doubles{3, 4, 5, -1, -1}));
}

TEST_P(Sorting, TakesAlongAnAxisAndFromATable) {
  Kernel kernel([](Tensor x, Tensor at, Tensor out) {
    Tile rows = load(x.tile({2, 4}, {0, 0})), indices = load(whole(at));
    store(whole(out[0]), take_along(rows, indices, 1).fill(-1));
    store(whole(out[1]), take_along(rows[1], indices, 0).fill(-1));
    store(whole(out[2]), take_along(rows.slice(1, 0, 3), indices.slice(0, 0, 1) - 1, 0).fill(-1));
  });
  Array out = filled(0, {3, 2, 3});
  kernel(counting({2, 3}, f32, 10), array({2, 1, 3, -1, 0, 4}, {2, 3}, i32), out);
  EXPECT_EQ(values_of(out), (Doubles{12, 11, -1, -1, 13, -1, 15, 14, -1, -1, 13, -1, 13, 11, -1, 13, 11, -1}));
}

TEST_P(Sorting, AThreadSortsAndIndexesItsOwnVector) {
  Kernel kernel([](Tensor x, Tensor out) {
    grid({1}, {.threads = 32});
    for (Thread t : threads()) {
      Tile own = sort(load(x[t.index()].tile({3}, {0})), 0, {.descending = true}).fill(0);
      out(t.index()) = 100 * own[0] + take_along(own, t.index() % 3, 0).fill(0);
    }
  });
  Array out = filled(0, {32});
  kernel(counting({32, 3}), out);
  for (int t = 0; t < 32; ++t) EXPECT_EQ(values_of(out)[t], 101 * (3 * t + 2) - t % 3);
}

TEST(SortingMistakes, AreRefused) {
  Kernel kernel([](Tensor x, int k) { store(whole(x), top_k(load(whole(x)), 0, k).values); });
  EXPECT_TRUE(refuses([&] { kernel(meta({8}), 9); }, {"sorting_test.cpp", "k from 1 to 8, not 9"}));
  Kernel taking([](Tensor x, Tensor at) { store(whole(x), take_along(load(whole(x)), load(whole(at)), 1)); });
  EXPECT_TRUE(refuses([&] { taking(meta({4, 8}), meta({3, 8}, i32)); }, {"(3,8) for (4,8)"}));
  EXPECT_TRUE(refuses([&] { taking(meta({4, 8}), meta({4, 8})); }, {"indices must be integers"}));
}

}  // namespace
}  // namespace tegula
