#include <cmath>
#include <numeric>

#include "gradients.h"
#include "reference.h"
#include "support/numbers.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Ops);

TEST_P(Ops, AddTakesEveryType) {
  for (DType dtype : all_dtypes) {
    Array a = random({1031}, dtype), b = random({1031}, dtype);
    Doubles expected = reference::add(a, b);
    for (double& value : expected) value = dtype == boolean ? std::min(value, 1.0) : value;
    EXPECT_TRUE(matches(ops::add(a, b), expected));
  }
}

TEST_P(Ops, AddBroadcasts) {
  for (const auto& [first, second] :
       std::vector<std::pair<Shape, Shape>>{{{}, {}},
                                            {{5}, {}},
                                            {{37, 3}, {3}},
                                            {{70, 1}, {1, 133}},
                                            {{3, 1, 5, 8}, {7, 1, 8}},
                                            {{2, 1, 2, 1, 2, 1, 2, 1}, {3, 1, 3, 1, 3, 1, 3}},
                                            {{0, 4}, {4}}}) {
    Array a = random(first), b = random(second), sum = ops::add(a, b);
    EXPECT_EQ(sum.shape(), broadcast_shapes(first, second));
    EXPECT_TRUE(matches(sum, reference::add(a, b)));
  }
}

TEST_P(Ops, AddTakesAnyStrides) {
  Array a = random({130, 70}), transposed = random({70, 130}).permute({1, 0});
  EXPECT_TRUE(matches(ops::add(a, transposed), reference::add(a, transposed)));
  Array backwards = a.as_strided({130, 70}, {-70, -1}, 130 * 70 - 1),
        sparse = random({130, 211}).as_strided({130, 70}, {211, 3});
  Array out = filled(0, {70, 130}).permute({1, 0});
  ops::add(backwards, sparse, out);
  EXPECT_TRUE(matches(out, reference::add(backwards, sparse)));
}

TEST_P(Ops, AddWorksInPlace) {
  Array a = random({3000}), b = random({3000});
  Doubles expected = reference::add(a, b);
  ops::add(a, b, a);
  EXPECT_TRUE(matches(a, expected));
}

TEST_P(Ops, TransposeIsExact) {
  for (DType dtype : {boolean, u8, bf16, f32, f64}) {
    for (const Shape& shape :
         std::vector<Shape>{{128, 192}, {67, 131}, {1, 1}, {700, 3}, {2, 900}, {5, 3, 7, 9}, {0, 5}}) {
      Array x = random(shape, dtype);
      EXPECT_EQ(values_of(ops::transpose(x)), reference::transpose(x)) << to_string(x);
    }
  }
  Array columns = random({100, 80}).permute({1, 0});
  EXPECT_EQ(values_of(ops::transpose(columns)), reference::transpose(columns));
}

TEST_P(Ops, TrilinearMatchesTheWeights) {
  for (int64_t features : {1, 2, 3, 4, 5, 6, 12, 16, 31, 33, 256, 300}) {
    // These points reach outside [-1, 1].
    Array feats = random({features > 32 ? 11 : 301, 8, features}), points = random({feats.size(0), 3});
    EXPECT_TRUE(matches(ops::trilinear(feats, points), reference::trilinear(feats, points))) << features;
  }
}

TEST_P(Ops, TrilinearTakesEveryFloatAndStride) {
  for (auto [type, point_type] : {std::pair{f16, f16}, {f16, f32}, {bf16, bf16}, {bf16, f32}, {f64, f64}}) {
    for (int64_t features : {3, 16}) {
      Array feats = random({77, 8, features}, type), points = random({77, 3}, point_type);
      EXPECT_TRUE(matches(ops::trilinear(feats, points), reference::trilinear(feats, points)));
    }
  }
  Array feats = random({4, 8, 77}).permute({2, 1, 0}), points = random({3, 77}).permute({1, 0});
  EXPECT_TRUE(matches(ops::trilinear(feats, points), reference::trilinear(feats, points)));
}

