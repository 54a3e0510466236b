#include "written_ir.h"

namespace tegula {
namespace {

TEST(OrderCanonically, PutsOperationsInTheOrderOfTheirUse) {
  PassRun run("order_canonically", R"(kernel k
    scalar dtype=f32 {
      %x = scalar argument=0 : f32
      %right = cos %x : f32
      %unused = tanh %x : f32
      %left = sin %x : f32
      %sum = add %left, %right : f32
      print true numbers=[%sum]
    })");
  EXPECT_TRUE(run.gives({"%left = sin", "%right = cos", "add %left, %right"}));
  EXPECT_TRUE(run.removes("tanh"));
}

TEST(OrderCanonically, MovesNothingPastASideEffect) {
  PassRun run("order_canonically", R"(kernel k
    scalar dtype=f32 {
      %x = scalar argument=0 : f32
      %right = cos %x : f32
      print true numbers=[%x]
      %left = sin %x : f32
      %sum = add %left, %right : f32
      print true numbers=[%sum]
    })");
  EXPECT_TRUE(run.changes_nothing());
}

std::string sizes_with_requirement(const std::string& condition) {
  return cat(R"(kernel k
    tensor strides="packed unit"
    tensor strides="unit" {
      %columns = size argument=0 axis=1 : i64
      %length = size argument=1 axis=0 : i64
      %pitch = stride argument=0 axis=0 : i64
      %holds = )",
             condition, R"( : bool
      require %holds
      print true numbers=[%columns, %length, %pitch]
    })");
}

TEST(AssumeRequirements, MakesEqualSizesOneValue) {
  PassRun run("assume_requirements", sizes_with_requirement("equal %columns, %length"));
  EXPECT_TRUE(run.gives({"%size = size", "numbers=[%size, %size, "}));
  EXPECT_TRUE(run.removes("require"));
}

TEST(AssumeRequirements, MakesAKnownSizeAndItsPackedStrideConstants) {
  PassRun run("assume_requirements", sizes_with_requirement("equal %columns, 48"));
  EXPECT_TRUE(run.gives({"numbers=[48, %length, 48]"}));
}

TEST(AssumeRequirements, GivesABoundedSizeItsRange) {
  PassRun run("assume_requirements", sizes_with_requirement("less 99, %length"));
  EXPECT_TRUE(run.gives({"least_length=100", "%bounded = max %length, 100", "numbers=[%columns, %bounded, "}));
}

TEST(AssumeRequirements, LearnsNothingFromAnInequality) {
  PassRun run("assume_requirements", sizes_with_requirement("not_equal %columns, %length"));
  EXPECT_TRUE(run.keeps({"numbers=[%columns, %length, "}));
}

constexpr const char* widens_fp8 = R"(kernel k
    scalar dtype=e4m3 {
      %x = scalar argument=0 : e4m3
      %wide = cast %x : f32
    })";

TEST(CheckTypes, RefusesFp8OnAChipWithoutIt) {
  EXPECT_TRUE(refuses([] { PassRun("check_types", widens_fp8, {ir::Target::named("sm_80")}); },
                      {"ir:4", "8-bit floats need sm_89 or later, not sm_80"}));
  EXPECT_TRUE(PassRun("check_types", widens_fp8, {ir::Target::named("sm_89")}).changes_nothing());
}

TEST(CheckTypes, LetsAnyChipMoveTheBitsOfFp8) {
  std::string text = with_replaced(widens_fp8, "cast %x : f32", "bitcast %x : u8");
  EXPECT_TRUE(PassRun("check_types", text, {ir::Target::named("sm_80")}).changes_nothing());
}

constexpr const char* rounds_a_quotient = R"(kernel k
    tensor dtype=f32 strides="unit"
    tensor dtype=f16 strides="unit"
    scalar dtype=f32 {
      %in = memory argument=0 : global f32
      %out = memory argument=1 : global f16
      %total = scalar argument=2 : f32
      %at = iota : i64[32]
      %x = load %in, %at, true : f32[32]
      %power = exp %x : f32[32]
      %quotient = divide %power, %x : f32[32]
      %rounded = cast %quotient : f16[32]
      store %out, %at, true, %rounded
    })";

