#include "cuda/emitter.h"
#include "written_ir.h"

namespace tegula {
namespace {

constexpr const char* four_elements_each = R"(kernel k
    tensor strides="unit"
    warps=1 {
      #row = f32[128] <registers 4:1@0 lanes 32:4@0>
      %data = memory argument=0 : global f32
      %at = iota : i64[128]
      %x = load %data, %at, true : #row
      %y = negate %x : #row
      store %data, %at, true, %y
    })";

TEST(Lower, MovesNeighboursAsOneVectorAndComputesOnEach) {
  PassRun run("lower", four_elements_each);
  EXPECT_TRUE(run.gives({"%thread = thread_index", "%vector = read %data, %at, true ...: f32[4]",
                         "%last = extract %vector first=3", "%y = negate %last", "%all = pack parts=[..., %y]",
                         "write %data, %at, true, %all"}));
  EXPECT_TRUE(run.has(4, "negate"));
  EXPECT_TRUE(run.remarks_nothing());
}

TEST(Lower, SaysWhyAnAccessIsNarrow) {
  PassRun run("lower", with_replaced(four_elements_each, "tensor", "tensor alignment=8"));
  EXPECT_TRUE(run.has(2, "write"));
  EXPECT_TRUE(run.remarks("store", "this store moves 8 bytes at a time, not 16"));
}

TEST(Lower, ReducesInRegistersAndThenByShuffles) {
  PassRun run("lower", with_replaced(four_elements_each, "store %data, %at, true, %y", R"(
      %sum = reduce_in_warp %y, true axis=0 combiner=add : f32[1] <lanes 32:0>
      print true numbers=[%sum])"));
  EXPECT_TRUE(run.gives({"%own = add", "%other = shuffle %own, ...is_xor=true", "add %own, %other"}));
  EXPECT_TRUE(run.has(5, "shuffle"));
}

TEST(Lower, HidesEachWordOfAnOpaqueTileFromPtxas) {
  PassRun run("lower", with_replaced(four_elements_each, "negate %x", "opaque %x tag=1"));
  EXPECT_TRUE(run.has(4, "opaque ...tag=1 : f32"));
  EXPECT_EQ(count_of(cuda::emit(run.kernel().function), "gridDim.z"), 4);
}

/// The indices that the first blocks of a grid of 5 by 3 take, as "row,column".
std::string first_indices(int group, int blocks) {
  PassRun run("lower", cat(R"(kernel k
    warps=1 {
      grid extents=[5, 3] order=[1, 0] group=)",
                           group, R"( (%row: i64, %column: i64) {
        print true numbers=[%row, %column]
      }
    })"));
  const ir::Function& function = run.kernel().function;
  ir::Values printed = find_all(function.body, ir::Code::print).at(0)->as<ir::Print>().numbers;
  std::vector<std::string> indices;
  for (int block = 0; block < blocks; ++block) {
    std::function<ir::Number(ir::Value)> value_of = [&](ir::Value value) {
      const ir::Op& op = *function[value].definition;
      if (op.operands.empty()) return function.constant(value).value_or(ir::Number{block});
      return evaluate(op.code, i64, i64, value_of(op.operands.front()), value_of(op.operands.back()));
    };
    indices.push_back(cat(value_of(printed[0]).bits, ',', value_of(printed[1]).bits));
  }
  return joined(indices, " ");
}

TEST(Lower, NumbersBlocksDownAGroupOfRowsBeforeGoingAcross) {
  EXPECT_EQ(first_indices(1, 7), "0,0 0,1 0,2 1,0 1,1 1,2 2,0");
  EXPECT_EQ(first_indices(2, 15), "0,0 1,0 0,1 1,1 0,2 1,2 2,0 3,0 2,1 3,1 2,2 3,2 4,0 4,1 4,2");
}

constexpr const char* writes_at_a_product = R"(kernel k
    tensor strides="any"
    warps=1 {
      %data = memory argument=0 : global f32
      %stride = stride argument=0 axis=0 : i64
      %thread = thread_index : i64
      %row = bit_xor %thread, 5 : i64
      %at = multiply %row, %stride : i64
      write %data, %at, true, f32(1)
    })";

TEST(NarrowIntegers, CutsTheOffsetsIntoSmallTensorsTo32Bits) {
  PassRun run("narrow_integers", writes_at_a_product);
  EXPECT_TRUE(run.gives({"%at = multiply ...: i32", "write %data, %at"}));
  EXPECT_TRUE(run.removes("i64"));
}

TEST(NarrowIntegers, NarrowsOnlyWhatFitsInAWideKernel) {
  PassRun run("narrow_integers", with_replaced(writes_at_a_product, "kernel k", "kernel k wide"));
  EXPECT_TRUE(run.gives({"bit_xor %thread, i32(5) : i32", "%at = multiply ...: i64", "write %data, %at"}));
}

TEST(NarrowIntegers, KeepsAllTheBitsOfALargeValueThatIsNoOffset) {
  PassRun run("narrow_integers",
              with_replaced(writes_at_a_product, "write %data, %at, true, f32(1)", "print true numbers=[%at]"));
  EXPECT_TRUE(run.keeps({"%at = multiply ...: i64", "numbers=[%at]"}));
}

constexpr const char* two_vectors_at_once = R"(kernel k
    tensor strides="unit"
    tensor strides="unit"
    schedule resident_blocks=4
    warps=1 {
      %in = memory argument=0 : global f32
      %out = memory argument=1 : global f32
      barrier
      %first = read %in, 0, true : f32[4]
      %second = read %in, 4, true : f32[4]
      write %out, 0, true, %first
      write %out, 4, true, %second
    })";