TEST_P(Ops, SoftmaxTakesAnyLength) {
  for (DType dtype : {bf16, f16, f32, f64}) {
    for (const Shape& shape :
         std::vector<Shape>{{1}, {300, 3}, {2, 5, 100}, {3, 4096}, {2, 5001}, {2, 20011}, {4, 0}}) {
      Array x = random(shape, dtype);
      EXPECT_TRUE(matches(ops::softmax(x), reference::softmax(x)));
    }
  }
}

TEST_P(Ops, SoftmaxTakesAnyStrides) {
  for (int64_t length : {50, 17000}) {
    Array x = random({length, 2, 3}).permute({2, 1, 0});
    Doubles expected = reference::softmax(x);
    ops::softmax(x, x);
    EXPECT_TRUE(matches(x, expected));
  }
}

TEST_P(Ops, SoftmaxSurvivesExtremes) {
  for (int64_t length : {5, 40000}) {
    Doubles rows(4 * length, -INFINITY);
    rows[length - 1] = rows[length - 2] = -30000;
    rows[length] = 30000;
    rows[2 * length] = NAN;
    for (DType dtype : {bf16, f32}) {
      Array x = array(rows, {4, length}, dtype);
      Doubles expected(2 * length);
      expected[length - 1] = expected[length - 2] = 0.5;
      expected[length] = 1;
      expected.resize(4 * length, NAN);
      EXPECT_TRUE(matches(ops::softmax(x), expected));
    }
  }
}

TEST_P(Ops, NormsTakeAnyLengthWithOrWithoutWeights) {
  for (DType dtype : {bf16, f32, f64}) {
    for (const Shape& shape : std::vector<Shape>{{300, 3}, {2, 3, 1000}, {2, 5120}, {2, 20011}}) {
      Array x = random(shape, dtype);
      ops::NormOptions both{random({shape.back()}, dtype), random({shape.back()}, f32), 0.01};
      EXPECT_TRUE(matches(ops::rms_norm(x), reference::norm(x, {}, false)));
      EXPECT_TRUE(matches(ops::layer_norm(x, both), reference::norm(x, both, true)));
    }
  }
}

TEST_P(Ops, LayerNormKeepsItsDigitsFarFromZero) {
  for (int64_t length : {4096, 32768}) {
    Doubles far(length, 257), expected(length, 1 / std::sqrt(1 + 1e-5));
    for (int64_t i = 0; i < length; i += 2) {
      far[i] -= 2;
      expected[i] *= -1;
    }
    EXPECT_TRUE(matches(ops::layer_norm(array(far)), expected));
  }
}

TEST_P(Ops, CumsumTakesAnyLength) {
  for (DType dtype : {bf16, f32, f64, i32, i64}) {
    for (const Shape& shape : std::vector<Shape>{{300, 3}, {2, 3, 100}, {2, 4096}, {2, 5001}, {2, 20011}, {3, 0}}) {
      Array x = random(shape, dtype);
      EXPECT_TRUE(matches(ops::cumsum(x), reference::cumsum(x)));
    }
  }
}

TEST_P(Ops, AConstantRowNormalisesToZero) {
  for (int64_t length : {1, 197, 3000, 5121, 20000, 140000}) {
    for (DType dtype : {f32, bf16}) {
      Array normalised = ops::layer_norm(filled(12345.678, {2, length}, dtype), {.eps = 1e-12});
      EXPECT_EQ(values_of(normalised), Doubles(2 * length, 0)) << to_string(normalised);
    }
  }
}

