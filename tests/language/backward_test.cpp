// The C++ side of derived gradients. The random programs hold each rule to finite differences.
#include <cmath>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Gradients);

void scaled_sines(Tensor x, Tensor weight, Tensor y, int width) {
  auto [i] = grid({ceil_div(x.size(0), 4)});
  store(y.tile({4, width}, {i, 0}), sin(load(x.tile({4, width}, {i, 0})).to(f32)) * load(weight.tile({width}, {0})));
}

TEST_P(Gradients, OfASharedWeightAndOfElementsThatAreNotLoaded) {
  Backward backward{Kernel(scaled_sines)};
  for (DType dtype : {f32, bf16}) {
    for (int width : {32, 8}) {
      Array x = random({301, 19}, dtype), weight = random({19}, dtype), dy = random({19, 301}, dtype).permute({1, 0});
      Array dx = filled(NAN, x.shape(), dtype), dweight = filled(NAN, weight.shape(), dtype);
      backward(WithGradient{x, dx}, WithGradient{weight, dweight}, WithGradient{filled(0, x.shape(), dtype), dy},
               width);
      Doubles xs = values_of(x), weights = values_of(weight), above = values_of(dy), of_x(xs.size()), of_weight(19);
      for (int i = 0; i < std::ssize(xs); ++i) {
        if (i % 19 >= width) continue;
        of_x[i] = above[i] * std::cos(xs[i]) * weights[i % 19];
        of_weight[i % 19] += above[i] * std::sin(xs[i]);
      }
      EXPECT_TRUE(matches(dx, of_x));
      Doubles actual = values_of(dweight);
      for (int i = 0; i < 19; ++i) EXPECT_NEAR(actual[i], of_weight[i], dtype == f32 ? 1e-4 : 0.25);
    }
  }
}

TEST_P(Gradients, OfOldValuesReplaceTheCotangent) {
  Backward backward{Kernel([](Tensor x) { store(x.tile({2}, {0}), load(x.tile({2}, {0})) * load(x.tile({2}, {0}))); })};
  Array gradient = array({1, 10, 100});
  backward(WithGradient{array({2, 3, 4}), gradient});
  EXPECT_EQ(values_of(gradient), (Doubles{4, 60, 100}));
}

TEST_P(Gradients, CountOnceWhatEveryBlockStores) {
  Backward backward{Kernel([](Tensor x, Tensor y) {
    grid({5});
    y(0) = 3 * Tile(x(0));
  })};
  Array dx = array({-1});
  backward(WithGradient{array({2}), dx}, WithGradient{array({0}), array({7})});
  EXPECT_EQ(values_of(dx), Doubles{21});
}

TEST_P(Gradients, InFixedPointKeepSmallTermsAndShowInfinities) {
  Kernel gather([](Tensor x, Tensor at, Tensor y) { store(whole(y), load(x.at(load(whole(at))))); });
  Backward backward(gather, {.deterministic = true});
  Array x = array({0, 0}), at = array({0, 0, 0, 1}, {4}, i32), dx = array({-1, -1});
  backward(WithGradient{x, dx}, at, WithGradient{filled(0, {4}), array({1e9, 1, -1e9, 0.5})});
  EXPECT_EQ(values_of(dx), (Doubles{1, 0.5}));
  backward(WithGradient{x, dx}, at, WithGradient{filled(0, {4}), array({INFINITY, 1, 1, 1})});
  EXPECT_TRUE(std::isnan(values_of(dx)[0]));
}

void repeated_squares(Tensor x, Tensor y) {
  auto [i] = grid({x.size(0)});
  Tile value = x(i);
  for ([[maybe_unused]] Tile step : range(y.size(0))) value = value * value;
  y(i) = value;
}

TEST_P(Gradients, NeedNotRunALoopAgainThatTheForwardCallHasSaved) {
  Backward backward{Kernel(repeated_squares)};
  Array x = array({1, 2, -1}), y = filled(0, {3}), dy = array({1, 1, 2}), dx = filled(NAN, {3});
  Backward pending = backward.forward(WithGradient{x, dx}, WithGradient{y, dy});
  EXPECT_EQ(values_of(y), (Doubles{1, 256, 1}));
  auto launches = [&](const Backward& each) {
    return explain([&] { each(WithGradient{x, dx}, WithGradient{y, dy}); }).size();
  };
  EXPECT_EQ(launches(pending) + 1, launches(backward));
  for (const Backward& each : {pending, backward}) {
    dx = filled(NAN, {3});
    each(WithGradient{x, dx}, WithGradient{y, dy});
    EXPECT_EQ(values_of(dx), (Doubles{8, 1024, -16}));
  }
}

TEST(Backward, RefusesAGradientThatIsUnlikeItsArray) {
  Backward backward{Kernel(scaled_sines)};
  Array x = meta({5, 8}), y = meta({5, 8}, f16);
  EXPECT_TRUE(refuses(
      [&] {
        backward(WithGradient{x, meta({5, 9})}, meta({8}), y, 8);
      },
      {"argument 1", "has the gradient f32[5,9]"}));
  EXPECT_TRUE(refuses([&] { backward(x, meta({8}), WithGradient{x, meta({5, 8})}, 8); }, {"are one tensor"}));
}

}  // namespace
}  // namespace tegula
