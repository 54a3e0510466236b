// The laws in tegula/layout.h, at every coordinate of seeded random layouts.
#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "testing.h"

namespace tegula {
namespace {

class Algebra : public testing::Test {
 protected:
  int64_t below(int64_t count) { return static_cast<int64_t>(engine_() % count); }

  /// With `injective`, the modes are stacked in a random order, sometimes with gaps.
  Layout random_layout(bool injective, bool gaps = true) {
    constexpr std::array choices{1, 2, 2, 3, 4, 6};
    Integers extents(1 + below(4)), strides(extents.size()), order(extents.size());
    for (int64_t& extent : extents) extent = choices[below(choices.size())];
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), engine_);
    int64_t span = 1;
    for (int64_t mode : order) {
      strides[mode] = injective ? span * (gaps ? 1 + below(2) : 1) : below(13);
      span = strides[mode] * extents[mode];
    }
    std::vector<Layout> modes;
    for (size_t i = 0; i < extents.size(); ++i) {
      Layout mode(extents[i], strides[i]);
      if (i > 0 && below(3) == 0) {
        modes.back() = Layout::of_modes({modes.back(), mode});
      } else {
        modes.push_back(mode);
      }
    }
    return Layout::of_modes(modes);
  }

  /// Runs `check`, which may be refused, until it has passed 300 times.
  static void repeat(const std::function<void()>& check) {
    int accepted = 0;
    for (int tries = 0; tries < 5000 && accepted < 300 && !HasFailure(); ++tries) {
      accepted += refuses(check, {}) ? 0 : 1;
    }
    EXPECT_EQ(accepted, 300);
  }

  static Integers image(const Layout& layout) {
    Integers values(layout.size());
    for (int64_t i = 0; i < layout.size(); ++i) values[i] = layout(i);
    return values;
  }

  static Integers sorted_image(const Layout& layout) {
    Integers values = image(layout);
    std::sort(values.begin(), values.end());
    return values;
  }

 private:
  std::mt19937 engine_{1};
};

TEST_F(Algebra, CoordinatesRoundTrip) {
  repeat([&] {
    Layout a = random_layout(false);
    for (int64_t i = 0; i < a.size(); ++i) ASSERT_EQ(a(a.coordinate(i)), a(i));
  });
}

TEST_F(Algebra, CoalesceKeepsEveryValue) {
  repeat([&] {
    Layout a = random_layout(below(2) == 0), r = coalesce(a);
    EXPECT_EQ(image(r), image(a));
    EXPECT_EQ(coalesce(r), r);
  });
}

TEST_F(Algebra, CompositionAppliesOneAfterTheOther) {
  repeat([&] {
    Layout a = coalesce(random_layout(below(2) == 0)), b = random_layout(below(2) == 0), r = composition(a, b);
    ASSERT_EQ(r.size(), b.size());
    for (int64_t i = 0; i < b.size(); ++i)
      ASSERT_EQ(r(b.coordinate(i)), a(b(i))) << to_string(a) << " o " << to_string(b);
  });
}

TEST_F(Algebra, ComplementFillsTheGaps) {
  repeat([&] {
    int64_t extent = 1 + below(500);
    Layout a = random_layout(true), r = complement(a, extent);
    EXPECT_EQ(image(r), sorted_image(r));
    Integers both = sorted_image(Layout::of_modes({a, r}));
    EXPECT_GE(std::ssize(both), extent);
    EXPECT_EQ(both, image(Layout(std::ssize(both), 1)));
  });
}

TEST_F(Algebra, RightInverseIsUndoneByTheLayout) {
  repeat([&] {
    Layout a = random_layout(below(2) == 0), r = right_inverse(a), dense = random_layout(true, false);
    for (int64_t i = 0; i < r.size(); ++i) ASSERT_EQ(a(r(i)), i);
    EXPECT_EQ(right_inverse(dense).size(), dense.size());
  });
}

TEST_F(Algebra, LeftInverseUndoesTheLayout) {
  repeat([&] {
    Layout a = random_layout(below(2) == 0), r = left_inverse(a);
    for (int64_t i = 0; i < a.size(); ++i) ASSERT_EQ(r(a(i)), i) << to_string(a);
  });
}

TEST_F(Algebra, DivisionStartsWithTheTileAndLosesNothing) {
  repeat([&] {
    Layout a = coalesce(random_layout(true)), tile = random_layout(true), r = logical_divide(a, tile);
    for (int64_t i = 0; i < tile.size(); ++i) ASSERT_EQ(r({i, 0}), a(tile(i)));
    Integers all = sorted_image(r), original = sorted_image(a);
    EXPECT_TRUE(std::includes(all.begin(), all.end(), original.begin(), original.end()));
  });
}

TEST_F(Algebra, ProductRepeatsTheTileWithoutOverlap) {
  repeat([&] {
    Layout tile = random_layout(true), pattern = random_layout(true);
    if (tile.size() * pattern.size() > 2000) return;
    Layout r = logical_product(tile, pattern);
    EXPECT_EQ(r.mode(0), tile);
    Integers all = image(r);
    EXPECT_EQ(std::ssize(std::set<int64_t>(all.begin(), all.end())), tile.size() * pattern.size());
  });
}

TEST_F(Algebra, TheThreeGroupingsHoldTheSameModes) {
  using Operation = Layout (*)(const Layout&, const Tiler&);
  for (std::array<Operation, 3> forms : {std::array<Operation, 3>{logical_divide, zipped_divide, tiled_divide},
                                         {logical_product, zipped_product, tiled_product}}) {
    repeat([&] {
      Layout a = Layout::of_modes({Layout(2 + 2 * below(4), 1 + below(3)), Layout(3 + 3 * below(2), 24)});
      Tiler tiler({Layout(1 + below(3), 1 + below(2)), Layout(1 + below(3), 1)});
      Layout logical = forms[0](a, tiler), zipped = forms[1](a, tiler), tiled = forms[2](a, tiler);
      for (int64_t i = 0; i < logical.size(); ++i) {
        Tuple at = logical.coordinate(i), x = at.items()[0], y = at.items()[1], tile{x.items()[0], y.items()[0]};
        ASSERT_EQ(zipped({tile, {x.items()[1], y.items()[1]}}), logical(i));
        ASSERT_EQ(tiled({tile, x.items()[1], y.items()[1]}), logical(i));
      }
    });
  }
}

TEST_F(Algebra, AStrideThatStraddlesAModeIsRefused) {
  EXPECT_TRUE(refuses([] { composition(Layout("(4,6,8):(2,3,5)"), Layout("6:3")); }, {"stride 3", "extent 4"}));
}

TEST_F(Algebra, ComposesThroughModesThatCoalesce) {
  Layout r = composition(Layout("(2,3):(1,2)"), Layout("(2,3):(3,1)"));
  EXPECT_EQ((Integers{r({0, 0}), r({0, 1}), r({0, 2}), r({1, 0}), r({1, 1}), r({1, 2})}), (Integers{0, 1, 2, 3, 4, 5}));
}

}  // namespace
}  // namespace tegula
