#include "testing.h"

namespace tegula {
namespace {

void chained_indices(Tensor out, int steps) {
  Tile index = arange(4);
  for (int i = 0; i < steps; ++i) index = (index ^ out.size(0)) + 1;
  store(out.tile({4}, {0}), index);
}

TEST(Limits, AKernelJustWithinThemRuns) {
  Array expected = Array::zeros({4}, i64, Device::reference()), out = Array::zeros({4}, i64, Device::sim());
  Kernel{chained_indices}(expected, 4090);
  Kernel{chained_indices}(out, 4090);
  EXPECT_EQ(values_of(out), values_of(expected));
}

/// Each level has a sum of its own, which gains an edge, and a store that needs a barrier.
Tile nested_sums(const Tensor& x, const Tensor& out, int depth) {
  Tile total = zeros({64}, f32);
  for (Tile k : range(out.size(0))) {
    total += load(x.tile({64}, {0})) + (depth > 1 ? nested_sums(x, out, depth - 1) : zeros({}, f32));
    store(out[k].tile({64}, {0}), total);
  }
  return total;
}

TEST(Limits, DeepNestsDoNotDoubleTheCompilersWork) {
  Kernel kernel([](Tensor x, Tensor out) { nested_sums(x, out, 50); });
  Array out = Array::zeros({1, 3}, f32, Device::sim());
  kernel(Array::from<float>({1, 2, 3}, {3}, f32, Device::sim()), out);
  EXPECT_EQ(values_of(out), (Doubles{50, 100, 150}));
  EXPECT_TRUE(contains(kernel.explain(meta({3}), meta({100, 3})).ir(), "loop"));
}

TEST(Limits, ALongKernelRunsInPiecesOnTheCpu) {
  Kernel kernel([](Tensor x) {
    for (int k = 0; k < 20; ++k) store(x.tile({3}, {k + 1}), load(x.tile({3}, {k})) + k);
  });
  Array x = Array::zeros({62}, i32, Device::cpu());
  kernel(x);
  EXPECT_EQ(values_of(x.narrow(0, 59, 3)), (Doubles{171, 190, 190}));
}

TEST(Limits, AreNamedBeforeMuchWorkIsDone) {
  EXPECT_TRUE(refuses([] { Kernel{chained_indices}(meta({4}, i64), INT32_MAX); },
                      {"limits_test.cpp:8", "chain of more than 8192", "range()"}));
  Kernel endless([](Tensor x) {
    for (;;) store(x.tile({4}, {0}), 1);
  });
  EXPECT_TRUE(refuses([&] { endless(meta({4})); }, {"more than 100000 operations"}));
  Kernel bottomless([](Tensor x) {
    std::function<void()> nest = [&] { when(x.size(0) > 0, nest); };
    nest();
  });
  EXPECT_TRUE(refuses([&] { bottomless(meta({4})); }, {"nest at most 256"}));
  EXPECT_TRUE(refuses([] { meta(Shape(9, 1)); }, {"at most 8"}));
  EXPECT_TRUE(refuses([] { Kernel([](Tensor x) { load(x.tile({1 << 23}, {0})); })(meta({4})); }, {"limit of 4194304"}));
  EXPECT_TRUE(refuses([] { Layout(std::string(1 << 20, '(')); }, {"64"}));
}

}  // namespace
}  // namespace tegula
