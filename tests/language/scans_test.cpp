// Scans with a combiner, and the reductions and scans that multiply or test truth.
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Scans);

/// h[t] = decay * a[t] * h[t - 1] + x[t], along either axis and in either direction.
void recurrence(Tensor a, Tensor x, Tensor h, Tile decay, const Shape& tile, int axis, bool reverse, int threads) {
  grid({1}, {.threads = threads});
  auto then = [&](const auto& first, const auto& second) {
    return std::vector{first[0] * second[0], first[1] * second[0] + second[1]};
  };
  auto results =
      scan({decay.to(f32) * load(a.tile(tile, {0, 0})), load(x.tile(tile, {0, 0}))}, axis, {1, 0}, then, {reverse});
  store(h.tile(tile, {0, 0}), results[1]);
}

Doubles exact_recurrence(const Array& a, const Array& x, double decay, int axis, bool reverse) {
  Doubles factors = values_of(a), h = values_of(x);
  int64_t length = x.size(axis), stride = axis == 0 ? x.size(1) : 1, step = reverse ? -stride : stride;
  for (int64_t line = 0; line < x.size(1 - axis); ++line) {
    int64_t at = line * (axis == 0 ? 1 : length) + (reverse ? (length - 1) * stride : 0);
    for (int64_t t = 1; t < length; ++t, at += step) h[at + step] += decay * factors[at + step] * h[at];
  }
  return h;
}

TEST_P(Scans, ARecurrenceAlongEitherAxisInEitherDirection) {
  struct Cut {
    Shape tensor, tile;
    int threads;
  };
  for (const auto& [tensor, tile, threads] :
       {Cut{{3, 1000}, {4, 1024}, 0}, {{37, 20}, {37, 24}, 0}, {{70, 96}, {70, 96}, 96}, {{5, 300}, {5, 300}, 256}}) {
    for (int way = 0; way < 4; ++way) {
      Array a = random(tensor), x = random(tensor), h = filled(0, tensor);
      Kernel{recurrence}(a, x, h, 0.5, tile, way % 2, way >= 2, threads);
      EXPECT_TRUE(matches(h, exact_recurrence(a, x, 0.5, way % 2, way >= 2))) << to_string(h) << way;
    }
  }
}

TEST_P(Scans, ALoopOfThemLoadsAheadAndCarriesItsLastRow) {
  Kernel kernel([](Tensor a, Tensor x, Tensor h) {
    grid({1}, {.threads = 128});
    auto A = a.tiles({64, 32}), X = x.tiles({64, 32}), H = h.tiles({64, 32});
    auto then = [](const auto& first, const auto& second) {
      return std::vector{first[0] * second[0], first[1] * second[0] + second[1]};
    };
    Tile state = zeros({1, 32}, f32);
    for (Tile t : range(X.count(0))) {
      auto runs = scan({0.5 * load(A(t, 0)).fill(2), load(X(t, 0)).fill(0)}, 0, {1, 0}, then);
      Tile states = runs[0] * state + runs[1];
      store(H(t, 0), states);
      state = states.slice(0, 63, 64);
    }
  });
  Array a = random({300, 28}), x = random({300, 28}), h = filled(0, {300, 28});
  kernel(a, x, h);
  EXPECT_TRUE(matches(h, exact_recurrence(a, x, 0.5, 0, false)));
  EXPECT_TRUE(contains(kernel.explain(a, x, h).cuda(), "cp.async"));
}

TEST_P(Scans, ACombinerMayUseScalarsAndMixTypes) {
  // Sums that saturate at a limit, and start again after each negative element.
  Kernel kernel([](Tensor x, Tensor out, Tile limit) {
    Tile values = load(whole(x));
    auto then = [&](const auto& a, const auto& b) {
      return std::vector{a[0] || b[0], where(b[0], b[1], minimum(a[1] + b[1], limit))};
    };
    store(whole(out), scan({values < 0, maximum(values, 0)}, 0, {false, 0}, then)[1]);
  });
  Array out = filled(0, {8}, i32);
  kernel(array({1, 2, 9, -1, 3, -1, 4, 4}, {8}, i32), out, 7);
  EXPECT_EQ(values_of(out), (Doubles{1, 3, 7, 0, 3, 0, 4, 7}));
}

TEST_P(Scans, ProductsTruthsAndReverseScansSkipAbsentElements) {
  Kernel kernel([](Tensor x, Tensor out) {
    Tile values = load(x.tile({70}, {0}));
    std::vector<Tile> rows{cumprod(values, 0),
                           cumsum(values, 0, {.reverse = true}),
                           cummax(values, 0, {.reverse = true}),
                           prod(values, 0),
                           any(values < 0, 0),
                           all(values, 0),
                           all(values > 0).unsqueeze(0),
                           any(values == 0).unsqueeze(0)};
    for (size_t i = 0; i < rows.size(); ++i) store(out[i].tile(rows[i].shape(), {0}), rows[i]);
  });
  Array out = filled(9, {8, 4});
  kernel(array({2, -3, -1}), out);
  EXPECT_EQ(values_of(out), (Doubles{2, -6, 6, 9, -2, -4, -1, 9, 2, -1, -1, 9, 6, 9, 9, 9,
                                     1, 9,  9, 9, 1,  9,  9,  9, 0, 9,  9,  9, 0, 9, 9, 9}));
}

TEST(ScanMistakes, AreRefused) {
  Kernel kernel([](Tensor x, int mistake) {
    Tile values = load(whole(x));
    store(whole(x), scan(values, 0, 0, [&](const Tile& a, const Tile& b) {
            return mistake == 0 ? a + b * values : mistake == 1 ? a + b + x(0) : (a + b).to(f64);
          }));
  });
  EXPECT_TRUE(refuses([&] { kernel(meta({8}), 0); }, {"scans_test.cpp", "works on scalars"}));
  EXPECT_TRUE(refuses([&] { kernel(meta({8}), 1); }, {"only elementwise arithmetic"}));
  EXPECT_TRUE(refuses([&] { kernel(meta({8}), 2); }, {"takes f32 and gives f64"}));
}

}  // namespace
}  // namespace tegula
