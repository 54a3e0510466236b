#include "written_ir.h"

namespace tegula {
namespace {

constexpr const char* loads_after_arithmetic = R"(kernel k
    tensor strides="unit"
    warps=1 {
      #row = f32[32] <lanes 32:1@0>
      %data = memory argument=0 : global f32
      %at = iota : i64[32]
      %x = load %data, %at, true : #row
      %power = exp %x : #row
      %further = add %at, 32 : i64[32]
      %y = load %data, %further, true : #row
    })";

TEST(HoistLoads, IssuesALoadAndItsOffsetsBeforeEarlierArithmetic) {
  PassRun run("hoist_loads", loads_after_arithmetic);
  EXPECT_TRUE(run.gives({"%x = load", "%further = add", "load %data, %further", "exp %x"}));
}

TEST(HoistLoads, PassesNoStore) {
  PassRun run("hoist_loads",
              with_replaced(loads_after_arithmetic, "%power = exp %x : #row", "store %data, %at, true, %x"));
  EXPECT_TRUE(run.changes_nothing());
}

TEST(HoistLoads, LeavesALoadWhoseOffsetsAreData) {
  PassRun run("hoist_loads",
              with_replaced(loads_after_arithmetic, "add %at, 32 : i64[32]", "cast %x : i64[32] <lanes 32:1@0>"));
  EXPECT_TRUE(run.changes_nothing());
}

TEST(HoistLoads, FillsOnlySoManyRegistersAhead) {
  PassOptions options;
  options.target.thresholds.hoisted_bytes = 4;
  EXPECT_TRUE(PassRun("hoist_loads", loads_after_arithmetic, options).changes_nothing());
}

// These start from a trace, since a dot's windows and layouts are too long to write out.
constexpr const char* traced_matmul = R"(kernel k
    tensor dtype=f16 strides="packed unit"
    tensor dtype=f16 strides="packed unit" {
      #bounds = lows=[0, 0] highs=[1024, 1024] strides=[1024, 1] axes=[0, 1]
      #sums = f32[128,128]
      %in = memory argument=0 : global f16
      %out = memory argument=1 : global f16
      grid extents=[8, 8] order=[0, 1] ping_pong=on (%i: i64, %j: i64) {
        %row = multiply %i, 128 : i64
        %column = multiply %j, 128 : i64
        %zeros = broadcast f32(0) : #sums
        %total = loop 0, 1024 initial=[%zeros] step=64 : #sums (%k: i64, %sums: #sums) {
          %left = window %in coordinates=[%row, %k] #bounds : view f16[128,64]
          %right = window %in coordinates=[%k, %column] #bounds : view f16[64,128]
          %a = load_view %left : f16[128,64]
          %b = load_view %right : f16[64,128]
          %scaled = multiply %sums, f32(0.5) : #sums
          %next = dot %a, %b, %scaled : #sums
          yield %next
        }
        %rounded = cast %total : f16[128,128]
        %result = window %out coordinates=[%row, %column] #bounds : view f16[128,128]
        store_view %result, %rounded
      }
    })";

PassRun run_on_trace(const std::string& pass, const std::string& text, const char* chip = "sm_90a") {
  return {pass, text, {ir::Target::named(chip), "resolve_edges"}};
}

TEST(PlanDots, ChoosesWgmmaAndLoadsItsOperandsByTma) {
  PassRun run = run_on_trace("plan_dots", traced_matmul);
  EXPECT_TRUE(run.gives({"%a = async_load ...tma=", "%b = async_load ...tma=", "dot %a, %b, ...unit=wgmma"}));
}

TEST(PlanDots, SaysWhyItFallsBackToMma) {
  PassRun run = run_on_trace("plan_dots", with_replaced(traced_matmul, "ping_pong=on", "threads=64"));
  EXPECT_TRUE(run.gives({"dot ...unit=mma"}));
  EXPECT_TRUE(run.remarks("dot", "does not use wgmma and TMA, because the block is not 128, 256, 384 or 512 threads"));
}

TEST(PipelineLoads, GivesTmaLoadsToAProducerAndGroupsTheGridsRows) {
  PassRun run = run_on_trace("pipeline_loads", traced_matmul);
  EXPECT_TRUE(run.gives({"producer_warps=4 is_persistent=true", "grid ...group=", "tma_load"}));
  EXPECT_TRUE(run.removes("async_load"));
}

TEST(PipelineLoads, RunsAheadByCpAsyncOnAChipWithNoTma) {
  PassRun run = run_on_trace("pipeline_loads", traced_matmul, "sm_80");
  EXPECT_TRUE(run.gives({"copy_in", "commit queue=cp_async", "loop", "wait queue=cp_async", "dot"}));
  EXPECT_TRUE(run.has(0, "producer_warps"));
}

TEST(PingPong, TakesTheTurnRoundEachDot) {
  PassRun run = run_on_trace("ping_pong", traced_matmul);
  EXPECT_TRUE(run.gives({"ping_pong=true", "multiply ...f32(0.5)", "ping_pong_wait", "dot", "ping_pong_arrive"}));
}

TEST(PingPong, NeedsArithmeticToOverlap) {
  PassRun run = run_on_trace("ping_pong", with_replaced(traced_matmul, "%b, %scaled", "%b, %sums"));
  EXPECT_TRUE(run.changes_nothing());
  ASSERT_EQ(run.kernel().function.remarks.size(), 1);
  EXPECT_TRUE(contains(run.kernel().function.remarks[0].text, "there is no ping-pong"));
}

}  // namespace
}  // namespace tegula
