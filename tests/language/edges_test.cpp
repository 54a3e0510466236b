// Elements past an edge are absent, not zero.
#include <cmath>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Edges);

TEST_P(Edges, AVarianceSkipsThem) {
  Array out = filled(9, {4});
  Kernel([](Tensor x, Tensor y) {
    Tile row = load(x.tile({4}, {0})), centred = row - sum(row) / x.size(0);
    store(y.tile({4}, {0}), centred * rsqrt(sum(centred * centred) / x.size(0) + 1e-5));
  })(array({1, 2, 3}), out);
  double scale = 1 / std::sqrt(2.0 / 3 + 1e-5);
  EXPECT_TRUE(matches(out, {-scale, 0, scale, 9}));
}

TEST_P(Edges, AMaximumOfSumsSkipsAbsentRows) {
  Array out = filled(0, {});
  Kernel([](Tensor x, Tensor y) {
    store(whole(y), amax(sum(load(x.tile({8, 8}, {0, 0})), 1)));
  })(counting({3, 2}, f32, -9), out);
  EXPECT_EQ(values_of(out), Doubles{-9});
}

TEST_P(Edges, WhatLiesBeyondAViewIsNeverSeen) {
  Doubles values(128, NAN);
  values[0] = values[1] = 0.5;
  Array out = filled(0, {});
  Kernel([](Tensor x, Tensor y) { store(whole(y), sum(exp(load(x.tile({128}, {0})) - 0.5))); })(
      array(values).narrow(0, 0, 2), out);
  EXPECT_EQ(values_of(out), Doubles{2});
}

TEST_P(Edges, SurviveArithmeticThatCouldBeFolded) {
  Array out = filled(9, {4}, i32);
  Kernel([](Tensor x, Tensor y) { store(whole(y), load(x.tile({4}, {0})) * 0); })(counting({2}, i32), out);
  EXPECT_EQ(values_of(out), (Doubles{0, 0, 9, 9}));
}

TEST_P(Edges, FillMakesThemPresent) {
  Array out = filled(9, {6});
  Kernel([](Tensor x, Tensor y) { store(whole(y), load(x.window({6}, {-2})).fill(-1)); })(array({1, 2, 3}), out);
  EXPECT_EQ(values_of(out), (Doubles{-1, -1, 1, 2, 3, -1}));
}

TEST_P(Edges, FollowReshapesAndJoins) {
  Array out = filled(9, {12});
  Kernel([](Tensor x, Tensor y) {
    Tile corner = load(x.tile({2, 3}, {0, 0}));
    store(whole(y), join({corner, corner + 4}, 1).reshape({12}));
  })(counting({2, 2}), out);
  EXPECT_EQ(values_of(out), (Doubles{0, 1, 9, 4, 5, 9, 2, 3, 9, 6, 7, 9}));
}

TEST_P(Edges, BoundNarrowedAndIndexedViews) {
  Kernel part([](Tensor x, Tensor y, const Tile& row, const Tile& start) {
    store(whole(y), load(x[row].narrow(0, start, 3).window({5}, {-1})).fill(-1));
  });
  Array x = counting({2, 4}), out = filled(9, {5});
  for (const auto& [row, start, expected] : std::vector<std::tuple<int, int, Doubles>>{{1, 1, {-1, 5, 6, 7, -1}},
                                                                                       {0, 2, {-1, 2, 3, -1, -1}},
                                                                                       {1, -1, {-1, -1, 4, 5, -1}},
                                                                                       {2, 0, Doubles(5, -1)},
                                                                                       {-1, 0, Doubles(5, -1)}}) {
    part(x, out, row, start);
    EXPECT_EQ(values_of(out), expected);
  }
}

TEST_P(Edges, HoldForIndicesThatWouldOverflow) {
  Kernel part([](Tensor x, Tensor y, const Tile& tile, const Tile& length) {
    store(whole(y), load(x.narrow(0, 2, length).tile({8}, {tile})).fill(-1));
  });
  Array out = filled(9, {8});
  part(counting({8}), out, int64_t{0}, INT64_MAX);
  EXPECT_EQ(values_of(out), (Doubles{2, 3, 4, 5, 6, 7, -1, -1}));
  part(counting({8}), out, int64_t{1} << 61, INT64_MAX);
  EXPECT_EQ(values_of(out), Doubles(8, -1));
}

TEST_P(Edges, DoNotMultiplyThroughRepeatedSlices) {
  Kernel smoothed([](Tensor x, Tensor y) {
    Tile h = load(x.tile({64}, {0}));
    for (int n = 64; n > 24; n -= 2) h = h.slice(0, 0, n - 2) - h.slice(0, 1, n - 1) + h.slice(0, 2, n);
    store(y.tile({24}, {0}), h);
  });
  Array out = filled(9, {3});
  smoothed(filled(1, {42}), out);
  EXPECT_EQ(values_of(out), (Doubles{1, 1, 9}));
}

TEST_P(Edges, DoNotMultiplyThroughAButterfly) {
  Kernel hadamard([](Tensor x, Tensor y) {
    Tile h = load(x.tile({1024}, {0}));
    for (int step = 0; step < 10; ++step) {
      auto [p, q] = split<2>(h.reshape({512, 2}), 1);
      h = join({p + q, p - q}, 0).reshape({1024});
    }
    store(y.tile({1024}, {0}), h);
  });
  Array out = filled(9, {2});
  hadamard(filled(1, {1024}), out);
  EXPECT_EQ(values_of(out), (Doubles{1024, 0}));
  EXPECT_LT(hadamard.explain(meta({1024}), meta({2})).cuda().size(), 1'000'000U);
}

TEST_P(Edges, ThatMoveWithALoopNeedFill) {
  Kernel total([](Tensor x, Tensor y, bool fills) {
    auto X = x.tiles({64});
    Tile acc = zeros({64}, f32);
    for (Tile k : range(X.count(0))) acc += fills ? load(X(k)).fill(0) : load(X(k));
    store(whole(y), sum(acc));
  });
  Array out = filled(0, {});
  EXPECT_TRUE(refuses([&] { total(filled(1, {100}), out, false); }, {line_at(-4), "fill"}));
  total(filled(1, {100}), out, true);
  EXPECT_EQ(values_of(out), Doubles{100});
}

TEST_P(Edges, ThatStayPutGoRoundALoop) {
  Kernel row_sums([](Tensor x, Tensor y) {
    auto X = x.tiles({4, 8});
    Tile acc = zeros({4, 1}, f32);
    for (Tile k : range(X.count(1))) acc += sum(load(X(0, k)), 1);
    store(whole(y), acc);
  });
  Array out = filled(9, {4, 1});
  row_sums(filled(1, {3, 20}), out);
  EXPECT_EQ(values_of(out), (Doubles{20, 20, 20, 9}));
  row_sums(filled(1, {3, 0}), out);
  EXPECT_EQ(values_of(out), Doubles(4, 0));
}

}  // namespace
}  // namespace tegula