TEST(Approximate, UsesFastInstructionsForWhatIsRoundedTo16Bits) {
  PassRun run("approximate", rounds_a_quotient);
  EXPECT_TRUE(run.gives({"%scaled = multiply %x, f32(1.442695", "%power = fast_exp2 %scaled",
                         "%quotient = fast_divide %power, %x", "cast %quotient"}));
  EXPECT_TRUE(run.remarks_nothing());
}

TEST(Approximate, JoinsAnExponentsFactorWithItsOwnUnlessThatOverflows) {
  auto scaled_by = [](const std::string& factor) {
    return with_replaced(rounds_a_quotient, "%power = exp %x",
                         "%y = multiply %x, f32(" + factor + ") : f32[32]\n%power = exp %y");
  };
  EXPECT_TRUE(PassRun("approximate", scaled_by("2")).gives({"%y = multiply %x, f32(2.88539", "fast_exp2 %y"}));
  EXPECT_TRUE(PassRun("approximate", scaled_by("-3e38"))
                  .gives({"%y = multiply %x, f32(-3", "%z = multiply %y, f32(1.442695", "fast_exp2 %z"}));
}

TEST(Approximate, InvertsASharedDivisorOnce) {
  PassRun run("approximate", with_replaced(rounds_a_quotient, "divide %power, %x", "divide %power, %total"));
  EXPECT_TRUE(run.gives({"%total = scalar", "%inverse = fast_reciprocal %total : f32", "multiply ...%inverse"}));
}

TEST(Approximate, KeepsExactWhatIsStoredAsF32) {
  PassRun run("approximate", with_replaced(rounds_a_quotient, "%out, %at, true, %rounded", "%in, %at, true, %power"));
  EXPECT_TRUE(run.keeps({"%power = exp", "store ...%power"}));
  EXPECT_TRUE(run.remarks("%power = exp", "reaches the store at ir:13 without being rounded"));
}

TEST(Approximate, KeepsExactWhatReachesADiscontinuity) {
  PassRun run("approximate", with_replaced(rounds_a_quotient, "divide %power, %x", "floor %power"));
  EXPECT_TRUE(run.keeps({"%power = exp", "floor %power"}));
  EXPECT_TRUE(run.remarks("%power = exp", "reaches the floor"));
}

TEST(Approximate, SeesPastAGuardAgainstZeroUnlessTermsMayCancel) {
  auto guarded = [](const std::string& term, const std::string& bound) {
    return with_replaced(rounds_a_quotient, "%quotient = divide %power, %x",
                         "%sum = add %power, " + term + " : f32[32]\n%is_empty = equal %sum, " + bound +
                             " : bool[32]\n%quotient = select %is_empty, %x, %sum");
  };
  EXPECT_TRUE(PassRun("approximate", guarded("f32(2)", "f32(0)")).gives({"fast_exp2"}));
  for (auto [term, bound] : {std::pair{"f32(-2)", "f32(0)"}, {"%x", "f32(0)"}, {"f32(2)", "f32(3)"}})
    EXPECT_TRUE(PassRun("approximate", guarded(term, bound)).remarks("%power = exp", "reaches the equal")) << term;
}

constexpr const char* stores_by_rows = R"(kernel k
    tensor strides="unit" {
      %out = memory argument=0 : global f32
      grid extents=[8, 8] order=[0, 1] (%i: i64, %j: i64) {
        %row = multiply %i, 8 : i64
        %at = add %row, %j : i64
        store %out, %at, true, f32(1)
      }
    })";

TEST(OrderGrid, MakesTheAxisWithTheSmallestStepFastest) {
  EXPECT_TRUE(PassRun("order_grid", stores_by_rows).gives({"grid ...order=[1, 0]"}));
}

TEST(OrderGrid, KeepsAnOrderThatFollowsTheStore) {
  std::string by_columns = with_replaced(stores_by_rows, "(%i: i64, %j: i64)", "(%j: i64, %i: i64)");
  EXPECT_TRUE(PassRun("order_grid", by_columns).changes_nothing());
}

