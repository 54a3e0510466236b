// Arguments, specialisation and aliasing.
#include <sys/mman.h>

#include <atomic>
#include <thread>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Calls);

std::atomic<int> traces = 0;

void scaled(Tensor x, Tensor y, const Tile& factor, int tile) {
  ++traces;
  auto X = x.tiles({tile}), Y = y.tiles({tile});
  auto [i] = grid(X);
  store(Y(i), load(X(i)) * factor);
}

TEST_P(Calls, AreTracedOnlyForANewSignature) {
  Kernel kernel(scaled);
  auto traces_for = [&](int64_t count, DType dtype, double factor, int tile) {
    traces = 0;
    Array out = filled(0, {count}, dtype);
    kernel(filled(2, {count}, dtype), out, factor, tile);
    EXPECT_EQ(values_of(out), Doubles(count, 2 * factor));
    return traces.load();
  };
  EXPECT_EQ(traces_for(256, f32, 2, 128), 1);
  EXPECT_EQ(traces_for(1000, f32, 3, 128), 0);
  EXPECT_EQ(traces_for(1000, f16, 3, 128), 1);
  EXPECT_EQ(traces_for(1000, f32, 3, 96), 1);
  EXPECT_EQ(traces_for(512, f32, 5, 128), 0);
}

enum class Sign : uint8_t { plus, minus };
struct Options {
  int value;
  Sign sign;
  bool operator==(const Options&) const = default;
};

TEST_P(Calls, CompareConstantsAndConstantSizesByValue) {
  Kernel kernel([](Tensor y, Options options, Sign sign) {
    store(y.tile({1}, {0}), (options.sign == sign ? 1 : -1) * y.constant_size(0) * options.value);
  });
  for (auto [size, value, sign] :
       {std::tuple{4, 1, Sign::plus}, {8, 1, Sign::plus}, {4, 2, Sign::plus}, {4, 1, Sign::minus}}) {
    Array out = filled(0, {size});
    kernel(out, Options{value, Sign::plus}, sign);
    EXPECT_EQ(values_of(out)[0], (sign == Sign::plus ? 1 : -1) * size * value);
  }
}

TEST_P(Calls, PassScalarsOfEveryType) {
  Array out = filled(0, {6}, f64);
  Kernel([](Tensor y, Tile a, Tile b, Tile c, Tile d, Tile e, Tile f) {
    int i = 0;
    for (const Tile& scalar : {a, b, c, d, e, f}) store(y.tile({1}, {i++}), scalar);
  })(out, true, int8_t{-3}, uint16_t{65535}, int64_t{1} << 40, 0.5F, 0.1);
  EXPECT_EQ(values_of(out), (Doubles{1, -3, 65535, 0x1p40, 0.5, 0.1}));
}

TEST_P(Calls, AMisalignedViewFollowsAnAlignedOne) {
  Kernel kernel(scaled);
  Array buffer = counting({1025}, f16), out = filled(0, {1024}, f16);
  for (int start : {0, 1}) {
    kernel(buffer.narrow(0, start, 1024), out, 1, 1024);
    EXPECT_EQ(values_of(out), values_of(counting({1024}, f16, start)));
  }
}

TEST_P(Calls, ReadAStrideOfZero) {
  Array out = ops::trilinear(filled(1, {1, 1, 1}).broadcast_to({2, 8, 4}), filled(0, {1, 1}).broadcast_to({2, 3}));
  EXPECT_EQ(values_of(out), Doubles(8, 1));
}

TEST_P(Calls, TakeEmptyTensors) {
  EXPECT_EQ(ops::trilinear(filled(0, {0, 8, 4}), filled(0, {0, 3})).shape(), (Shape{0, 4}));
  EXPECT_EQ(ops::trilinear(filled(0, {5, 8, 0}), filled(0, {5, 3})).shape(), (Shape{5, 0}));
  Array out = filled(9, {128, 1});
  Kernel([](Tensor x, Tensor y) {
    store(whole(y), sum(load(x.tile({128, 16}, {0, 0})), 1));
  })(filled(0, {1}).as_strided({128, 0}, {1, 1}), out);
  EXPECT_EQ(values_of(out), Doubles(128, 0));
}

TEST_P(Calls, KeepTinyWeightsExact) {
  Array out = ops::trilinear(array({1, 0, 0, 0, 0, 0, 0, 0}, {1, 8, 1}), array({1 - 0x1p-12, 1 - 0x1p-12, -1}, {1, 3}));
  EXPECT_EQ(values_of(out), Doubles{0x1p-26});
}

