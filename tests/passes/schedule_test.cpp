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

// The rest start from a trace, since a dot's windows and layouts are too long to write out.

/// A loop along K, in which `step` takes `%sums` to `%next`. `%a` and `%b` are that iteration's operands.
std::string product_loop(const std::string& step, int rows = 128, int columns = 128) {
  return cat(R"(kernel k
    tensor dtype=f16 strides="packed unit"
    tensor dtype=f16 strides="packed unit" {
      #bounds = lows=[0, 0] highs=[1024, 1024] strides=[1024, 1] axes=[0, 1]
      #m = )",
             rows, "\n#n = ", columns, R"(
      #sums = f32[#m,#n]
      %in = memory argument=0 : global f16
      %out = memory argument=1 : global f16
      grid extents=[4, 4] order=[0, 1] ping_pong=on (%i: i64, %j: i64) {
        %row = multiply %i, #m : i64
        %column = multiply %j, #n : i64
        %zeros = broadcast f32(0) : #sums
        %total = loop 0, 1024 initial=[%zeros] step=64 : #sums (%k: i64, %sums: #sums) {
          %left = window %in coordinates=[%row, %k] #bounds : view f16[#m,64]
          %right = window %in coordinates=[%k, %column] #bounds : view f16[64,#n]
          %a = load_view %left : f16[#m,64]
          %b = load_view %right : f16[64,#n]
          )",
             step, R"(
          yield %next
        }
        %rounded = cast %total : f16[#m,#n]
        %result = window %out coordinates=[%row, %column] #bounds : view f16[#m,#n]
        store_view %result, %rounded
      }
    })");
}

constexpr const char* plain_step = "%next = dot %a, %b, %sums : #sums";
constexpr const char* fading_step = R"(%faded = multiply %sums, f32(0.5) : #sums
                                       %next = dot %a, %b, %faded : #sums)";
constexpr const char* scaling_step = R"(%product = dot %a, %b, f32(0) : #sums
                                        %scaled = multiply %product, f32(0.5) : #sums
                                        %next = add %sums, %scaled : #sums)";
constexpr const char* step_with_computed_b = R"(%negated = negate %b : f16[64,#n]
                                                %next = dot %a, %negated, %sums : #sums)";

PassRun run_on_trace(const std::string& pass, const std::string& text, const char* chip = "sm_90a") {
  return {pass, text, {ir::Target::named(chip), "resolve_edges"}};
}

TEST(SimplifyDots, MakesASumTheProductsAccumulator) {
  std::string text = product_loop("%product = dot %a, %b, f32(0) : #sums\n%next = add %sums, %product : #sums");
  EXPECT_TRUE(
      run_on_trace("simplify_dots", text).gives({"loop ...%sums: ", "%next = dot %a, %b, %sums", "yield %next"}));
  EXPECT_TRUE(run_on_trace("simplify_dots", product_loop(scaling_step)).changes_nothing());
}

TEST(PlanDots, ChoosesWgmmaAndProducerWarps) {
  EXPECT_TRUE(run_on_trace("plan_dots", product_loop(plain_step)).gives({"producer_warps=4", "dot ...unit=wgmma"}));
}

TEST(PlanDots, TransposesADotOfFewRowsOrWithAComputedSecondOperand) {
  for (const std::string& text : {product_loop(plain_step, 16), product_loop(step_with_computed_b)})
    EXPECT_TRUE(run_on_trace("plan_dots", text).gives({"dot ...unit=wgmma...transposes_result=true"}));
}

TEST(PlanDots, SaysWhyItFallsBackToMma) {
  PassRun run = run_on_trace("plan_dots", with_replaced(product_loop(plain_step), "ping_pong=on", "threads=64"));
  EXPECT_TRUE(run.gives({"dot ...unit=mma"}));
  EXPECT_TRUE(run.remarks("dot", "does not use wgmma, because the block is not 128, 256, 384 or 512 threads"));
}

TEST(PlanDots, GivesALaterChipProducerWarpsAndMma) {
  EXPECT_TRUE(run_on_trace("plan_dots", product_loop(plain_step), "sm_120").gives({"producer_warps=4", "unit=mma"}));
}

TEST(PromoteLoads, LoadsOperandsByTma) {
  PassRun run = run_on_trace("promote_loads", product_loop(plain_step));
  EXPECT_TRUE(run.gives({"%a = async_load ...tma=", "%b = async_load ...tma=", "dot %a, %b"}));
}

TEST(PromoteLoads, ReadsATileThatIsComputedOnFromSharedMemory) {
  PassRun run = run_on_trace("promote_loads", product_loop(step_with_computed_b));
  EXPECT_TRUE(run.gives({"%tile = async_load ...tma=", "%b = load %tile", "negate %b"}));
}

TEST(PromoteLoads, SaysWhyALoadOfAWrittenTensorStays) {
  PassRun run = run_on_trace("promote_loads",
                             with_replaced(product_loop(plain_step), "%right = window %in", "%right = window %out"));
  EXPECT_TRUE(run.has(1, "async_load"));
  EXPECT_TRUE(run.remarks("%b = load_view", "not pipelined, because the kernel also writes its tensor"));
}

TEST(ShareOperands, StoresAComputedSecondOperand) {
  PassRun run = run_on_trace("share_operands", product_loop(step_with_computed_b), "sm_80");
  EXPECT_TRUE(run.gives({"%negated = negate", "%b = to_shared %negated", "dot %a, %b"}));
}

TEST(StageStores, StoresAWindowByTma) {
  PassRun run = run_on_trace("stage_stores", product_loop(plain_step));
  EXPECT_TRUE(run.gives({"shared_buffer sharing=staging", "copy_out", "wait queue=tma_stores"}));
  EXPECT_TRUE(run.remarks_nothing());
}

TEST(StageStores, NarrowsItsPanelsToLeaveRoomForTheStages) {
  std::string text = product_loop(plain_step, 128, 256);
  EXPECT_TRUE(run_on_trace("stage_stores", text).gives({"shared_tile ...: shared f16[16,64]"}));
  PassOptions options{ir::Target::named("sm_90a"), "resolve_edges"};
  options.target.shared_bytes = int64_t{160} * 1024;
  EXPECT_TRUE(PassRun("stage_stores", text, options).gives({"shared_tile ...: shared f16[16,16]"}));
}

TEST(StageStores, StoresInVectorsWhereALaterAccessCouldSeeTheStore) {
  PassRun run = run_on_trace("stage_stores",
                             with_replaced(product_loop(plain_step), "%right = window %in", "%right = window %out"));
  EXPECT_TRUE(run.gives({"%vectors = convert_in_warp", "store ...%vectors"}));
  EXPECT_TRUE(run.remarks("store_view", "does not use TMA, because it is in a loop, or the kernel touches its tensor"));
}

constexpr const char* step_with_two_dots = R"(%first = dot %a, %b, f32(0) : #sums
                                              %power = exp %first : #sums
                                              %second = dot %a, %b, %sums : #sums
                                              %next = max %power, %second : #sums)";

TEST(GroupDots, MovesAnIndependentDotUpToTheFirst) {
  EXPECT_TRUE(run_on_trace("group_dots", product_loop(step_with_two_dots)).gives({"= dot", "= dot", "exp"}));
}

TEST(GroupDots, SaysWhenTheRegistersDoNotHoldBoth) {
  PassRun run = run_on_trace("group_dots", product_loop(step_with_two_dots, 128, 256));
  EXPECT_TRUE(run.changes_nothing());
  EXPECT_TRUE(run.remarks("%second = dot", "the registers do not hold both"));
}

TEST(CutDots, HalvesAProductThatDoesNotFitBesideTheSum) {
  PassRun run = run_on_trace("cut_dots", product_loop(scaling_step, 128, 256));
  EXPECT_TRUE(run.gives({"dot ...: f32[128,128]", "multiply", "add", "dot ...first_column=128", "multiply", "add"}));
  EXPECT_TRUE(run_on_trace("cut_dots", product_loop(scaling_step)).changes_nothing());
}

TEST(BuildRings, PutsTilesThatOneDotNeedsInOneRing) {
  PassRun run = run_on_trace("build_rings", product_loop(plain_step));
  EXPECT_TRUE(run.gives(
      {"%ring = ring ...stages=6", "produce %ring", "copy_in", "copy_in", "take %ring", "= dot", "release %ring"}));
  EXPECT_TRUE(run.has(1, "= ring"));
  EXPECT_TRUE(run.removes("async_load"));
}

/// A loop whose only effect is to add each step's product to the output.
std::string adding_loop(int columns = 128) {
  std::string text = product_loop(R"(%product = dot %a, %b, f32(0) : #sums
                                     %part = cast %product : f16[#m,#n]
                                     %place = window %out coordinates=[%k, %column] #bounds : view f16[#m,#n]
                                     %old = atomic_view %place, %part kind=add : f16[#m,#n]
                                     %next = add %sums, %sums : #sums)",
                                  128, columns);
  return with_replaced(text, "store_view %result, %rounded", "");
}

TEST(BuildRings, GivesALoopsBulkReduceARingOfItsOwn) {
  PassRun run = run_on_trace("build_rings", adding_loop());
  EXPECT_TRUE(run.gives({"%ring = ring ...is_sent=true", "= dot", "produce %ring", "store", "send"}));
  EXPECT_TRUE(run.removes("copy_out"));
}

TEST(BuildRings, GivesTheStagingOfASentTileToTheStages) {
  EXPECT_TRUE(run_on_trace("build_rings", adding_loop(256)).gives({"= ring ...stages=3", "= ring ...is_sent=true"}));
}

TEST(BuildRings, KeepsABulkReduceWithTheConsumersIfTheStagesNeedTheRoom) {
  PassRun run = run_on_trace("build_rings", with_replaced(adding_loop(256), "ping_pong=on", "stages=4"));
  EXPECT_TRUE(run.has(1, "copy_out"));
  EXPECT_TRUE(run.remarks("atomic_view", "no producer warp starts this bulk reduce, because the loads' stages need"));
}

TEST(SpecialiseWarps, GivesEachSendToASpareProducer) {
  EXPECT_TRUE(run_on_trace("specialise_warps", adding_loop())
                  .gives({"first_warp=8", "copy_in", "first_warp=9", "send", "take", "= dot", "produce"}));
}

TEST(SinkLoads, RepeatsAReadInEachArmThatUsesIt) {
  PassRun run = run_on_trace("sink_loads", product_loop(R"(%is_first = less %k, 64 : bool
                                                           %chosen = branch %is_first : f16[#m,64] {
                                                             %negated = negate %a : f16[#m,64]
                                                             yield %negated
                                                           } else {
                                                             %squared = multiply %a, %a : f16[#m,64]
                                                             yield %squared
                                                           }
                                                           %next = dot %chosen, %b, %sums : #sums)"));
  EXPECT_TRUE(run.gives({"%tile = async_load", "branch", "= load %tile", "else", "warp_barrier", "= load %tile"}));
  EXPECT_TRUE(run.has(2, "= load "));
}

TEST(AwaitDots, LeavesALoneDotRunningIntoTheNextIteration) {
  PassRun run = run_on_trace("await_dots", product_loop(plain_step));
  EXPECT_TRUE(run.gives({"= dot", "wait queue=wgmma pending=1", "release", "yield", "wait queue=wgmma", "release"}));
}

TEST(AwaitDots, WaitsOnceForARunAndThenReleasesItsStage) {
  PassRun run = run_on_trace("await_dots", product_loop(step_with_two_dots));
  EXPECT_TRUE(run.gives({"= dot", "= dot", "wait queue=wgmma", "release", "register_fence", "exp"}));
  EXPECT_TRUE(run.has(1, "wait queue=wgmma"));
}

TEST(PrefetchInLoops, RunsAheadByCpAsyncOnAChipWithNoTma) {
  PassRun run = run_on_trace("prefetch_in_loops", product_loop(plain_step), "sm_80");
  EXPECT_TRUE(run.gives({"copy_in", "commit", "loop", "wait ...pending=", "barrier", "copy_in", "commit", "= dot"}));
  EXPECT_TRUE(run.removes("= ring"));
}

TEST(SpecialiseWarps, GivesTheCopiesToAProducerAndGroupsTheGridsRows) {
  PassRun run = run_on_trace("specialise_warps", product_loop(plain_step));
  EXPECT_TRUE(run.gives({"is_persistent=true", "first_warp=8", "grid ...group=", "produce", "else", "take", "= dot"}));
  EXPECT_TRUE(run.has(1, "produce %ring"));
}

TEST(PingPong, TakesTheTurnRoundEachDot) {
  PassRun run = run_on_trace("ping_pong", product_loop(fading_step));
  EXPECT_TRUE(run.gives({"ping_pong=true", "multiply ...f32(0.5)", "ping_pong_wait", "dot", "ping_pong_arrive"}));
}

TEST(PingPong, NeedsArithmeticToOverlap) {
  PassRun run = run_on_trace("ping_pong", product_loop(plain_step));
  EXPECT_TRUE(run.changes_nothing());
  EXPECT_TRUE(run.remarks("grid", "there is no ping-pong"));
}

TEST(LowerRings, GivesEachStageTwoMbarriers) {
  PassRun run = run_on_trace("lower_rings", product_loop(plain_step));
  EXPECT_TRUE(run.gives({"mbarrier_wait", "mbarrier_arrive ...bytes=32768", "copy_in ...mbarriers=", "mbarrier_wait",
                         "= dot", "mbarrier_arrive"}));
  EXPECT_TRUE(run.has(6, "mbarrier_init ...arrivals=1"));
  EXPECT_TRUE(run.has(6, "mbarrier_init ...arrivals=8"));
}

constexpr const char* thin_loop = R"(kernel k
    tensor strides="unit"
    tensor strides="unit" {
      #row = f32[32]
      %in = memory argument=0 : global f32
      %out = memory argument=1 : global f32
      %lanes = iota : i64[32]
      %zeros = broadcast f32(0) : #row
      %last = loop 0, 3300 initial=[%zeros] step=32 : #row (%t: i64, %state: #row) {
        %at = add %lanes, %t : i64[32]
        %x = load %in, %at, true : #row
        %next = max %state, %x : #row
        store %out, %at, true, %next
        yield %next
      }
    })";

TEST(BatchLoads, UnrollsAThinLoopWithItsLoadsFirst) {
  PassOptions options;
  options.target.thresholds.most_batched_iterations = 2;
  PassRun run("batch_loads", thin_loop, options);
  EXPECT_TRUE(run.gives({"loop 0, 3264 ...step=64", "= load", "= load", "store", "store", "loop 3264, 3300"}));
}

TEST(BatchLoads, DropsAMovingEdgeFromABatchThatItDoesNotCut) {
  PassOptions options;
  options.target.thresholds.most_batched_iterations = 2;
  std::string masked = with_replaced(thin_loop, "%x = load %in, %at, true",
                                     "%inside = less %at, 3000 : bool[32]\n%x = load %in, %at, %inside");
  PassRun run("batch_loads", masked, options);
  EXPECT_TRUE(run.gives({"loop 0, 3264 ...step=64", "branch", "broadcast true", "= load", "= load", "store", "store",
                         "loop ...step=32", "= less ...3000", "= load"}));
}

TEST(BatchLoads, RemarksOnAMaskThatItCannotTest) {
  std::string masked = with_replaced(thin_loop, "%x = load %in, %at, true", R"(%odd = bit_and %at, 1 : i64[32]
                                                                              %is_odd = equal %odd, 1 : bool[32]
                                                                              %x = load %in, %at, %is_odd)");
  EXPECT_TRUE(PassRun("batch_loads", masked).remarks("%is_odd = equal", "each load of a batch keeps this mask"));
}

TEST(BatchLoads, LeavesALoadOfWhatTheLoopWrites) {
  EXPECT_TRUE(PassRun("batch_loads", with_replaced(thin_loop, "load %in", "load %out")).changes_nothing());
}

}  // namespace
}  // namespace tegula
