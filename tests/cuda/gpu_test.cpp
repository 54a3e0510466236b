// What only a GPU can show: streams, graphs, forks, and sizes of several GiB.
#include <numeric>

#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_GPU_SUITE(Gpu);

void set_all(Tensor x, const Tile& value) {
  auto X = x.tiles({4096});
  store(X(grid(X)[0]), value);
}

TEST_P(Gpu, AFirstCallCanBeCapturedOnTheCallersStream) {
  Array x = filled(0, {4}), y = filled(0, {4});
  Kernel plus_one([](Tensor from, Tensor to) { store(whole(to), load(whole(from)) + 1); });
  Graph graph(device(), [&](const Stream& stream) { plus_one.on(Stream::wrap(stream.handle()))(x, y); });
  Kernel{set_all}(x, 5);
  EXPECT_EQ(values_of(y), Doubles(4, 0));
  graph.launch();
  EXPECT_EQ(values_of(y), Doubles(4, 6));
}

TEST_P(Gpu, AWrappedStreamForksAndJoinsDuringACapture) {
  Array x = filled(0, {4});
  Stream branch(device());
  Graph graph(device(), [&](const Stream& stream) {
    Stream wrapped = Stream::wrap(stream.handle());
    branch.wait(wrapped.record());
    // This kernel is gone before the graph is launched.
    Kernel{set_all}.on(branch)(x, 5);
    wrapped.wait(branch.record());
  });
  EXPECT_EQ(values_of(x), Doubles(4, 0));
  graph.launch();
  EXPECT_EQ(values_of(x), Doubles(4, 5));
}

/// Each element comes from the other end, which the last kernel wrote last.
void reverse_and_count(Tensor from, Tensor to) {
  Tile at = grid(to.tiles({256}))[0] * 256 + arange(256);
  store(to.at(at), load(from.at(from.size(0) - 1 - at)).fill(0) + 1);
}

TEST_P(Gpu, AKernelThatLaunchesEarlyWaitsForTheLastOne) {
  constexpr int64_t count = 1 << 18;
  Array x = filled(0, {count}), y = filled(0, {count});
  Kernel kernel(reverse_and_count);
  auto work = [&](const Stream& stream) {
    for (int i = 0; i < 200; ++i) kernel.on(stream)(i % 2 == 0 ? x : y, i % 2 == 0 ? y : x);
  };
  work({});
  Graph(device(), work).launch();
  EXPECT_EQ(values_of(x), Doubles(count, 400));
  if (device().capability() >= 90) {
    EXPECT_TRUE(contains(explain([&] { kernel(x, y); })[0].cuda(), "griddepcontrol.wait"));
  }
}

[[noreturn]] void ask_then_fork_and_add() {
  Device best = Device::best();
  if (fork() == 0) {
    Array ones = Array::from(Doubles(4, 1), {4}, f32, best);
    _exit(best == Device::cuda() && values_of(ops::add(ones, ones)) == Doubles(4, 2) ? 0 : 1);
  }
  int status = -1;
  wait(&status);
  _exit(status == 0 ? 0 : 1);
}

TEST_P(Gpu, AskingForOneLeavesAForkedChildAbleToUseIt) {
  // This style runs the statement in a new process, in which no other test has started CUDA.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ask_then_fork_and_add(), testing::ExitedWithCode(0), "");
}

TEST_P(Gpu, HugeStrides) {
  constexpr int64_t stride = int64_t{1} << 30;
  Array buffer = Array::empty({2 * stride + 4}, f16, device()), view = buffer.as_strided({3, 4}, {stride, 1});
  Kernel{set_all}(buffer, 0);
  ops::add(view, counting({3, 1}, f16), view);
  ops::add(view, filled(1, {}, f16), view);
  Array nonzero = filled(0, {ceil_div(buffer.size(0), 16384)}, i32);
  Kernel([](Tensor x, Tensor counts) {
    auto X = x.tiles({16384});
    auto [i] = grid(X);
    store(counts.tile({1}, {i}), sum(load(X(i)) != 0));
  })(buffer, nonzero);
  Doubles counts = values_of(nonzero);
  EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), 0.0), 12);
  for (int row = 0; row < 3; ++row) EXPECT_EQ(values_of(view.narrow(0, row, 1)), Doubles(4, row + 1));
}

TEST_P(Gpu, HugeArrays) {
  constexpr int64_t rows = (1 << 22) + 1;
  Doubles alternating(1024, 1);
  for (size_t i = 0; i < alternating.size(); i += 2) alternating[i] = -1;
  Array row = array(alternating, {1024}, f16), x = ops::add(row.broadcast_to({rows, 1024}), filled(0, {}, f16));
  Array out = Array::empty(x.shape(), f16, device());
  Kernel([](Tensor from, Tensor to) {
    auto From = from.tiles({2, 1024}), To = to.tiles({2, 1024});
    auto [i, j] = grid(From);
    Tile part = load(From(i, j)).to(f32), centred = part - sum(part, 1) / 1024;
    store(To(i, j), centred * rsqrt(sum(centred * centred, 1) / 1024 + 1e-5));
  })(x, out);
  for (int64_t at : {int64_t{0}, rows - 1}) EXPECT_EQ(values_of(out.narrow(0, at, 1)), alternating);
  Array turned = out.as_strided({1024, rows}, {rows, 1});
  ops::transpose(x, turned);
  EXPECT_EQ(values_of(turned.narrow(0, 1022, 2).narrow(1, rows - 2, 2)), (Doubles{-1, -1, 1, 1}));
}

TEST_P(Gpu, HugeGrids) {
  Array out = filled(0, {2}, i64);
  Kernel([](Tensor y, const Tile& count) {
    auto [i, j] = grid({count, 2});
    store(y.window({1}, {i - count + 1 + j}), i + j);
  })(out, (1 << 30) + 3);
  EXPECT_EQ(out.to_vector<int64_t>(), (Integers{(1 << 30) + 2, (1 << 30) + 3}));
}

TEST_P(Gpu, RunningOutOfMemoryIsAnError) {
  EXPECT_TRUE(refuses([] { Array::empty({int64_t{1} << 45}, f32, device()); }, {"allocating", "out of memory"}));
  EXPECT_TRUE(refuses([] { scratch({int64_t{1} << 45}, f32, device()); }, {"allocating", "out of memory"}));
  EXPECT_EQ(values_of(ops::add(filled(1, {2}), filled(2, {2}))), Doubles(2, 3));
}

}  // namespace
}  // namespace tegula
