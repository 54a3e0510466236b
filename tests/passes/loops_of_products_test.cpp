// What the compiler does to a loop that has several products, masks, or more iterations for some indices than for
// others.
#include <cmath>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_SUITE_ON(ProductLoop, Device::sim(), Device::cuda());

struct Schedule {
  int64_t rows, width;
  int stages;
  std::optional<bool> ping_pong;
  bool operator==(const Schedule&) const = default;
};

/// Row tile i takes i % 4 iterations, each of which adds x @ w @ v.
void uneven_chain(Tensor x, Tensor w, Tensor v, Tensor out, Schedule s) {
  auto [i] = grid({ceil_div(x.size(0), s.rows)}, {.stages = s.stages, .ping_pong = s.ping_pong});
  require(x.size(1) == 16 && w.size(1) == 16 && w.size(2) == 128 && v.size(0) == 128);
  Tile rows = load(x.tile({s.rows, 16}, {i, 0})), total = zeros({s.rows, s.width}, f32);
  for (Tile j : range(i % 4)) {
    Tile hidden = dot(rows, load(w[j].tile({16, 128}, {0, 0})).fill(0)).to(f16);
    total += dot(hidden, load(v.tile({128, s.width}, {0, 0})));
  }
  store(out.tile({s.rows, s.width}, {i, 0}), total);
}

TEST_P(ProductLoop, IsRightForEachTripCountAndSchedule) {
  Kernel kernel(uneven_chain);
  Array w = array({1, 2, 4}, {3, 1, 1}, f16).broadcast_to({3, 16, 128}).to(device());
  for (Schedule s : {Schedule{128, 16, 1, {}}, {128, 16, 2, false}, {64, 32, 2, true}, {192, 128, 1, {}}}) {
    Array x = filled(1.0 / 16, {7 * s.rows, 16}, f16), v = filled(1.0 / 128, {128, s.width}, f16);
    Array out = filled(-1, {7 * s.rows, s.width});
    kernel(x, w, v, out, s);
    Doubles expected;
    for (int i = 0; i < 7; ++i) expected.insert(expected.end(), s.rows * s.width, (1 << i % 4) - 1);
    EXPECT_EQ(values_of(out), expected) << s.rows << 'x' << s.width;
    std::string report = kernel.explain(x, w, v, out, s).text();
    EXPECT_EQ(count_of(report, ", ping-pong;"), s.rows > 64 && s.ping_pong.value_or(true) ? 1 : 0) << report;
  }
}

TEST_P(ProductLoop, VisitsEachIndexOfAnUnevenGridOnce) {
  Kernel kernel([](Tensor x, Tensor visits) {
    auto [row, column] = grid({visits.size(0), visits.size(1)});
    Tile sums = zeros({64, 16}, f32);
    for (Tile k : range(column / 100, 1)) sums += dot(load(x.tile({64, 16}, {k, 0})), load(x.tile({16, 16}, {k, 0})));
    atomic_add(visits.at(row, column), amax(sums) / 16);
  });
  for (const Shape& shape : {Shape{1, 1}, {3, 5}, {37, 17}, {70, 4}, {131, 2}}) {
    Array visits = filled(0, shape);
    kernel(filled(1, {64, 16}, f16), visits);
    EXPECT_EQ(values_of(visits), Doubles(visits.element_count(), 1)) << to_string(visits);
  }
}

Tile mask_of_kind(int kind, const Tile& row, const Tile& column) {
  switch (kind) {
    case 0: return column <= row;
    case 1: return row - column < 40 && column - row < 9;
    case 2: return column / 24 <= row / 24 || column < 20;
    case 3: return !(maximum(column * 3, 70) > (row >> 1).to(i32) + 100);
    default: return (row + column) % 3 == 0;
  }
}

void masked_sums(Tensor a, Tensor b, Tensor out, int kind, bool is_negated) {
  auto [i] = grid({ceil_div(a.size(0), 16)});
  Tile row = i * 16 + arange(16).unsqueeze(1), total = zeros({16, 1}, f32);
  for (Tile j : range(ceil_div(b.size(1), 16))) {
    Tile products = dot(load(a.tile({16, 16}, {i, 0})), load(b.tile({16, 16}, {0, j})));
    Tile mask = mask_of_kind(kind, row, j * 16 + arange(16));
    total += sum(is_negated ? where(!mask, 0.5, products) : where(mask, products, 0.5), 1);
  }
  store(out.tile({16, 1}, {i, 0}), total);
}

TEST_P(ProductLoop, GivesWhatItsMasksSayOnEveryTile) {
  Kernel kernel(masked_sums);
  Array a = random({90, 16}, f16), b = random({16, 101}, f16);
  for (int kind = 0; kind < 5; ++kind) {
    Array out = filled(0, {90, 1}), expected = out.to(Device::reference());
    kernel(a, b, out, kind, kind % 2 == 1);
    kernel(a.to(Device::reference()), b.to(Device::reference()), expected, kind, false);
    EXPECT_TRUE(matches(out, values_of(expected))) << kind;
  }
}

TEST(ProductLoops, SkipMasksOnInnerTiles) {
  for (int kind = 0; kind < 5; ++kind) {
    Array a = meta({90, 16}, f16), b = meta({16, 101}, f16);
    std::string text = Kernel(masked_sums).explain(a, b, meta({90, 1}), kind, kind % 2 == 1).ir();
    // The block's program has the sum twice. Only a mask that cannot be bounded stays in both.
    text.resize(text.find("One thread's program"));
    EXPECT_EQ(count_of(text, "= reduce_in_warp"), 2) << kind;
    EXPECT_EQ(count_of(text.substr(text.find("= branch")), "= select"), kind == 4 ? 0 : 1) << kind << text;
  }
}

}  // namespace
}  // namespace tegula
