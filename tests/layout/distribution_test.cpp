#include "layout/distribution.h"

#include "support/numbers.h"
#include "testing.h"

namespace tegula {
namespace {

/// The example in the header.
Distribution example() { return {{16, 32}, {{{{{4, 1, 1}, {2, 0, 8}}, {{8, 1, 4}, {4, 0, 1}}, {{2, 0, 4}}, {}}}}}; }

void for_each_holder(const Distribution& distribution, const std::function<void(const Holder&)>& visit) {
  Shape counts{distribution.registers(), warp_size, distribution.count(Level::warps)}, at(3);
  do {
    visit({{at[0], at[1], at[2]}});
  } while (advance(at, counts));
}

TEST(Distribution, MatchesItsWorkedExample) {
  EXPECT_EQ(to_string(example()), "registers (4,2):(1@1,8@0) lanes (8,4):(4@1,1@0) warps 2:4@0");
  EXPECT_EQ(example().coordinates({{5, 10, 1}}), (Shape{13, 9}));
  EXPECT_EQ(to_string(example().collapsed(1)), "registers 2:8@0 lanes (8,4):(0,1@0) warps 2:4@0");
}

TEST(Distribution, HolderUndoesCoordinates) {
  for (const Distribution& each : {example(), example().collapsed(1), example().permuted({1, 0})}) {
    int64_t owners = 0;
    for_each_holder(each, [&](const Holder& holder) {
      EXPECT_EQ(each.holder(each.coordinates(holder), holder), holder);
      owners += each.holder(each.coordinates(holder)) == holder ? 1 : 0;
    });
    EXPECT_EQ(owners, product(each.shape()));
  }
}

TEST(Distribution, AReshapeKeepsEachElementInItsRegister) {
  for (const Shape& shape : std::vector<Shape>{{512}, {4, 4, 32}, {16, 1, 16, 2}, {2, 256}, {64, 8}}) {
    Distribution reshaped = example().reshaped(shape).value();
    for_each_holder(reshaped, [&](const Holder& holder) {
      EXPECT_EQ(dot_product(reshaped.coordinates(holder), dense_strides(shape)),
                dot_product(example().coordinates(holder), {32, 1}));
    });
  }
}

TEST(Distribution, SomeReshapesAndSlicesAreNotFree) {
  Distribution line({384}, {{{{{4, 0, 1}, {3, 0, 128}}, {{32, 0, 4}}, {}, {}}}});
  EXPECT_FALSE(line.reshaped({128, 3}));
  EXPECT_FALSE(line.resized(0, 64));
  EXPECT_EQ(line.resized(0, 200).value().registers(), 8);
}

}  // namespace
}  // namespace tegula
