#include "written_ir.h"

namespace tegula {
namespace {

constexpr const char* negates_a_row = R"(kernel k
    tensor strides="unit" {
      %data = memory argument=0 : global f32
      grid threads=64 {
        %at = iota : i64[512]
        %x = load %data, %at, true : f32[512]
        %y = negate %x : f32[512]
        store %data, %at, true, %y
      }
    })";

TEST(InferLayouts, GivesEachThreadVectorsAndSpreadsThatLayout) {
  PassRun run("infer_layouts", negates_a_row);
  std::string layout = "<registers (4,2):(1@0,256@0) lanes 32:4@0 warps 2:128@0>";
  EXPECT_TRUE(run.gives({"warps=2 {", "%x = load ..." + layout, "negate %x ..." + layout}));
  EXPECT_TRUE(run.has(0, "iota ...<"));
}

TEST(InferLayouts, SpreadsAPinnedLayoutBackToTheLoad) {
  std::string layout = "<registers 8:64@0 lanes 32:1@0 warps 2:32@0>";
  PassRun run("infer_layouts", with_replaced(negates_a_row, "negate %x", "convert %x pinned=" + layout));
  EXPECT_TRUE(run.gives({"load ..." + layout}));
}

constexpr const char* sums_a_long_row = R"(kernel k
    tensor strides="unit" {
      %data = memory argument=0 : global f32
      %at = iota : i64[65536]
      %x = load %data, %at, true : f32[65536]
      %y = negate %x : f32[65536]
      %sum = reduce %y, true axis=0 combiner=add : f32[1]
      print true numbers=[%sum]
    })";

TEST(InferLayouts, SpreadsALongRowOverACluster) {
  PassRun run("infer_layouts", sums_a_long_row);
  EXPECT_TRUE(run.gives({"schedule blocks=", "load ... blocks "}));
}

TEST(InferLayouts, SlicesALongRowWithinEachThread) {
  PassRun run("infer_layouts",
              with_replaced(sums_a_long_row, "negate %x : f32[65536]", "slice %x axis=0 start=32768 : f32[32768]"));
  EXPECT_TRUE(run.gives({"load ...<registers (4,32):(1@0,2048@0)", "slice ...<registers (4,16):(1@0,2048@0)"}));
}

TEST(InferLayouts, NarrowsVectorsThatAReductionCrosses) {
  Kernel kernel([](Tensor x, Tensor y) {
    auto [i] = grid({ceil_div(x.size(0), 64)}, {.threads = 32});
    Tile total = zeros({64, 1}, f32);
    for (Tile k : range(ceil_div(x.size(1), 4))) {
      Tile part = load(x.tile({64, 4}, {i, k})).to(f32);
      total += sum(fast::exp(part - amax(part, 1)), 1);
    }
    store(y.tile({64, 1}, {i, 0}), total);
  });
  Report report = kernel.explain(meta({25344, 2048}, bf16).permute({1, 0}), meta({2048, 1}));
  EXPECT_TRUE(contains(report.ir_after("infer_layouts"), "bf16[64,4] <registers (2,4)"));
}

TEST(InferLayouts, LetsTheStoreChooseIfTheLoadIsConvertedAnyway) {
  std::string report = explain([] { ops::transpose(meta({64, 2335, 11})); })[0].text();
  EXPECT_EQ(count_of(report, "after a coalesced load"), 1);
  EXPECT_EQ(count_of(report, "to coalesce a store"), 0);
  EXPECT_EQ(count_of(report, "is uncoalesced"), 0);
}

TEST(InferLayouts, KeepsAShortOddRowInOneWarp) {
  Kernel kernel([](Tensor x, Tensor y) {
    auto [i] = grid({ceil_div(x.size(0), 4)}, {.threads = 64});
    Tile part = load(x.tile({4, 320}, {i, 0})).to(f32);
    store(y.tile({4, 1}, {i, 0}), sum(fast::exp(part - amax(part, 1)), 1));
  });
  std::string report = kernel.explain(meta({4096, 289}, f16), meta({4096, 1})).text();
  EXPECT_EQ(count_of(report, "to combine the warps' partial results"), 0);
}

