#include "ir/verifier.h"

#include "ir/parser.h"
#include "testing.h"

namespace tegula::ir {
namespace {

/// A valid line, and a change to it that breaks one rule.
struct Breakage {
  std::string line, part, replacement, message;
};

std::string complaint_about(const std::string& text, Dialect dialect) {
  try {
    verify(parse(text), dialect, "some_pass");
  } catch (const std::logic_error& error) {
    return error.what();
  }
  return "";
}

void expect_refusals(Dialect dialect, const std::string& start, const std::vector<Breakage>& breakages) {
  for (auto [line, part, replacement, message] : breakages) {
    EXPECT_EQ(complaint_about(cat(start, '\n', line, "\n}"), dialect), "");
    line.replace(line.find(part), part.size(), replacement);
    EXPECT_TRUE(contains(complaint_about(cat(start, '\n', line, "\n}"), dialect), ": " + message)) << line;
  }
}

TEST(Verifier, NamesThePassTheOperationAndItsLineAndPrintsTheFunction) {
  std::string complaint = complaint_about("kernel k {\n\n%x = exp 1 : i64\n}", Dialect::traced);
  EXPECT_TRUE(contains(complaint, "after some_pass, at the exp from ir:3: it does not take this element type"));
  EXPECT_TRUE(contains(complaint, "%0 = exp 1 : i64  // ir:3"));
}

TEST(Verifier, RefusesAnOperationAtTheWrongLevel) {
  struct Levels {
    const char* line;
    Dialect first, last;
  };
  using enum Dialect;
  for (auto [line, first, last] : {Levels{"require true", traced, traced},
                                   {"%x = iota : i64[4]", traced, distributed},
                                   {"store %data, 0, true, f32(1)", masked, distributed},
                                   {"%x = fast_reciprocal f32(1) : f32", masked, threads},
                                   {"commit queue=wgmma", distributed, threads},
                                   {"write %data, 0, true, f32(1)", threads, threads}}) {
    std::string text = cat("kernel k\ntensor\nwarps=1 {\n%data = memory argument=0 : global f32\n", line, "\n}");
    for (Dialect dialect : {traced, masked, distributed, threads}) {
      std::string complaint = complaint_about(text, dialect);
      if (first <= dialect && dialect <= last) {
        EXPECT_EQ(complaint, "");
      } else {
        EXPECT_TRUE(contains(complaint, cat("the ", dialect, " dialect does not have it"))) << line;
      }
    }
  }
}

TEST(Verifier, RefusesBrokenTilesAndControl) {
  const char* start = R"(kernel k
    tensor strides="unit" {
      %data = memory argument=0 : global f32
      %at = iota : i64[8]
      %x = load %data, %at, true : f32[8]
      %a = broadcast f16(1) : f16[16,32]
      %b = broadcast f16(1) : f16[32,8]
      %bytes = broadcast i8(1) : i8[32,8])";
  const char* dot = "%y = dot %a, %b, f32(0) : f32[16,8]";
  const char* loop = "%y = loop 0, 4 initial=[%x] step=2 : f32[8] (%i: i64, %sum: f32[8]) { yield %sum }";
  const char* branch = "%y = branch true : f32[8] {\n%inner = exp %x : f32[8]\nyield %inner } else { yield %x }";
  expect_refusals(
      Dialect::masked, start,
      {{"%y = memory argument=0 : global f32", "argument=0", "argument=1", "there is no such argument"},
       {"%y = size argument=0 axis=0 : i64", "axis=0", "axis=1", "there is no such axis"},
       {"%y = add %x, f32(1) : f32[8]", "f32(1)", "f64(1)", "the operands' element types differ"},
       {"%y = add %x, %x : f32[8]", "[8]", "[4]", "shapes differ"},
       {"%y = add %x, %x : f32[8]", "add", "bit_or", "it does not take this element type"},
       {"%y = less %x, %x : bool[8]", "bool", "f32", "the result has the wrong element type"},
       {"%y = bitcast %x : i32[8]", "i32", "i64", "a bitcast changes the size"},
       {"%y = select true, %x, %x : f32[8]", "true", "1", "the condition must be bool"},
       {"%y = reshape %x : f32[2,4]", "2,4", "3,4", "a reshape changes the size"},
       {"%y = permute %a axes=[1, 0] : f16[32,16]", "[1, 0]", "[1, 1]", "it must name each axis once"},
       {"%y = slice %a axis=0 : f16[4,32]", "axis=0", "axis=1", "a slice changes another axis"},
       {"%y = reduce %x, true axis=0 combiner=add : f32[1]", "add", "divide", "it needs a mask and a combiner"},
       {"store %data, %at, true, %x", "%data", "%x", "an access names no memory"},
       {"store %data, %at, true, %x", "%at", "%x", "offsets or mask have the wrong type"},
       {"store %data, %at, true, %x", "%x", "%at", "the data and the memory differ in element size"},
       {"atomic %data, %at, true, %x kind=add", "add", "compare_exchange", "only a compare_exchange expects a value"},
       {dot, "%b", "%x", "a dot is of matrices"},
       {dot, "%b", "%a", "the shapes must be (M,K), (K,N) and (M,N)"},
       {dot, "%b", "%bytes", "element types differ"},
       {dot, "f32(0)", "f16(0)", "element types differ"},
       {loop, "step=2", "step=0", "the step must be positive"},
       {loop, "initial=[%x]", "", "a loop's variables do not line up"},
       {loop, "yield %sum", "yield %at", "types differ"},
       {branch, "yield %x", "", "a region yields the wrong number of values"},
       {branch, "yield %x", "yield %inner", "a value is used outside its scope"},
       {branch, "true", "1", "a bool scalar is needed"},
       {"barrier", "barrier", "barrier {}", "it has the wrong number of regions"},
       {"grid extents=[4] order=[0] (%i: i64) {}", "(%i: i64)", "", "its region takes an index for each extent"}});
}

TEST(Verifier, RefusesBrokenLayouts) {
  const char* start = R"(kernel k
    warps=2 {
      %ones = broadcast f16(1) : f16[8,8]
      %x = convert %ones : f16[8,8] <lanes (8,4):(1@1,1@0) warps 2:4@0>
      %buffer = shared_buffer : shared f16[4096])";
  const char* negation = "%y = negate %x : f16[8,8] <lanes (8,4):(1@1,1@0) warps 2:4@0>";
  const char* dot =
      "%y = dot %x, %x, f32(0) unit=mma warps_down=2 warps_across=1 : f32[8,8] "
      "<lanes (8,4):(1@1,1@0) warps 2:4@0>";
  const char* tile = "%y = shared_tile %buffer, 0 inner=1 row_bytes=128 : shared f16[64,64]";
  expect_refusals(
      Dialect::distributed, start,
      {{negation, "<lanes (8,4):(1@1,1@0) warps 2:4@0>", "", "layouts differ"},
       {negation, "(8,4):(1@1,1@0)", "(4,8):(1@0,1@1)", "layouts differ"},
       {dot, "<lanes (8,4):(1@1,1@0) warps 2:4@0>", "", "a tile lacks a layout of its shape"},
       {dot, "warps 2:4@0", "registers 2:4@0", "a tile is not on the warps of its region"},
       {dot, "2:4@0", "2:4@0 blocks 2:0", "a tile is not on the blocks of the cluster"},
       {dot, "unit=mma", "", "a dot needs a unit, and a share for each warp"},
       {dot, "warps_down=2", "warps_down=4", "a dot needs a unit, and a share for each warp"},
       {tile, "128", "256", "a swizzled row has 32, 64 or 128 bytes"},
       {"branch true warps=1 first_warp=1 {}", "warps=1", "warps=2", "a region is on warps that are not launched"}});
}

TEST(Verifier, RefusesBrokenRingsAndCopies) {
  const char* start = R"(kernel k
    tensor dtype=f16 strides="unit"
    warps=1 {
      %data = memory argument=0 : global f16
      %buffer = shared_buffer : shared f16[4096]
      %mbarriers = shared_buffer offset=8192 : shared u64[4]
      %ring = ring mbarriers=%mbarriers stages=2 : ring
      %tile = shared_tile %buffer, 0 inner=1 row_bytes=128 : shared f16[32,64]
      %at = broadcast 0 : i64[32,64])";
  const char* ring = "%y = ring mbarriers=%mbarriers stages=2 : ring";
  const char* copy = "copy_in %data, %at, true, %tile mbarriers=%mbarriers index=0";
  expect_refusals(
      Dialect::distributed, start,
      {{ring, "stages=2", "stages=3", "it needs two mbarriers for each stage"},
       {ring, "stages=2", "stages=2 filler=prefetch", "it needs two mbarriers for each stage, unless it is prefetched"},
       {"produce %ring (%stage: i64) {}", "(%stage: i64)", "", "its region takes the stage"},
       {"release %ring, true", "%ring", "%tile", "a value is in the wrong space"},
       {"release %ring, true", "true", "1", "a bool scalar is needed"},
       {"%y = transposed_tile %tile : shared f16[64,32]", "64,32", "32,64", "it swaps the axes of a matrix"},
       {copy, "%tile", "%buffer", "a shared_tile is needed"},
       {copy, " index=0", "", "it needs both the mbarriers and the index"}});
}

TEST(Verifier, RefusesBrokenCopiesMbarriersAndTensorCoreInstructions) {
  const char* start = R"(kernel k
    tensor dtype=f16 strides="packed unit"
    warps=4 {
      %data = memory argument=0 : global f16
      %stage = shared_buffer : shared f16[4096]
      %full = shared_buffer offset=8192 : shared u64[2]
      %map = tensor_map %data sizes=[512, 512] strides=[512] box=[64, 64] row_bytes=128 : descriptor
      %a = read %stage, 0, true : f16[8]
      %b = read %stage, 0, true : f16[4]
      %sums = pack parts=[f32(0), f32(0), f32(0), f32(0)] : f32[4])";
  const char* load =
      "tma_load buffer=%stage offset=0 predicate=true map=%map mbarriers=%full index=1 coordinates=[0, 0]";
  const char* store = "tma_store memory=%data buffer=%stage offset=0 predicate=true map=%map coordinates=[0, 0]";
  const char* map = "%y = tensor_map %data sizes=[8, 8] strides=[8] box=[8, 8] : descriptor";
  const char* copy =
      "cp_async buffer=%stage offset=0 predicate=true memory=%data source_offset=0 is_inside=true bytes=16";
  const char* wgmma = "%y = wgmma %a, u64(0) accumulator=%sums a_type=f16 b_type=f16 transposes_b=true : f32[4]";
  expect_refusals(Dialect::threads, start,
                  {{load, "[0, 0]", "[0]", "it needs a tensor map, and a coordinate for each axis"},
                   {load, "map=%map", "map=%data", "it needs a tensor map, and a coordinate for each axis"},
                   {load, "%stage", "%data", "a value is in the wrong space"},
                   {load, "%full", "%stage", "mbarriers are a shared buffer of u64"},
                   {load, "index=1", "index=1 multicasts=true", "there is no other block to multicast to"},
                   {store, "%data", "%stage", "a value is in the wrong space"},
                   {store, "predicate=true", "predicate=1", "a bool scalar is needed"},
                   {map, "strides=[8]", "strides=[8, 1]", "its lists do not line up"},
                   {map, "descriptor", "u64", "it gives a descriptor"},
                   {copy, "16", "2", "cp.async moves 4, 8 or 16 bytes"},
                   {"mbarrier_init %full, 0, true arrivals=1", "arrivals=1", "", "a phase needs an arrival"},
                   {"mbarrier_arrive %full, 0, true bytes=16", "bytes", "rank=1 bytes",
                    "an arrival in another block cannot expect bytes"},
                   {"mbarrier_wait %full, 0, 1", "1", "true", "an integer scalar is needed"},
                   {"mbarrier_wait %full, 0, 1", "%full", "%stage", "mbarriers are a shared buffer of u64"},
                   {"barrier name=1 threads=64", "name=1", "", "a barrier for some threads needs a name of its own"},
                   {"barrier", "barrier", "cluster_arrive", "there is no cluster"},
                   {"%y = shared_buffer offset=32 : shared u8[4]", "32", "8", "it is misaligned"},
                   {"setmaxnreg registers=40", "40", "42", "PTX takes 24 to 256, in eights"},
                   {"%y = extract %a first=7 : f16", "7", "8", "it leaves its pack"},
                   {"%y = mma %a, %b, %sums : f32[4]", "%b", "%a", "a fragment has the wrong size"},
                   {wgmma, "f32[4]", "f32[8]", "it gives a pack of its accumulator's type"},
                   {wgmma, "b_type=f16", "b_type=e4m3", "its operands differ in element size"},
                   {wgmma, "f16 b_type=f16", "i8 b_type=i8", "it transposes only 16-bit elements"}});
}

}  // namespace
}  // namespace tegula::ir
