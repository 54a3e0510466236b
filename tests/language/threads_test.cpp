#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(PerThread);

/// Set by a kernel to the lines that it expects to be blamed.
std::vector<std::string> culprits;

void reversed(Tensor y, bool waits) {
  grid({1}, {.threads = 64});
  Tensor buffer = shared({48}, i64);
  for (Thread t : threads()) {
    culprits = {line_at(1), line_at(3), "race"};
    when(t.index() < 48, [&] { buffer(t.index()) = t.index(); });
    if (waits) barrier();
    when(t.index() < 48, [&] { y(t.index()) = buffer(47 - t.index()); });
  }
}

TEST_P(PerThread, ABarrierOrdersSharedMemory) {
  Array out = filled(0, {48});
  Kernel{reversed}(out, true);
  EXPECT_EQ(values_of(out.as_strided({48}, {-1}, 47)), values_of(counting({48})));
}

TEST_P(PerThread, LoopsShufflesAndVotesDifferByThread) {
  Array out = filled(0, {3, 64}, i64);
  Kernel([](Tensor y) {
    grid({1}, {.threads = 64});
    for (Thread t : threads()) {
      Tile triangle = zeros({}, i64);
      for (Tile k : range(t.index() + 1)) triangle += k;
      y(0, t.index()) = triangle;
      y(1, t.index()) = sum(shuffle(arange(2) + t.index(), t.lane() + 1));
      y(2, t.index()) = ballot(t.lane() <= t.warp());
    }
  })(out);
  Doubles values = values_of(out);
  for (int n = 0; n < 64; ++n) {
    int next = n / 32 * 32 + (n + 1) % 32;
    EXPECT_EQ(values[n], n * (n + 1) / 2);
    EXPECT_EQ(values[64 + n], 2 * next + 1);
    EXPECT_EQ(values[128 + n], n < 32 ? 1 : 3);
  }
}

TEST_P(PerThread, MixWithTilesThroughSharedMemory) {
  Array out = filled(0, {}), tickets = filled(0, {1}, i32);
  Kernel([](Tensor x, Tensor y, Tensor count) {
    grid({1}, {.threads = 128});
    Tensor buffer = shared({512}, f32);
    store(whole(buffer), load(whole(x)));
    for (Tile round : range(2)) {
      for (Thread t : threads()) {
        buffer(511 - t.index() - round) += 1;
        atomic_add(count.at(0), 1);
      }
    }
    store(whole(y), sum(load(whole(buffer))));
  })(filled(1, {512}), out, tickets);
  EXPECT_EQ(values_of(out), Doubles{512 + 256});
  EXPECT_EQ(values_of(tickets), Doubles{256});
}

TEST_P(PerThread, APartitionFollowsItsLayout) {
  Array out = filled(-1, {2, 8});
  Kernel([](Tensor y) {
    grid({1}, {.threads = 32});
    for (Thread t : threads()) store(local_partition(whole(y), Layout("(2,(2,2)):(2,(4,1))"), t.index()), t.index());
  })(out);
  EXPECT_EQ(values_of(out), (Doubles{0, 4, 1, 5, 0, 4, 1, 5, 2, 6, 3, 7, 2, 6, 3, 7}));
}

TEST_P(PerThread, HaveConstantAndOwnArraysAndLeaveEarly) {
  Array out = filled(-1, {64});
  Kernel([](Tensor y) {
    grid({1}, {.threads = 64});
    Tensor squares = constant_array({0, 1, 4, 9.5}, {4}, f32);
    for (Thread t : threads()) {
      exit_if(t.index() >= 6);
      Tensor own = local_array({4}, f32);
      for (Tile k : range(4)) own((k + t.index()) % 4) = squares(k);
      y(t.index()) = 100;
      exit_if(t.index() == 5);
      y(t.index()) = own(0);
    }
  })(out);
  EXPECT_EQ(values_of(out.narrow(0, 0, 7)), (Doubles{0, 9.5, 4, 1, 0, 100, -1}));
}

TEST_P(PerThread, CountInSharedMemory) {
  Array out = filled(-1, {3});
  Kernel([](Tensor y) {
    grid({1}, {.threads = 64});
    Tensor counts = shared({3}, f32);
    store(whole(counts), 0);
    for (Thread t : threads()) atomic_add(counts.at(t.index() % 3), 1);
    atomic_max(whole(counts), 21.5);
    store(whole(y), load(whole(counts)));
  })(out);
  EXPECT_EQ(values_of(out), (Doubles{22, 21.5, 21.5}));
}

TEST_P(PerThread, ViewAPointerAndTakeALocalTile) {
  Array out = filled(-1, {2, 2});
  Kernel([](Tensor x, Tensor y) {
    Tensor matrix = (x.data() + 1).view({4, 3}, {5, 1});
    store(whole(y), load(whole(local_tile(matrix, {2, 2}, {1, 1}))).fill(7));
  })(counting({20}), out);
  EXPECT_EQ(values_of(out), (Doubles{13, 7, 18, 7}));
}

