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

TEST(ThreadMistakes, AreReportedWithTheAuthorsLines) {
  for (Device device : {Device::cpu(), Device::sim()}) {
    std::vector<std::function<void()>> calls{[&] { Kernel{reversed}(Array::zeros({48}, f32, device), false); }};
    for (auto kernel : {strays, diverges, uses_a_blocks_tile, leaks_a_value, has_no_block_size, waits_outside}) {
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
