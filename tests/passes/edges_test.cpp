#include "written_ir.h"

namespace tegula {
namespace {

/// `%x` is the first 32 elements of a tensor of any length, and `%whole` is a view that has no edge.
std::string after_a_load(const std::string& lines) {
  return cat(R"(kernel k
    tensor strides="unit"
    tensor strides="unit" {
      %in = memory argument=0 : global f32
      %out = memory argument=1 : global f32
      %length = size argument=0 axis=0 : i64
      %cut = window %in coordinates=[0] lows=[0] highs=[%length] strides=[1] axes=[0] : view f32[32]
      %whole = window %out coordinates=[0] lows=[0] highs=[32] strides=[1] axes=[0] : view f32[32]
      %x = load_view %cut : f32[32]
      )",
             lines, "\n}");
}

TEST(ResolveEdges, CarriesALoadsMaskToTheStore) {
  PassRun run("resolve_edges", after_a_load(R"(
      %power = exp %x : f32[32]
      store_view %whole, %power)"));
  EXPECT_TRUE(run.gives({"%at = iota", "%inside = less %at, %length", "%x = load %in, %at, %inside", "%power = exp %x",
                         "store %out, %at, %inside, %power"}));
  EXPECT_TRUE(run.removes("window"));
}

TEST(ResolveEdges, NeedsNoMaskForAWindowThatIsInside) {
  PassRun run("resolve_edges", with_replaced(after_a_load("store_view %whole, %x"), "[%length]", "[32]"));
  EXPECT_TRUE(run.gives({"%x = load %in, %at, true", "store %out, %at, true, %x"}));
}

TEST(ResolveEdges, MakesAFillASelectAndDropsTheMask) {
  PassRun run("resolve_edges", after_a_load(R"(
      %filled = fill %x, f32(7) : f32[32]
      store_view %whole, %filled)"));
  EXPECT_TRUE(run.gives(
      {"%x = load %in, %at, %inside", "%filled = select %inside, %x, f32(7)", "store %out, %at, true, %filled"}));
}

constexpr const char* prints_a_maximum = R"(
      %result = reduce %x, true axis=0 combiner=max : f32[1]
      print true numbers=[%result])";

TEST(ResolveEdges, MasksAReduction) {
  PassRun run("resolve_edges", after_a_load(prints_a_maximum));
  EXPECT_TRUE(run.gives({"%x = load %in, %at, %inside", "reduce %x, %inside"}));
}

TEST(ResolveEdges, LeavesASumOfLoadedZerosUnmasked) {
  PassRun run("resolve_edges", after_a_load(with_replaced(prints_a_maximum, "=max", "=add")));
  EXPECT_TRUE(run.gives({"%x = load %in, %at, %inside", "reduce %x, true"}));
}

TEST(ResolveEdges, RefusesAnEdgeThatMovesWithALoop) {
  std::string text = after_a_load(R"(
      %total = loop 0, 128 initial=[%x] step=32 : f32[32] (%k: i64, %sum: f32[32]) {
        %next = window %in coordinates=[%k] lows=[0] highs=[%length] strides=[1] axes=[0] : view f32[32]
        %term = load_view %next : f32[32]
        %more = add %sum, %term : f32[32]
        yield %more
      }
      store_view %whole, %total)");
  EXPECT_TRUE(refuses([&] { PassRun("resolve_edges", text); }, {"ir:14", "fill("}));
}

}  // namespace
}  // namespace tegula