TEST_P(PerThread, APinnedTileKeepsItsLayout) {
  Kernel kernel([](Tensor x, Tensor y) {
    grid({1}, {.threads = 64});
    Tile by_columns = pin(load(whole(x)), Layout("(16,4):(1,16)"), Layout("(1,2)"));
    store(whole(y), by_columns + pin(by_columns, Layout("(8,8):(8,1)"), Layout("(1,1)")));
  });
  Array x = counting({16, 14}), out = filled(0, {16, 14});
  kernel(x, out);
  EXPECT_EQ(values_of(out), values_of(ops::add(x, x)));
  EXPECT_TRUE(contains(kernel.explain(x, out).text(), "registers (2,2):(1@1,8@1) lanes (16,2):(1@0,2@1) warps 2:4@1"));
}

TEST_P(PerThread, OnlyAGpuRunsInlinePtx) {
  Kernel kernel([](Tensor y) { store(whole(y), ptx("popc.b64 %0, %1;", i32, {arange(8)})); });
  Array out = filled(0, {8});
  if (device() != Device::cuda()) {
    EXPECT_TRUE(refuses([&] { kernel(out); }, {line_at(-3), "inline PTX", "popc.b64"}));
    EXPECT_TRUE(contains(kernel.explain(out).ptx(), "popc.b64"));
    return;
  }
  kernel(out);
  EXPECT_EQ(values_of(out), (Doubles{0, 1, 1, 2, 1, 2, 2, 3}));
}

TEST(TiledCopies, Move128Bits) {
  Kernel kernel([](Tensor x, Tensor y) {
    grid({1}, {.threads = 256});
    for (Thread t : threads()) {
      auto mine = TiledCopy(Layout("(32,8):(8,1)"), Layout("(1,4)")).slice(t.index());
      copy(mine.source(x.tile({64, 32}, {0, 0})), mine.destination(y.tile({64, 32}, {0, 0})));
    }
  });
  std::string text = kernel.explain(meta({64, 32}), meta({64, 32})).cuda();
  EXPECT_EQ(count_of(text, "= load16"), 2);
  EXPECT_EQ(count_of(text, "load4"), 0);
}

void strays(Tensor y) {
  grid({1}, {.threads = 32});
  culprits = {line_at(1), "out of bounds", "thread 6"};
  for (Thread t : threads()) when(t.index() < 7, [&] { y(0, t.index()) = 1; });
}

void diverges(Tensor /*y*/) {
  grid({1}, {.threads = 32});
  culprits = {line_at(1), "divergent barrier"};
  for (Thread t : threads()) when(t.index() < 7, [&] { barrier(); });
}

void uses_a_blocks_tile(Tensor y) {
  grid({1}, {.threads = 32});
  Tile all = load(whole(y));
  culprits = {line_at(1), "spread over the whole block"};
  for (Thread t : threads()) y(0, t.index()) = sum(all);
}

void leaks_a_value(Tensor /*y*/) {
  grid({1}, {.threads = 32});
  Tile last = zeros({}, i64);
  culprits = {line_at(1), "each thread has its own"};
  for (Thread t : threads()) last = t.index();
}

void has_no_block_size(Tensor y) {
  culprits = {line_at(1), ".threads"};
  for (Thread t : threads()) y(0, t.index()) = 1;
}

void waits_outside(Tensor /*y*/) {
  culprits = {line_at(1), "only inside threads()"};
  barrier();
}

void exits_under_when(Tensor /*y*/) {
  grid({1}, {.threads = 32});
  culprits = {line_at(1), "only directly inside threads()"};
  for (Thread t : threads()) when(t.index() < 7, [&] { exit_if(t.index() == 0); });
}

void writes_a_constant(Tensor /*y*/) {
  culprits = {line_at(1), "cannot be written"};
  constant_array({1}, {1}, i32)(0) = 2;
}

void reads_its_own_array_too_soon(Tensor y) {
  grid({1}, {.threads = 32});
  culprits = {line_at(1), "local buffer", "uninitialised"};
  for (Thread t : threads()) when(t.index() == 0, [&] { y(0, 0) = local_array({2}, f32)(1); });
}

void has_threads_in_a_cluster(Tensor y) {
  grid({1}, {.threads = 32, .blocks = 2});
  culprits = {line_at(1), "runs in clusters"};
  for (Thread t : threads()) y(0, t.index()) = 1;
}

TEST(ThreadMistakes, AreReportedWithTheAuthorsLines) {
  for (Device device : {Device::cpu(), Device::sim()}) {
    std::vector<std::function<void()>> calls{[&] { Kernel{reversed}(Array::zeros({48}, f32, device), false); }};
    for (auto kernel : {strays, diverges, uses_a_blocks_tile, leaks_a_value, has_no_block_size, waits_outside,
                        exits_under_when, writes_a_constant, reads_its_own_array_too_soon, has_threads_in_a_cluster}) {
      calls.emplace_back([=] { Kernel{kernel}(Array::zeros({4, 6}, f32, device)); });
    }
    for (const auto& call : calls) {
      EXPECT_TRUE(refuses(call, {}));
      EXPECT_TRUE(refuses(call, std::vector(culprits)));
    }
  }
}

}  // namespace
}  // namespace tegula