TEST(SinkToStores, FinishesOneVectorBeforeTheNextBegins) {
  PassRun run("sink_to_stores", two_vectors_at_once);
  EXPECT_TRUE(run.gives({"barrier", "%first = read", "write ...%first", "%second = read", "write ...%second"}));
}

TEST(SinkToStores, SinksNoReadOfATensorThatIsWritten) {
  EXPECT_TRUE(PassRun("sink_to_stores", with_replaced(two_vectors_at_once, "read %in", "read %out")).changes_nothing());
}

TEST(SinkToStores, NeedsARegisterCapAndABarrier) {
  for (const char* line : {"schedule resident_blocks=4", "barrier"})
    EXPECT_TRUE(PassRun("sink_to_stores", with_replaced(two_vectors_at_once, line, "")).changes_nothing());
}

constexpr const char* warns_of_a_sign = R"(kernel k
    scalar dtype=f32
    warps=1 {
      %x = scalar argument=0 : f32
      %is_negative = less %x, f32(0) : bool
      warn_if %is_negative
    })";

TEST(DropWarnings, RemovesAWarningAndWhatOnlyItUses) {
  PassRun run("drop_warnings", warns_of_a_sign);
  EXPECT_TRUE(run.removes("warn_if"));
  EXPECT_TRUE(run.removes("less"));
}

TEST(DropWarnings, KeepsACheckOfTheSameCondition) {
  PassRun run("drop_warnings", with_replaced(warns_of_a_sign, "warn_if", "expect %is_negative\nwarn_if"));
  EXPECT_TRUE(run.removes("warn_if"));
  EXPECT_TRUE(run.keeps({"%is_negative = less", "expect %is_negative"}));
}

std::string launch_bounds_for(int vectors, const std::string& schedule = "") {
  std::string reads;
  for (int i = 0; i < vectors; ++i) reads += cat("%x", i, " = read %data, ", 4 * i, ", true : f32[4]\n");
  PassRun run("free_registers", cat("kernel k\ntensor strides=\"unit\"\n", schedule,
                                    "\nwarps=4 {\n%data = memory argument=0 : global f32\n", reads, '}'));
  std::string source = cuda::emit(run.kernel().function);
  source.erase(0, source.find("__launch_bounds__"));
  return source.substr(0, source.find(')') + 1);
}

TEST(FreeRegisters, AsksForOneResidentBlockWhereAThreadLoadsMuch) {
  EXPECT_EQ(launch_bounds_for(5), "__launch_bounds__(128)");
  EXPECT_EQ(launch_bounds_for(6), "__launch_bounds__(128, 1)");
}

TEST(FreeRegisters, GivesWayToARegisterCap) {
  EXPECT_EQ(launch_bounds_for(6, "schedule resident_blocks=5"), "__launch_bounds__(128, 5)");
}

TEST(FreeRegisters, AlwaysDoesWithProducerWarps) {
  EXPECT_TRUE(
      PassRun("free_registers", "kernel k\nschedule producer_warps=4\nwarps=4 {}").gives({"frees_registers=true"}));
  EXPECT_EQ(launch_bounds_for(0, "schedule producer_warps=4"), "__launch_bounds__(256, 1)");
}

constexpr const char* copies_an_element = R"(kernel k
    tensor strides="unit"
    tensor strides="unit"
    warps=1 {
      %from = memory argument=0 : global f32
      %to = memory argument=1 : global f32
      %lane = thread_index : i32
      %x = read %from, %lane, true : f32
      write %to, %lane, true, %x
    })";

TEST(LaunchEarly, WaitsJustBeforeTheFirstAccessAndGivesUpReadOnlyLoads) {
  PassRun run("launch_early", copies_an_element);
  EXPECT_TRUE(run.gives({"launches_early=true", "thread_index", "await_last_kernel", "read"}));
  EXPECT_EQ(count_of(cuda::emit(run.kernel().function), "ld.global.nc"), 0);
}

TEST(LaunchEarly, LeavesAKernelWhoseLoadCouldMovePastAStore) {
  PassRun run("launch_early", with_replaced(copies_an_element, "%x = read", "write %to, 40, true, f32(1)\n%x = read"));
  EXPECT_TRUE(run.changes_nothing());
  EXPECT_TRUE(run.remarks("%x = read", "could then not be moved above a store"));
  EXPECT_EQ(count_of(cuda::emit(run.kernel().function), "ld.global.nc"), 1);
}

TEST(LaunchEarly, LeavesAKernelWhoseThreadsLoadMuch) {
  Kernel copy([](Tensor x, Tensor y, int64_t length) {
    auto [i] = grid(x.tiles({length}), {.threads = 32});
    store(y.tile({length}, {i}), load(x.tile({length}, {i})));
  });
  auto cuda_for = [&](int64_t length) { return copy.explain(meta({1 << 20}), meta({1 << 20}), length).cuda(); };
  EXPECT_EQ(count_of(cuda_for(1024), "griddepcontrol"), 2);
  EXPECT_EQ(count_of(cuda_for(4096), "griddepcontrol"), 0);
}

TEST(LaunchEarly, NeedsSm90) {
  EXPECT_TRUE(PassRun("launch_early", copies_an_element, {ir::Target::named("sm_80")}).changes_nothing());
}

}  // namespace
}  // namespace tegula
