#include "reference.h"
#include "runtime/disk_cache.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Clusters);

TEST_P(Clusters, ReduceScanAndMoveAcrossBlocks) {
  if (device().capability() < 90) GTEST_SKIP() << "this GPU has no clusters";
  Kernel kernel([](Tensor x, Tensor sums, Tensor mirrored, Tensor tickets, int blocks) {
    auto [i] = grid({x.size(0)}, {.threads = 64, .blocks = blocks});
    for (Tile round : range(2)) {
      Tile rows = load(x[i].tile({3, 700}, {0, 0}));
      store(whole(sums[i]), cumsum(rows, 1).slice(1, 0, 690) + sum(rows, 1) * round);
      store(whole(mirrored[i]), transpose(rows).slice(0, 0, 690));
    }
    atomic_add(tickets.at(0), 1);
  });
  for (int blocks : {2, 3, 8}) {
    Array x = random({2, 3, 690}, i32), sums = filled(0, {2, 3, 690}, i32), mirrored = filled(0, {2, 690, 3}, i32);
    Array tickets = filled(0, {1}, i32);
    kernel(x, sums, mirrored, tickets, blocks);
    Doubles running = reference::cumsum(x), expected = running;
    for (size_t i = 0; i < expected.size(); ++i) expected[i] += running[i / 690 * 690 + 689];
    EXPECT_EQ(values_of(sums), expected);
    EXPECT_EQ(values_of(mirrored), reference::transpose(x));
    EXPECT_EQ(values_of(tickets), Doubles{2});
  }
}

TEST_P(Clusters, LongAndMisalignedRowsMatchTheReference) {
  for (int64_t length : {2049, 5119, 20001, 32768}) {
    for (DType dtype : {bf16, f32}) {
      Array x = random({length > 9000 ? 2 : 9, length}, dtype);
      ops::NormOptions options{random({length}, dtype), random({length + 1}, dtype).narrow(0, 1, length)};
      EXPECT_TRUE(matches(ops::softmax(x), reference::softmax(x))) << length;
      EXPECT_TRUE(matches(ops::layer_norm(x, options), reference::norm(x, options, true))) << length;
      EXPECT_TRUE(matches(ops::cumsum(x), reference::cumsum(x))) << length;
    }
  }
}

TEST(Cluster, IsChosenForALongRowWhereTheChipHasThem) {
  auto softmax = [] { ops::softmax(meta({8, 50257}, bf16)); };
  std::string text = explain(softmax)[0].text();
  EXPECT_TRUE(contains(text, "8 clusters of"));
  EXPECT_EQ(count_of(text, "16 bytes  100%"), 2);
  EXPECT_TRUE(contains(explain(softmax, "sm_80")[0].text(), "streaming_softmax"));
}

TEST(Cluster, AwaitsOtherBlocksStoresAtItsOwnScope) {
  std::string source = explain([] { ops::softmax(meta({8, 50257}, bf16)); })[0].cuda();
  EXPECT_TRUE(contains(source, "st.async"));
  EXPECT_TRUE(contains(source, "mbarrier.try_wait"));
  EXPECT_EQ(count_of(source, "mbarrier.try_wait.parity.acquire.cluster"), count_of(source, "mbarrier.try_wait"));
}

TEST(Cluster, SpillsOnlyAFewWordsOfALongRow) {
  for (int64_t length : {50257, 131072}) {
    Array x = meta({8, length}, bf16);
    ops::NormOptions options{meta({length}, bf16), meta({length}, bf16)};
    std::vector<Report> reports = explain([&] {
      ops::softmax(x);
      ops::layer_norm(x, options);
    });
    for (const Report& report : reports)
      EXPECT_LE(resources_of(runtime::compile_cached(report.cuda(), ir::Target::hopper())).spilled_bytes, 64);
  }
}

TEST(Cluster, IsRefusedWhereTheChipHasNone) {
  Kernel kernel([](Tensor /*x*/) { grid({1}, {.blocks = 2}); });
  EXPECT_TRUE(refuses([&] { explain([&] { kernel(meta({1})); }, "sm_80"); }, {line_at(-1), "clusters of 2", "sm_80"}));
}

}  // namespace
}  // namespace tegula
