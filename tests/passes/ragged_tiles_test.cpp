// Products whose last tiles lie mostly outside their operands, where TMA leaves out the zeros that a stage holds.
#include "ir/arguments.h"
#include "passes/pipeline.h"
#include "reference.h"
#include "runtime/observers.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_SUITE_ON(RaggedTiles, Device::sim(), Device::cuda());

/// `c` may be larger than the product, and then shows the zeros that fill the operands' tiles.
void padded_product(Tensor a, Tensor b, Tensor c, bool paired) {
  require(a.size(1) == b.size(0));
  auto A = a.tiles({128, 64}), B = b.tiles({64, 128}), C = c.tiles({128, 128});
  auto [i, j] = grid(C, {.stages = 2, .paired = paired});
  Tile acc = zeros({128, 128}, f32);
  for (Tile k : range(A.count(1))) acc += dot(load(A(i, k)).fill(0), load(B(k, j)).fill(0));
  store(C(i, j), acc);
}

void padded_product_with_roles(Tensor a, Tensor b, Tensor c, bool paired) {
  auto A = a.tiles({128, 64}), B = b.tiles({64, 128}), C = c.tiles({128, 128});
  std::array<Tile, 2> at = grid(C, {.paired = paired});
  Ring ring(2);
  auto producer = [&] {
    for (Tile k : range(A.count(1))) ring.put({A(at[0], k), B(k, at[1])});
  };
  auto consumers = [&] {
    Tile acc = zeros({128, 128}, f32);
    for ([[maybe_unused]] Tile k : range(A.count(1))) {
      auto [left, right] = ring.take<2>();
      acc += dot(left, right);
      ring.release();
    }
    store(C(at[0], at[1]), acc);
  };
  roles(producer, consumers);
}

TEST_P(RaggedTiles, HoldZerosPastEachEdgeInEveryIteration) {
  constexpr int64_t rows = 136, columns = 168, depth = 320, padded_rows = 384, padded_columns = 256;
  Kernel inferred(padded_product), by_hand(padded_product_with_roles);
  for (bool lies_along_k : {false, true}) {
    Array a = lies_along_k ? random({rows, depth}, f16) : random({depth, rows}, f16).permute({1, 0});
    Array b = lies_along_k ? random({columns, depth}, f16).permute({1, 0}) : random({depth, columns}, f16);
    Doubles product = reference::matmul(a, b), expected(padded_rows * padded_columns);
    for (int64_t i = 0; i < rows * columns; ++i) expected[i / columns * padded_columns + i % columns] = product[i];
    for (bool paired : {false, true}) {
      for (const Kernel& kernel : {inferred, by_hand}) {
        Array c = filled(1, {padded_rows, padded_columns});
        kernel(a, b, c, paired);
        EXPECT_TRUE(matches(c, expected)) << "along K: " << lies_along_k << ", paired: " << paired;
      }
    }
  }
}

TEST(RaggedTile, IsLoadedInStripsOnceItsStagesHoldZeros) {
  Array a = Array::zeros({8, 640}, f16, Device::sim()), b = Array::zeros({640, 128}, f16, Device::sim());
  int64_t full = 0, strips = 0;
  runtime::SimulationObserver observer([&](const ir::Function& threads, const simulator::Counts& counts) {
    for (const auto& [op, count] : counts) {
      if (op->code != ir::Code::tma_load) continue;
      int64_t height = threads.definition<ir::TensorMap>(op->as<ir::TmaLoad>().map).box[1];
      full += height == 128 ? count.requests : 0;
      strips += height == 16 ? count.requests : 0;
    }
  });
  Kernel{padded_product}(a, b, Array::empty({8, 128}, f32, Device::sim()), false);
  EXPECT_EQ(full, 2);
  EXPECT_EQ(strips, 8);
  Kernel{padded_product_with_roles}(a, b, Array::empty({8, 128}, f32, Device::sim()), false);
  EXPECT_EQ(full, 2 + 2);
  EXPECT_EQ(strips, 8 + 8);
}

TEST(RaggedTile, UnderAConditionGetsARemark) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    auto A = a.tiles({128, 64}), B = b.tiles({64, 128}), C = c.tiles({128, 128});
    std::array<Tile, 2> at = grid(C);
    Tile acc = zeros({128, 128}, f32);
    for (Tile k : range(A.count(1)))
      when(k % 3 != at[0] % 3, [&] { acc += dot(load(A(at[0], k)).fill(0), load(B(k, at[1])).fill(0)); });
    store(C(at[0], at[1]), acc);
  });
  std::string report = kernel.explain(meta({136, 640}, f16), meta({640, 128}, f16), meta({136, 128})).text();
  EXPECT_TRUE(contains(report, "slower than loading, because it stands under a condition [keep_zeros]"));
}

TEST(RaggedTile, AnOddRowOfPairedTilesTakesNoRoundOfItsOwn) {
  int64_t clusters = 0;
  runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& call) {
    clusters = launched_clusters(passes::compile(program.masked(), ir::Target::hopper()).threads, call.arguments, 132);
  });
  Kernel{padded_product}(meta({896, 64}, f16), meta({64, 2048}, f16), meta({896, 2048}), true);
  EXPECT_EQ(clusters, 4 * 16);
}

}  // namespace
}  // namespace tegula