TEST(InferLayouts, GivesEachWarpLongSegmentsOfAScan) {
  Array columns = meta({121, 8192, 84}, f16).permute({0, 2, 1});
  EXPECT_TRUE(compiles_cleanly(explain([&] { ops::cumsum(columns, columns); }).back()));
}

TEST(InferLayouts, KeepsAsManyBytesInFlightWhereRowsAreOdd) {
  auto copy = [](Tensor x, Tensor y) {
    auto [i, j] = grid(x.tiles({128, 64}));
    store(y.tile({128, 64}, {i, j}), load(x.tile({128, 64}, {i, j})));
  };
  for (int64_t columns : {4096, 4095})
    EXPECT_TRUE(
        contains(Kernel{copy}.explain(meta({512, columns}, f16), meta({512, columns}, f16)).text(), "of 256 threads"));
}

constexpr const char* stores_across_rows = R"(kernel k
    tensor strides="unit"
    warps=1 {
      #row_per_lane = f32[1024] <registers 32:1@0 lanes 32:32@0>
      #coalesced = f32[1024] <registers (4,8):(1@0,128@0) lanes 32:4@0>
      %data = memory argument=0 : global f32
      %at = iota : i64[1024]
      %x = load %data, %at, true : #row_per_lane
      store %data, %at, true, %x
    })";

TEST(CoalesceAccesses, GivesAScatteredAccessALayoutOfItsOwn) {
  PassRun run("coalesce_accesses", stores_across_rows);
  EXPECT_TRUE(run.gives({"%loaded = load ...: #coalesced", "%x = convert %loaded ...: #row_per_lane",
                         "%stored = convert %x ...: #coalesced", "store ...%stored"}));
}

TEST(CoalesceAccesses, LeavesACoalescedAccess) {
  PassRun run("coalesce_accesses", with_replaced(stores_across_rows, ": #row_per_lane", ": #coalesced"));
  EXPECT_TRUE(run.changes_nothing());
  EXPECT_TRUE(run.remarks_nothing());
}

TEST(CoalesceAccesses, SaysWhyAnAccessKeepsABadLayout) {
  std::string pinned =
      "%loaded = load %data, %at, true : #row_per_lane\n"
      "%x = convert %loaded pinned=<registers 32:1@0 lanes 32:32@0> : #row_per_lane";
  PassRun run("coalesce_accesses",
              with_replaced(stores_across_rows, "%x = load %data, %at, true : #row_per_lane", pinned));
  EXPECT_TRUE(run.changes_nothing());
  EXPECT_TRUE(run.remarks("store", "would coalesce better in a layout of its own, but its layout is pinned"));
}

constexpr const char* uses_a_row_twice = R"(kernel k
    tensor dtype=f16 strides="unit"
    warps=4 {
      #row = [20480] <registers 160:128@0 lanes 32:1@0 warps 4:32@0>
      %data = memory argument=0 : global f16
      %at = iota : i64[20480]
      %halves = load %data, %at, true : f16#row
      %wide = cast %halves : f32#row
      %x = multiply %wide, f32(3) : f32#row
      %sum = reduce %x, true axis=0 combiner=add : f32[1] <lanes 32:0 warps 4:0>
      %y = negate %x : f32#row
    })";

// With no `opaque`, ptxas would merge the two casts and keep the f32 after all.
TEST(Rematerialise, WidensAgainAfterAReductionFromAnOpaqueCopy) {
  PassRun run("rematerialise", uses_a_row_twice);
  EXPECT_TRUE(run.gives({"%halves = load", "reduce", "%hidden = opaque %halves", "%wide = cast %hidden",
                         "%x = multiply %wide, f32(3)", "negate %x"}));
  // A thread holds 80 words and works in 15 more, and 65536 / 128 / 95 is 5.
  EXPECT_TRUE(run.gives({"resident_blocks=5"}));
}