TEST_P(Ops, AConstantRowAddsNothingToTheWeightsGradient) {
  for (auto [length, is_derived] : {std::pair<int64_t, bool>{3000, false}, {9001, false}, {3000, true}, {2999, true}}) {
    Array x = filled(5.3, {2, length}), dx = filled(1, {2, length}), dweight = filled(1, {length});
    ops::NormOptions options{.weight = filled(1, {length}), .eps = 1e-12};
    if (is_derived)
      ops::derived_norm_backward(x, filled(1, {2, length}), options, true, {1, 3072}, dx, dweight, {}, {});
    else
      ops::norm_backward(x, filled(1, {2, length}), options, true, dx, dweight, {}, {});
    EXPECT_EQ(values_of(dweight), Doubles(length, 0));
    EXPECT_EQ(values_of(dx), Doubles(2 * length, 0));
  }
}

TEST_P(Ops, CubicSamplesMirrorAtTheEdgeAndHaveGradients) {
  // Midway between elements, the weights are (-3, 19, 19, -3) / 32, and their slopes (3, -21, 21, -3) / 16.
  ops::SampleOptions options{ops::Padding::reflection, true, ops::Interpolation::cubic};
  Array x = array({1, 2, 4, 8, 16}, {1, 1, 1, 5}), points = array({-0.25, 0, 1.25, 0}, {1, 2, 2});
  EXPECT_TRUE(matches(ops::grid_sample(x, points, options), {87.0 / 32, 420.0 / 32}));
  for (bool repeatable : {false, true}) {
    Array dx = filled(7, x.shape()), dpoints = filled(7, points.shape());
    ops::grid_sample_backward(x, points, filled(32, {1, 1, 2}), options, repeatable, dx, dpoints, {});
    EXPECT_TRUE(matches(dx, {-3, 19, 16, 13, 19}));
    EXPECT_TRUE(matches(dpoints, {84, 0, -624, 0}));
  }
}

double inner(const Array& a, const Array& b) {
  Doubles values = values_of(a);
  return std::inner_product(values.begin(), values.end(), values_of(b).begin(), 0.0);
}

/// Checks that `gradient` is that of `loss` at `x`, by a central difference along `direction`. All are f64.
void expect_slope(const std::function<double(const Array&)>& loss, const Array& x, const Array& gradient,
                  const Array& direction) {
  constexpr double step = 1e-6;
  Doubles along = values_of(direction);
  auto moved = [&](double by) {
    Doubles values = values_of(x);
    for (size_t i = 0; i < values.size(); ++i) values[i] += by * along[i];
    return loss(Array::from(values, x.shape(), f64, x.device()));
  };
  EXPECT_NEAR(inner(gradient, direction), (moved(step) - moved(-step)) / (2 * step), 1e-5);
}

TEST_P(Ops, RowsHaveSecondDerivatives) {
  for (int64_t length : {50, 8200}) {
    auto noise = [&] { return random({3, length}, f64); };
    Array x = noise(), g = noise(), of_dx = noise(), dx = noise(), dg = noise(), first = noise();
    auto loss = [&](const Array& x, const Array& g) {
      ops::norm_backward(x, g, {}, true, first, {}, {}, {});
      return inner(first, of_dx);
    };
    ops::norm_second(x, g, of_dx, ops::NormOptions{}.eps, true, false, dx, dg, {});
    expect_slope([&](const Array& moved) { return loss(moved, g); }, x, dx, noise());
    expect_slope([&](const Array& moved) { return loss(x, moved); }, g, dg, noise());
  }
}

TEST_P(Ops, SamplesHaveSecondDerivatives) {
  auto like = [&](const Array& model) { return random(model.shape(), f64); };
  Array x = random({2, 3, 4, 5}, f64), points = random({2, 9, 2}, f64), g = random({2, 3, 9}, f64);
  Array of_dx = like(x), of_dpoints = like(points), dx = like(x), dpoints = like(points), dg = like(g);
  ops::SampleOptions options{ops::Padding::reflection};
  auto loss = [&](const Array& x, const Array& points, const Array& g) {
    Array first_dx = like(x), first_dpoints = like(points);
    ops::grid_sample_backward(x, points, g, options, false, first_dx, first_dpoints, {});
    return inner(first_dx, of_dx) + inner(first_dpoints, of_dpoints);
  };
  ops::grid_sample_second(x, points, g, of_dx, of_dpoints, options, false, dx, dpoints, dg, {});
  expect_slope([&](const Array& moved) { return loss(moved, points, g); }, x, dx, like(x));
  expect_slope([&](const Array& moved) { return loss(x, moved, g); }, points, dpoints, like(points));
  expect_slope([&](const Array& moved) { return loss(x, points, moved); }, g, dg, like(g));
}