TEST_P(Calls, RefuseAnOutputThatOverlapsAnInput) {
  for (int64_t side : {2, 2048}) {
    Array a = counting({side, side});
    EXPECT_TRUE(refuses([&] { ops::add(a, a.permute({1, 0}), a); }, {"overlaps argument 2"}));
    EXPECT_EQ(values_of(a), values_of(counting({side, side})));
  }
  Array line = counting({9});
  EXPECT_TRUE(
      refuses([&] { Kernel{scaled}(line.narrow(0, 0, 8), line.narrow(0, 1, 8), 1, 8); }, {"overlaps argument 1"}));
  EXPECT_TRUE(refuses([&] { Kernel{scaled}(line, filled(0, {1}).broadcast_to({9}), 1, 8); }, {"stride of 0"}));
}

TEST_P(Calls, AcceptViewsThatInterleaveOrAreTheSame) {
  Array both = counting({2, 4}), left = both.narrow(1, 0, 2), ones = filled(1, {4});
  ops::add(left, left, both.narrow(1, 2, 2));
  EXPECT_EQ(values_of(both), (Doubles{0, 1, 0, 2, 4, 5, 8, 10}));
  Kernel{scaled}(ones, ones, 2, 4);
  EXPECT_EQ(values_of(ones), Doubles(4, 2));
}

TEST_P(Calls, ComeFromAnyThread) {
  Kernel kernel(scaled);
  Array x = counting({100}), first = filled(0, {100});
  kernel(x, first, 2, 32);
  std::vector<Array> outs;
  std::vector<std::thread> threads;
  outs.reserve(4);
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) outs.push_back(filled(0, {100}));
  for (int i = 0; i < 4; ++i) threads.emplace_back([&, i] { kernel(x, outs[i], 2, 32 + 32 * (i / 2)); });
  for (std::thread& thread : threads) thread.join();
  for (const Array& out : outs) EXPECT_EQ(values_of(out), values_of(first));
}

// The rows lie 2 GiB apart in memory that is reserved and barely touched.
TEST(Offsets, PassThirtyTwoBits) {
  constexpr int64_t stride = int64_t{1} << 30;
  constexpr size_t bytes = 2 * (2 * stride + 8);
  for (Device device : {Device::cpu(), Device::sim()}) {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    Array view = Array::wrap(memory, f16, {3, 4}, device, {stride, 1});
    ops::add(view, Array::from(Doubles{0, 1, 2}, {3, 1}, f16, device), view);
    ops::add(view, Array::from(Doubles{1}, {}, f16, device), view);
    EXPECT_EQ(values_of(Array::wrap(memory, f16, {3, 5}, device, {stride, 1})),
              (Doubles{1, 1, 1, 1, 0, 2, 2, 2, 2, 0, 3, 3, 3, 3, 0}));
    munmap(memory, bytes);
  }
}

TEST(Arguments, AreRefusedByNumber) {
  Kernel kernel(scaled, "scaled");
  Array x = meta({4});
  EXPECT_TRUE(refuses([&] { kernel(x, x, 1); }, {line_at(-2), "scaled(f32[4], f32[4], 1) has 3 arguments", "takes 4"}));
  EXPECT_TRUE(refuses([&] { kernel(x, 1, 1, 4); }, {"argument 2", "an Array"}));
  EXPECT_TRUE(refuses([&] { kernel(x, x, x, 4); }, {"argument 3", "a number"}));
  EXPECT_TRUE(refuses([&] { kernel(x, x, 1, 4.5); }, {"argument 4", "an integer"}));
  EXPECT_TRUE(refuses([&] { kernel(x, x, 1, int64_t{1} << 40); }, {"argument 4", "fits"}));
  EXPECT_TRUE(refuses([&] { kernel(x, Array::zeros({4}, f32, Device::sim()), 1, 4); }, {"meta and sim"}));
}

TEST(Arrays, RefuseWhatIsNoView) {
  Array x = meta({4, 6});
  EXPECT_TRUE(refuses([&] { x.as_strided({5, 6}, {6, 1}); }, {"leaves the memory"}));
  EXPECT_TRUE(refuses([&] { x.as_strided({4}, {-1}); }, {"leaves the memory"}));
  EXPECT_TRUE(refuses([&] { x.narrow(1, 4, 3); }, {"do not fit axis 1"}));
  EXPECT_TRUE(refuses([&] { x.permute({0}); }, {"each axis"}));
  EXPECT_TRUE(refuses([&] { x.broadcast_to({4, 7}); }, {"does not broadcast"}));
  EXPECT_TRUE(refuses([&] { values_of(x); }, {"no values"}));
  EXPECT_TRUE(refuses([] { meta({-1}); }, {"negative"}));
  EXPECT_TRUE(refuses([] { meta({INT64_MAX, 2}); }, {"2^52"}));
  EXPECT_TRUE(refuses([] { meta(Shape(9, 1)); }, {"at most 8 axes"}));
  EXPECT_TRUE(refuses([] { Array::from(Doubles{1}, {2}, f32, Device::cpu()); }, {"do not fill"}));
  EXPECT_TRUE(refuses([] { Device::named("gpu"); }, {"unknown device"}));
}

}  // namespace
}  // namespace tegula