TEST(Rematerialise, HoldsWhatIsCostlyToWorkOutAgain) {
  PassRun run("rematerialise", with_replaced(uses_a_row_twice, "multiply %wide, f32(3)", "exp %wide"));
  EXPECT_TRUE(run.keeps({"%x = exp", "reduce %x", "negate %x"}));
  EXPECT_TRUE(run.gives({"resident_blocks=2"}));
}

TEST(Rematerialise, RepeatsAFastExpIfTooFewBlocksWouldFitOtherwise) {
  PassRun run("rematerialise", with_replaced(uses_a_row_twice, "multiply %wide, f32(3)", "fast_exp2 %wide"));
  EXPECT_TRUE(run.gives({"resident_blocks=5", "fast_exp2", "reduce", "opaque", "%x = fast_exp2", "negate %x"}));
}

TEST(Rematerialise, LeavesAShortRow) {
  PassRun run("rematerialise", with_replaced(with_replaced(uses_a_row_twice, "20480", "2048"), "160:", "16:"));
  EXPECT_TRUE(run.changes_nothing());
}

TEST(Rematerialise, DoesNotTightenTheCapWhereItCannotCount) {
  PassRun run("rematerialise",
              with_replaced(uses_a_row_twice, "negate %x", "scan tiles=[%x] identities=[f32(0)] axis=0"));
  EXPECT_TRUE(run.gives({"resident_blocks=1"}));
  EXPECT_TRUE(run.remarks("scan", "registers are not capped for more resident blocks, because of this scan"));
}

TEST(Rematerialise, SaysWhatKeepsTheCapFromAShorterRowWithLateLoads) {
  std::string shorter = with_replaced(with_replaced(uses_a_row_twice, "20480", "3072"), "160:", "24:");
  PassRun run("rematerialise", with_replaced(shorter, "negate %x",
                                             "scan tiles=[%x] identities=[f32(0)] axis=0 : f32#row\n"
                                             "%weight = load %data, %at, true : f16#row\n%z = negate %x"));
  EXPECT_TRUE(run.changes_nothing());
  EXPECT_TRUE(run.remarks("scan", "registers are not capped for more resident blocks, because of this scan"));
}

/// `%x` is 4 rows of 32, each in a warp of its own.
std::string with_a_row_in_each_warp(const std::string& line) {
  return cat(R"(kernel k
    warps=4 {
      #rows = f32[4,32] <lanes 32:1@1 warps 4:1@0>
      %ones = broadcast f32(1) : f32[4,32]
      %x = convert %ones : #rows
      )",
             line, "\n}");
}

TEST(SplitReductions, CombinesTheWarpsPartialResultsInASecondRound) {
  PassRun run(
      "split_reductions",
      with_a_row_in_each_warp("%most = reduce %x, true axis=0 combiner=max : f32[1,32] <lanes 32:1@1 warps 4:0>"));
  EXPECT_TRUE(run.gives({"%partial = reduce_in_warp %x, true axis=0 combiner=max : #rows",
                         "%all = convert %partial ...<registers 4:1@0 lanes 32:1@1 warps 4:0>",
                         "reduce_in_warp %all, true axis=0 combiner=max : f32[1,32]"}));
}

TEST(SplitReductions, SharesOutTheSumsOfColumnsAmongTheLanes) {
  PassRun run("split_reductions", R"(kernel k
    warps=2 {
      %ones = broadcast f32(1) : f32[16,16]
      %x = convert %ones : f32[16,16] <registers 4:1@1 lanes (4,8):(4@1,1@0) warps 2:8@0>
      %sums = reduce %x, true axis=0 : f32[1,16] <registers 4:1@1 lanes (4,8):(4@1,0) warps 2:0>
    })");
  EXPECT_TRUE(run.gives({"%partial = reduce_in_warp %x, ...f32[2,16] <lanes (4,4,2):(4@1,1@1,0) warps 2:1@0>",
                         "%all = convert %partial ...<registers 2:1@0 lanes (4,4,2):(4@1,1@1,0) warps 2:0>"}));
}

