// Each trap keeps its meaning and gets a warning. A warning that no test asks for fails that test.
#include <cmath>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_SUITE_ON(SkippedStores, Device::reference(), Device::sim());
TEGULA_DEVICE_SUITE(Traps);

void picked_losses(Tensor logits, Tensor targets, Tensor losses, bool fills) {
  auto [i] = grid({logits.size(0)});
  Tile target = targets(i), picked = load(logits.at(i, target));
  store(losses.at(i), where(target >= 0, fills ? -picked.fill(0) : -picked, 0));
}
const std::string losses_line = line_at(-2);

void looked_up(Tensor table, Tensor indices, Tensor out) {
  Tile rows = load(indices.tile({8}, {0})).unsqueeze(1);
  store(out.tile({8, 16}, {0, 0}), 2 * load(table.at(rows, arange(16).unsqueeze(0))));
}

TEST_P(SkippedStores, WarnAndKeepTheirMeaning) {
  Array logits = filled(1, {2, 8}), losses = filled(777, {2});
  Kernel kernel(picked_losses);
  std::string warnings = warnings_of([&] { kernel(logits, array({3, -100}, {2}, i64), losses, false); });
  EXPECT_TRUE(contains(warnings, losses_line + ": this store skips elements"));
  EXPECT_TRUE(contains(warnings, "fill(0)"));
  EXPECT_EQ(values_of(losses), (Doubles{-1, 777}));
  kernel(logits, array({3, 7}, {2}, i64), losses, false);
  kernel(logits, array({3, -100}, {2}, i64), losses, true);
  EXPECT_EQ(values_of(losses), (Doubles{-1, 0}));
}

TEST_P(SkippedStores, AreToldApartFromEdges) {
  Kernel kernel(looked_up);
  Array table = counting({4, 5}), out = filled(777, {3, 5});
  // The tile overhangs the indices, the table and the result, and nothing is lost.
  kernel(table, array({2, 0, 3}, {3}, i32), out);
  // Here it is the edge of the indices that cuts the store short, and no gather.
  kernel(table, array({2, 0}, {2}, i32), out);
  EXPECT_EQ(count_of(warnings_of([&] { kernel(table, array({2, 4, -1}, {3}, i32), out); }), "skips"), 1);
}

void weighted_sum(Tensor weight, Tensor pair, Tensor out, bool widens) {
  Tile halves = load(whole(pair));
  Tile product = weight(0) * (widens ? halves.to(f32) : halves);
  store(whole(out), zeros({2}, f32) + product);
}
const std::string product_line = line_at(-3);

TEST_P(Traps, AScalarTimesHalvesInAWiderSum) {
  Array out = filled(0, {2});
  Kernel kernel(weighted_sum);
  std::string warnings = warnings_of([&] { kernel(array({300}), filled(300, {2}, f16), out, false); });
  EXPECT_TRUE(contains(warnings, product_line + ": a scalar does not widen a tile"));
  EXPECT_TRUE(contains(warnings, "to(f32)"));
  EXPECT_EQ(values_of(out)[0], INFINITY);
  kernel(array({300}), filled(300, {2}, f16), out, true);
  EXPECT_EQ(values_of(out)[0], 90000);
}

/// What tracing a function of a bf16 tile and a scalar argument warns of.
template <class Scalar>
std::string warnings_for(Tile (*function)(const Tile&, const Tile&), Scalar scalar) {
  Kernel kernel([](Tensor x, Tensor out, Tile number, const std::vector<decltype(function)>& functions) {
    store(whole(out), functions[0](load(whole(x)), number).to(f32));
  });
  return warnings_of([&] { kernel(meta({16, 16}, bf16), meta({16, 16}), scalar, std::vector{function}); });
}

TEST(TrapsInTraces, NarrowedProductsAreFollowedToTheirSum) {
  using T = const Tile&;
  EXPECT_TRUE(contains(warnings_for([](T x, T s) { return sum(transpose(x / s + x), 0); }, 2.0F), "rounded to bf16"));
  EXPECT_TRUE(contains(warnings_for([](T x, T s) { return cumsum(x * s, 0); }, 2.0), "rounded to bf16"));
  EXPECT_EQ(warnings_for([](T x, T s) { return x * s + x; }, 2.0F), "");
  EXPECT_EQ(warnings_for([](T x, T s) { return dot(x * s, x) + 1; }, 2.0F), "");
  EXPECT_EQ(warnings_for([](T x, T s) { return sum((x.to(f32) * s).to(bf16), 0); }, 2.0F), "");
}

TEST(TrapsInTraces, ADoubleThatDragsAKernelIntoF64) {
  using T = const Tile&;
  EXPECT_TRUE(contains(warnings_for([](T x, T s) { return exp(sum(x) * (1 - s)); }, 0.5), "argument 3 is a double"));
  EXPECT_TRUE(contains(warnings_for([](T /*x*/, T s) { return arange(16) * s; }, 0.5), "computed in f64"));
  EXPECT_EQ(warnings_for([](T x, T s) { return exp(sum(x) * s.to(f32)); }, 0.5), "");
  EXPECT_EQ(warnings_for([](T x, T s) { return x.to(f32) * (1 - s); }, 0.5), "");
  EXPECT_EQ(warnings_for([](T x, T /*s*/) { return sum(x.to(f64)) * 2; }, 0.5), "");
}

TEST(TrapsInTraces, NumbersThatDoNotFit) {
  using T = const Tile&;
  auto says = [](Tile (*function)(T, T), const char* part) { return contains(warnings_for(function, 1), part); };
  EXPECT_TRUE(says([](T x, T /*s*/) { return x.to(f16).fill(-1e30); }, "-1e+30 does not fit f16, and becomes -inf"));
  EXPECT_TRUE(says([](T x, T /*s*/) { return maximum(x.to(f16), 1e-10); }, "does not fit f16, and becomes 0"));
  EXPECT_TRUE(says([](T x, T /*s*/) { return where(x > 0, x.to(f16), 70000); }, "70000 does not fit f16"));
  EXPECT_TRUE(says([](T x, T /*s*/) { return x.to(e4m3).fill(500); }, "becomes 448"));
  EXPECT_TRUE(says([](T x, T /*s*/) { return x.to(i32).fill(0.5); }, "0.5 does not fit i32"));
  EXPECT_TRUE(says([](T x, T /*s*/) { return x * 1e300; }, "does not fit f32"));
  EXPECT_EQ(warnings_for([](T x, T /*s*/) { return x.to(f16).fill(-INFINITY) * 1e-10 + 0.1; }, 1), "");
  EXPECT_EQ(warnings_for([](T x, T /*s*/) { return x.to(i32).fill(-INFINITY) + x.to(u8).fill(2.0); }, 1), "");
}

TEST(TrapsInTraces, ChainedComparisons) {
  using T = const Tile&;
  EXPECT_TRUE(refuses([] { warnings_for([](T x, T /*s*/) { return (2 < x) < 4; }, 1); }, {"4 does not fit", "&&"}));
  EXPECT_TRUE(contains(warnings_for([](T x, T s) { return (0 <= x) < s; }, 9), "low < x && x < high"));
  EXPECT_TRUE(contains(warnings_for([](T x, T /*s*/) { return (0 < x) < 1; }, 9), "result of a comparison"));
  EXPECT_EQ(warnings_for([](T x, T s) { return (x < s) == 1 && (x < s) != (s < x); }, 9), "");
}

}  // namespace
}  // namespace tegula
