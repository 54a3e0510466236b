// Reshaped tensors, and lists of tensors.
#include "reference.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Views);

void flatten(Tensor x, Tensor y) { store(y.tile({64}, {0}), load(x.reshape({-1}).tile({64}, {0})).fill(-1)); }

TEST_P(Views, ReshapeMergesPackedAxes) {
  Array y = filled(0, {8});
  Kernel{flatten}(counting({12}).as_strided({2, 1, 3}, {6, 99, 2}).narrow(1, 0, 1), y);
  EXPECT_EQ(values_of(y), (Doubles{0, 2, 4, 6, 8, 10, -1, -1}));
  EXPECT_TRUE(refuses([&] { Kernel{flatten}(counting({2, 4}).narrow(1, 0, 3), y); }, {"views_test.cpp", "not packed"}));
}

TEST_P(Views, ReshapeSplitsAnAxisOfAnyStrideAndKeepsTheOthers) {
  Kernel kernel([](Tensor x, Tensor y, int heads) {
    auto [i] = grid({y.size(0)});
    Tensor matrix = x[i], split = matrix.reshape({matrix.size(0), heads, -1});
    store(y[i].tile({2, 4}, {0, 0}), load(split.permute({1, 0, 2})[1].tile({2, 4}, {0, 0})).fill(-1));
  });
  Array x = counting({1, 6, 2}).permute({0, 2, 1}), y = filled(0, {2, 2, 4});
  kernel(x, y, 2);
  EXPECT_EQ(values_of(y), (Doubles{6, 8, 10, -1, 7, 9, 11, -1, -1, -1, -1, -1, -1, -1, -1, -1}));
  EXPECT_TRUE(refuses([&] { kernel(x, y, 4); }, {"sizes do not make up"}));
}

TEST_P(Views, AReshapedTensorFeedsADot) {
  Kernel kernel([](Tensor x, Tensor w, Tensor y) {
    auto X = x.reshape({-1, x.size(2)}).tiles({64, 32}), W = w.tiles({32, 64}), Y = y.tiles({64, 64});
    auto [i, j] = grid(Y);
    Tile acc = zeros({64, 64}, f32);
    for (Tile k : range(X.count(1))) acc += dot(load(X(i, k)), load(W(k, j)));
    store(Y(i, j), acc);
  });
  Array x = random({90, 72}, bf16), w = random({72, 40}, bf16), y = filled(0, {90, 40});
  kernel(x.as_strided({3, 30, 72}, {2160, 72, 1}), w, y);
  EXPECT_TRUE(matches(y, reference::matmul(x, w)));
}

void scale_all(const std::vector<Tensor>& first, Tile factor, const std::vector<Tensor>& second) {
  for (const Tensor& x : first) store(x.tile({8}, {0}), load(x.tile({8}, {0})) * factor);
  for (const Tensor& x : second) store(x.tile({8}, {0}), load(x.tile({8}, {0})) + factor);
}

TEST_P(Views, ListsOfAnyLengthAndTypes) {
  Kernel kernel(scale_all);
  Array a = counting({2}), b = counting({3}, i32), c = counting({2});
  kernel(std::vector{a, b}, 3, std::vector{c});
  kernel(std::vector{a}, 2, std::vector{b, c});
  kernel(std::vector<Array>{}, 1, std::vector{c});
  EXPECT_EQ(values_of(a), (Doubles{0, 6}));
  EXPECT_EQ(values_of(b), (Doubles{2, 5, 8}));
  EXPECT_EQ(values_of(c), (Doubles{6, 7}));
  EXPECT_TRUE(refuses([&] { kernel(a, 1, std::vector{c}); }, {"argument 1", "std::vector of Arrays"}));
}

}  // namespace
}  // namespace tegula
