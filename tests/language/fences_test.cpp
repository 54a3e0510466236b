// Order between blocks.
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Fences);

enum class Omits : uint8_t { nothing, release, acquire };

void last_block_joins(Tensor x, Tensor parts, Tensor counter, Tensor y, Omits omits) {
  auto [i] = grid({parts.size(0)});
  store(parts.tile({1, 256}, {i, 0}), sum(load(x.tile({8, 256}, {i, 0})), 0));
  if (omits != Omits::release) release_fence();
  when(atomic_add(counter.at(0), 1).fill(0) == parts.size(0) - 1, [&] {
    if (omits != Omits::acquire) acquire_fence();
    store(y.tile({1, 256}, {0, 0}), sum(load(parts.tile({64, 256}, {0, 0})), 0));
  });
}

TEST_P(Fences, LetTheLastBlockJoinTheParts) {
  Array y = filled(0, {1, 256});
  Kernel{last_block_joins}(filled(1, {320, 256}), filled(0, {40, 256}), filled(0, {1}, i32), y, Omits::nothing);
  EXPECT_EQ(values_of(y), Doubles(256, 320));
}

Array on_sim(const Shape& shape, DType dtype = f32) { return Array::zeros(shape, dtype, Device::sim()); }

TEST(FenceMistakes, AMissingOneIsARace) {
  for (Omits omits : {Omits::release, Omits::acquire}) {
    EXPECT_TRUE(refuses(
        [&] {
          Kernel{last_block_joins}(on_sim({24, 256}), on_sim({3, 256}), on_sim({1}, i32), on_sim({1, 256}), omits);
        },
        {"fences_test.cpp", "race", "acquire_fence"}));
  }
}

/// Each block waits for the one before it, and adds 1 to its row. `state` has a counter, and then a flag for each.
void chain(Tensor state, Tensor rows, int distance, bool writes_late) {
  grid({rows.size(0)});
  Tile i = atomic_add(state.at(0), 1).fill(0);
  when(i >= distance, [&] { loop_while([&] { return atomic_load(state.at(1 + i - distance)).fill(1) == 0; }, [] {}); });
  acquire_fence();
  // The first row was released by another block than the one that this one waited for.
  Tile row =
      load(rows.tile({1, 256}, {i - 1, 0})).fill(0) + load(rows.tile({1, 256}, {where(i > 0, 0, -1), 0})).fill(1);
  if (writes_late) release_fence();
  store(rows.tile({1, 256}, {i, 0}), row);
  if (!writes_late) release_fence();
  atomic_store(state.at(1 + i), 1);
}

TEST_P(Fences, OrderAChainOfBlocks) {
  Array rows = filled(0, {50, 256});
  Kernel{chain}(filled(0, {51}, i32), rows, 1, false);
  EXPECT_EQ(values_of(rows.narrow(0, 49, 1)), Doubles(256, 50));
}

TEST(FenceMistakes, AWriteAfterItsFenceAndAWaitForALaterBlockAreReported) {
  EXPECT_TRUE(refuses([] { Kernel{chain}(on_sim({4}, i32), on_sim({3, 256}), 1, true); }, {"race"}));
  for (Device device : {Device::sim(), Device::reference()}) {
    EXPECT_TRUE(refuses(
        [&] {
          Kernel{chain}(Array::zeros({4}, i32, device), Array::zeros({3, 256}, f32, device), -1, false);
        },
        {"fences_test.cpp", "deadlock", "waits here for a block that has not started"}));
  }
}

TEST_P(Fences, AtomicLoadsAndStoresMoveEachType) {
  Kernel kernel([](Tensor x, Tensor y) { atomic_store(y.tile({8}, {0}), atomic_load(x.tile({8}, {0})) + 1); });
  for (DType dtype : {i32, u64, f32, f64}) {
    Array y = filled(0, {3}, dtype);
    kernel(counting({3}, dtype), y);
    EXPECT_EQ(values_of(y), (Doubles{1, 2, 3}));
  }
}

}  // namespace
}  // namespace tegula