TEST_P(Ops, TrilinearMayOverwriteItsPoints) {
  Array feats = random({300, 8, 3}), points = random({300, 3});
  Doubles expected = reference::trilinear(feats, points);
  ops::trilinear(feats, points, points);
  EXPECT_TRUE(matches(points, expected));
}

TEST(OpsInput, CannotBeTheOutputUnlessThatIsStated) {
  Array square = meta({200, 200}), heads = meta({1, 1, 64, 64}), points = meta({1, 2, 2}), wide = meta({16, 65536});
  EXPECT_TRUE(refuses([&] { ops::transpose(square, square); }, {"transpose: out overlaps x", "in place"}));
  EXPECT_TRUE(refuses([&] { ops::matmul(square, meta({200, 200}), {}, square); }, {"out overlaps a"}));
  EXPECT_TRUE(refuses([&] { ops::matmul(wide, meta({65536, 16}), {}, wide.narrow(1, 5, 16)); }, {"out overlaps a"}));
  EXPECT_TRUE(refuses([&] { ops::attention(meta({1, 1, 64, 64}), heads, heads, {}, heads); }, {"out overlaps k"}));
  EXPECT_TRUE(refuses([&] { ops::grid_sample(meta({1, 2, 4, 4}), points, {}, points); }, {"out overlaps points"}));
  Array left = square.narrow(1, 0, 100), right = square.narrow(1, 100, 100);
  EXPECT_FALSE(overlap(left, right));
  ops::matmul(left, meta({100, 100}), {}, right);
}

TEST(OpsInput, IsRefusedByCause) {
  EXPECT_TRUE(refuses([] { ops::add(meta({3, 4}), meta({5})); }, {"f32[3,4] and f32[5]", "broadcast"}));
  EXPECT_TRUE(refuses([] { ops::add(meta({3}), meta({3}, f16)); }, {"element type"}));
  EXPECT_TRUE(refuses([] { ops::add(meta({3}), meta({3}), meta({4})); }, {"out must be f32[3]"}));
  EXPECT_TRUE(refuses([] { ops::add(meta({3}), Array::zeros({3}, f32, Device::cpu())); }, {"different devices"}));
  EXPECT_TRUE(refuses([] { ops::transpose(meta({3})); }, {"two axes"}));
  EXPECT_TRUE(refuses([] { ops::trilinear(meta({3, 7, 2}), meta({3, 3})); }, {"(N,8,F)", "f32[3,7,2]"}));
  EXPECT_TRUE(refuses([] { ops::trilinear(meta({3, 8, 2}), meta({4, 3})); }, {"(3,3)", "f32[4,3]"}));
  EXPECT_TRUE(refuses([] { ops::trilinear(meta({3, 8, 2}), meta({3, 3}, f64)); }, {"points is f64"}));
  EXPECT_TRUE(refuses([] { ops::trilinear(meta({3, 8, 2}, i32), meta({3, 3}, i32)); }, {"floats"}));
  EXPECT_TRUE(refuses([] { ops::softmax(meta({3}, i64)); }, {"floats"}));
  EXPECT_TRUE(refuses([] { ops::rms_norm(meta({3, 4}), {.weight = meta({3})}); }, {"weight must have shape (4)"}));
  EXPECT_TRUE(refuses([] { ops::cumsum(meta({3}, boolean)); }, {"must hold numbers"}));
  EXPECT_TRUE(refuses([] { ops::softmax(meta({})); }, {"one axis"}));
}

}  // namespace
}  // namespace tegula