constexpr const char* masks_before_a_dot = R"(kernel k
    tensor dtype=f16 strides="unit"
    scalar dtype=i32 {
      #tile = f16[16,16]
      %in = memory argument=0 : global f16
      %number = scalar argument=1 : i32
      %length = cast %number : i64
      %iota = iota : i64[256]
      %at = reshape %iota : i64[16,16]
      loop 0, 4096 step=256 (%k: i64) {
        %index = add %at, %k : i64[16,16]
        %inside = less %index, %length : bool[16,16]
        %x = load %in, %index, true : #tile
        %masked = select %inside, %x, f16(0) : #tile
        %sums = dot %masked, %x, f32(0) : f32[16,16]
        print true numbers=[%sums]
      }
    })";

TEST(ElideMasks, BranchesRoundTheMaskForInnerTiles) {
  PassRun run("elide_masks", masks_before_a_dot);
  EXPECT_TRUE(run.gives({"%x = load", "%masked = branch %is_inner", "yield %x", "} else {",
                         "%edge = select %inside, %x, f16(0)", "yield %edge", "dot %masked, %x"}));
  EXPECT_TRUE(run.remarks_nothing());
}

TEST(ElideMasks, LeavesALoopWithNoDot) {
  std::string text = with_replaced(masks_before_a_dot, "dot %masked, %x, f32(0)", "cast %masked");
  EXPECT_TRUE(PassRun("elide_masks", text).changes_nothing());
}

TEST(ElideMasks, KeepsAMaskThatIsTheSameOnEveryIteration) {
  PassRun run("elide_masks", with_replaced(masks_before_a_dot, "less %index", "less %at"));
  EXPECT_TRUE(run.has(0, "branch"));
  EXPECT_TRUE(run.remarks("select", "this mask is applied on every iteration"));
}

constexpr const char* loop_with_a_counter = R"(kernel k
    tensor strides="unit"
    tensor strides="unit" {
      #bounds = lows=[0] highs=[1024] strides=[1] axes=[0]
      %in = memory argument=0 : global f32
      %out = memory argument=1 : global f32
      %end = loop 0, 8 initial=[5] : i64 (%i: i64, %counter: i64) {
        %from = window %in coordinates=[%counter] #bounds : view f32[32]
        %x = load_view %from : f32[32]
        %y = load_view %from : f32[32]
        %sum = add %x, %y : f32[32]
        %to = window %out coordinates=[%i] #bounds : view f32[32]
        store_view %to, %sum
        %next = add %counter, 3 : i64
        yield %next
      }
    })";

TEST(SimplifyLoops, WorksOutACounterFromTheIndexAndMergesEqualLoads) {
  PassRun run("simplify_loops", loop_with_a_counter);
  EXPECT_TRUE(run.gives({"%steps = multiply %iteration, 3", "%sum = add 5, %steps", "%counter = convert %sum",
                         "coordinates=[%counter]"}));
  EXPECT_TRUE(run.has(1, "load_view"));
}

TEST(SimplifyLoops, LeavesAGrowingStepAndLoadsOfAWrittenTensor) {
  std::string text = with_replaced(loop_with_a_counter, "add %counter, 3", "add %counter, %i");
  EXPECT_TRUE(PassRun("simplify_loops", with_replaced(text, "window %in", "window %out")).changes_nothing());
}

constexpr const char* gathered_rows = R"(kernel k
    tensor dtype=i64 strides="unit"
    tensor strides="unit" {
      %table = memory argument=0 : global i64
      %data = memory argument=1 : global f32
      grid stages=2 {
        %numbers = iota : i64[4]
        %rows = load %table, %numbers, true : i64[4]
        %column = reshape %rows : i64[4,1]
        %at = broadcast %column : i64[4,8]
        %x = load %data, %at, true : f32[4,8]
        store %data, %at, true, %x
      }
    })";

TEST(LookUpIndices, MakesAFewIndicesRecomputable) {
  EXPECT_TRUE(PassRun("look_up_indices", gathered_rows).gives({"lookup ...: i64[4]"}));
  EXPECT_TRUE(PassRun("look_up_indices", with_replaced(gathered_rows, "4,8", "4,2")).changes_nothing());
}

}  // namespace
}  // namespace tegula
