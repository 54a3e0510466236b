// The operations along rows, where those are short and odd, lie side by side, or outgrow a tile.
#include <cmath>

#include "reference.h"
#include "testing.h"

namespace tegula {
namespace {

class Rows : public OnDevice {
 protected:
  /// Each result has the strides of `x`.
  void expect_all_right(const Array& x) {
    SCOPED_TRACE(to_string(x));
    Array out = filled(NAN, {x.element_count()}, x.dtype()).as_strided(x.shape(), x.strides());
    ops::NormOptions options{random({x.size(-1)}, x.dtype()), random({x.size(-1)})};
    ops::softmax(x, out);
    EXPECT_TRUE(matches(out, reference::softmax(x)));
    ops::layer_norm(x, options, out);
    EXPECT_TRUE(matches(out, reference::norm(x, options, true)));
    ops::cumsum(x, out);
    EXPECT_TRUE(matches(out, reference::cumsum(x)));
  }
};
INSTANTIATE_TEST_SUITE_P(On, Rows, testing::Values(Device::reference(), Device::cpu(), Device::sim(), Device::cuda()),
                         device_name);

TEST_P(Rows, MayBeShortAndOdd) {
  for (int64_t length : {27, 77, 197}) expect_all_right(random({300000 / length, length}, bf16));
}

TEST_P(Rows, GetSnugTilesIfTheyAreMany) {
  for (int64_t length : {136, 2087}) expect_all_right(random({300000 / length, length}, bf16));
}

TEST_P(Rows, ThatAreManyAndOddGetCopiesOfTheirWeights) {
  if (device() == Device::reference() || device() == Device::sim()) GTEST_SKIP() << "so many take too long here";
  for (Shape shape : {Shape{1400, 3001}, {40, 110001}}) {
    Array x = random(shape, bf16);
    ops::NormOptions options{random({shape[1]}, bf16), random({shape[1]})};
    EXPECT_TRUE(matches(ops::layer_norm(x, options), reference::norm(x, options, true)));
  }
}

TEST_P(Rows, MayLieSideBySide) {
  expect_all_right(random({700, 8, 200}, bf16).permute({1, 2, 0}));
  expect_all_right(random({2, 130, 70}, bf16).permute({0, 2, 1}));
  expect_all_right(random({1500, 40}).permute({1, 0}));
}

TEST_P(Rows, AreSummedInNarrowerBundlesWhereFewerLieSideBySide) {
  for (const Shape& shape : {Shape{70, 12800}, {200, 4096}, {300, 2816}}) {
    Array x = random(shape, bf16).permute({1, 0}), out = filled(NAN, shape, bf16).permute({1, 0});
    ops::cumsum(x, out);
    EXPECT_TRUE(matches(out, reference::cumsum(x))) << to_string(shape);
  }
}

TEST_P(Rows, ThatLieSideBySideAtAnOddPitchAreSummed) {
  for (const Shape& shape : {Shape{540, 40, 35}, {1100, 70, 9}, {2, 300, 84}}) {
    Array x = random(shape, bf16).permute({0, 2, 1}), out = filled(NAN, shape, bf16).permute({0, 2, 1});
    ops::cumsum(x, out);
    EXPECT_TRUE(matches(out, reference::cumsum(x))) << to_string(shape);
  }
}

TEST_P(Rows, OfBytesMayBeShortAndLieSideBySide) {
  Array x = random({70, 8, 512}, i8).permute({0, 2, 1}), out = filled(0, {70, 8, 512}, i8).permute({0, 2, 1});
  ops::cumsum(x, out);
  Doubles wrapped = reference::cumsum(x);
  for (double& sum : wrapped) sum = static_cast<int8_t>(static_cast<int64_t>(sum));
  EXPECT_EQ(values_of(out), wrapped);
}

TEST_P(Rows, MayOutgrowATile) {
  expect_all_right(random({2, 300001}, bf16));
  expect_all_right(random({2, 1100, 35}, f64).permute({0, 2, 1}));
}

TEST_P(Rows, ThatL2CanKeepAreReadTwiceInOneLaunch) {
  // The last has more chunks than a writer lags behind, so that some blocks do both passes.
  for (const Array& x : {random({2, 300000}, bf16), random({3, 2, 270004}), random({60, 10000}, f64)})
    expect_all_right(x);
}

TEST_P(Rows, ThatOutgrowATileMayBeWrittenInPlace) {
  Array x = random({3, 20001}, f64);
  Doubles expected = reference::norm(x, {}, false);
  ops::rms_norm(x, {}, x);
  EXPECT_TRUE(matches(x, expected));
  expected = reference::cumsum(x);
  ops::cumsum(x, x);
  EXPECT_TRUE(matches(x, expected));
}

TEST_P(Rows, KeepTheirDigitsAndTheirInfinitiesInChunks) {
  Doubles rows(60000, -INFINITY), weights(rows.size(), 0);
  rows[29998] = rows[29999] = -30000;
  weights[29998] = weights[29999] = 0.5;
  std::fill(weights.begin() + 30000, weights.end(), NAN);
  EXPECT_TRUE(matches(ops::softmax(array(rows, {2, 30000}, f64)), weights));
  EXPECT_EQ(values_of(ops::layer_norm(filled(12345.678, {30001}, f64), {.eps = 1e-12})), Doubles(30001, 0));
}

TEST_P(Rows, PassRunningSumsBetweenBlocksInOneOrder) {
  // So many rows side by side that a block looks back over only a few chunks, and needs a running sum beyond those.
  Array x = random({3000, 130}).permute({1, 0}), integers = random({3000, 130}, i32).permute({1, 0});
  EXPECT_EQ(values_of(ops::cumsum(integers)), reference::cumsum(integers));
  if (device() == Device::cuda()) {
    EXPECT_EQ(values_of(ops::cumsum(x)), values_of(ops::cumsum(x)));
  }
}

TEST_P(Rows, OfThinMatricesAreAddedAndTransposedAsOneRun) {
  for (const Shape& shape :
       std::vector<Shape>{{8001, 5, 7}, {2, 11000, 13}, {2, 27, 5000}, {401, 80, 9}, {1, 145, 2000}}) {
    Array x = random(shape, bf16), row = random({shape.back()}, bf16);
    EXPECT_EQ(values_of(ops::transpose(x)), reference::transpose(x)) << to_string(x);
    EXPECT_TRUE(matches(ops::add(x, row), reference::add(x, row)));
  }
}

}  // namespace
}  // namespace tegula