TEST(SplitReductions, SaysWhenTheColumnsCannotBeSharedOut) {
  PassRun run("split_reductions", R"(kernel k
    warps=2 {
      %ones = broadcast f32(1) : f32[16,12]
      %x = convert %ones : f32[16,12] <registers 3:1@1 lanes (4,8):(3@1,1@0) warps 2:8@0>
      %sums = reduce %x, true axis=0 : f32[1,12] <registers 3:1@1 lanes (4,8):(3@1,0) warps 2:0>
    })");
  EXPECT_TRUE(run.remarks("%sums = reduce", "each of a thread's 3 results takes shuffles of its own"));
}

TEST(SplitReductions, TakesOneRoundWithinAWarp) {
  PassRun run(
      "split_reductions",
      with_a_row_in_each_warp("%most = reduce %x, true axis=1 combiner=max : f32[4,1] <lanes 32:0 warps 4:1@0>"));
  EXPECT_TRUE(run.has(1, "reduce_in_warp"));
}

TEST(SplitReductions, AddsTheEarlierWarpsTotalsToAScan) {
  PassRun run("split_reductions",
              with_a_row_in_each_warp(
                  "%sums = scan tiles=[%x] identities=[f32(0)] axis=0 : #rows\nprint true numbers=[%sums]"));
  EXPECT_TRUE(
      run.gives({"%totals = scan_in_warp tiles=[%segments] ...prefix=total", "%all = convert %totals",
                 "%before = scan_in_warp tiles=[%all] ...prefix=exclusive", "%own = convert %before",
                 "%carries = broadcast %own", "%within = scan_in_warp tiles=[%segments]", "add %carries, %within"}));
}

TEST(SplitReductions, ScansWithinAWarpDirectly) {
  PassRun run("split_reductions",
              with_a_row_in_each_warp(
                  "%sums = scan tiles=[%x] identities=[f32(0)] axis=1 : #rows\nprint true numbers=[%sums]"));
  EXPECT_TRUE(run.gives({"%x = convert", "scan_in_warp tiles=[%x] ...axis=1"}));
  EXPECT_TRUE(run.has(0, "reduce_in_warp"));
}

TEST(PlanConversions, GoesThroughSharedMemoryBetweenWarps) {
  std::string columns = "f32[4,32] <lanes (4,8):(1@0,1@1) warps 4:8@1>";
  PassRun run("plan_conversions", with_a_row_in_each_warp("%y = convert %x : " + columns));
  EXPECT_TRUE(run.gives({"%x = convert", "%buffer = shared_buffer sharing=scratch ...shared f32[128]",
                         "store %buffer, ..., true, %x", "load %buffer, ...: " + columns}));
  ASSERT_EQ(run.kernel().conversions.size(), 1);
  EXPECT_EQ(run.kernel().conversions[0].conversion.method, passes::Method::shared);
}

TEST(PlanConversions, LeavesAShuffleToLowering) {
  PassRun run("plan_conversions",
              with_a_row_in_each_warp("%y = convert %x : f32[4,32] <lanes (2,16):(16@1,1@1) warps 4:1@0>"));
  EXPECT_TRUE(run.changes_nothing());
  ASSERT_EQ(run.kernel().conversions.size(), 1);
  EXPECT_EQ(run.kernel().conversions[0].conversion.method, passes::Method::shuffle);
}

TEST(PlanConversions, SendsToTheOtherBlocksOfAClusterByStAsync) {
  PassRun run("plan_conversions", R"(kernel k
    schedule blocks=2
    warps=1 {
      %ones = broadcast f32(1) : f32[2]
      %partial = convert %ones : f32[2] <lanes 32:0 blocks 2:1@0>
      %all = convert %partial : f32[2] <registers 2:1@0 lanes 32:0 blocks 2:0>
    })");
  EXPECT_TRUE(run.gives({"mbarrier_init %mbarrier", "mbarrier_arrive %mbarrier, ...bytes=8",
                         "%buffer = shared_buffer sharing=st_async mbarrier=%mbarrier", "store %buffer",
                         "mbarrier_wait %mbarrier, 0, 0 acquires_cluster=true", "load %buffer"}));
}

}  // namespace
}  // namespace tegula
