// What single passes make of small kernels, read from the printed IR and the report.
#include "explain/explanation.h"
#include "ir/builder.h"
#include "ir/control.h"
#include "ir/printer.h"
#include "passes/analysis/contiguity.h"
#include "runtime/observers.h"
#include "testing.h"

namespace tegula {
namespace {

using detail::Explanation;
using passes::Method;

std::string tile_ir(const Report& report) { return to_string(Explanation::of(report).compiled.tiles); }
std::string thread_ir(const Report& report) { return to_string(Explanation::of(report).compiled.threads); }

std::vector<Method> methods(const Report& report) {
  std::vector<Method> list;
  for (const auto& note : Explanation::of(report).compiled.conversions) list.push_back(note.conversion.method);
  return list;
}

TEST(CanonicalOrder, HidesTheOrderOfEvaluation) {
  Kernel kernel([](Tensor x, Tensor y, Tensor out, bool left_first) {
    Tile a, b;
    if (left_first) a = exp(load(whole(x)));
    b = sin(load(whole(y)));
    if (!left_first) a = exp(load(whole(x)));
    store(whole(out), a + b);
  });
  Array x = meta({256}), y = meta({256}), out = meta({256});
  EXPECT_EQ(thread_ir(kernel.explain(x, y, out, true)), thread_ir(kernel.explain(x, y, out, false)));
}

TEST(Requirements, MergeMasks) {
  Kernel kernel([](Tensor x, Tensor y, bool requires_equal) {
    if (requires_equal) require(x.size(0) == y.size(0));
    store(y.tile({128}, {0}), load(x.tile({128}, {0})));
  });
  EXPECT_EQ(count_of(tile_ir(kernel.explain(meta({100}), meta({100}), false)), "less"), 2);
  EXPECT_EQ(count_of(tile_ir(kernel.explain(meta({100}), meta({100}), true)), "less"), 1);
}

TEST(ResolvingEdges, NeedsNoMaskForASumOfLoadedElements) {
  Kernel kernel([](Tensor x, Tensor y, bool shifts) {
    Tile row = load(x.tile({128}, {0}));
    store(whole(y), sum(shifts ? row + 1 : row * row));
  });
  EXPECT_EQ(count_of(thread_ir(kernel.explain(meta({100}), meta({}), false)), "select"), 0);
  EXPECT_EQ(count_of(thread_ir(kernel.explain(meta({100}), meta({}), true)), "select"), 1);
}

TEST(Approximation, OnlyWhereTheResultRoundsTo16Bits) {
  Kernel kernel([](Tensor x, Tensor y) { store(whole(y), exp(load(whole(x))) / 3); });
  EXPECT_EQ(count_of(tile_ir(kernel.explain(meta({128}), meta({128}, bf16))), "fast_exp2"), 1);
  EXPECT_EQ(count_of(tile_ir(kernel.explain(meta({128}), meta({128}, f32))), "fast_"), 0);
}

TEST(GridOrder, FollowsTheStore) {
  Kernel kernel([](Tensor x, Tensor y) {
    auto X = x.tiles({32, 32}), Y = y.tiles({32, 32});
    auto [i, j] = grid(X);
    store(Y(i, j), load(X(i, j)));
  });
  auto fastest_axis = [&](const Array& y) {
    int64_t axis = -1;
    runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& /*call*/) {
      axis = grid_options(passes::compile(program.masked(), ir::Target::hopper()).tiles).order.front();
    });
    kernel(meta({64, 64}), y);
    return axis;
  };
  EXPECT_EQ(fastest_axis(meta({64, 64})), 1);
  EXPECT_EQ(fastest_axis(meta({64, 64}).permute({1, 0})), 0);
}

TEST(Contiguity, FindsRunsThroughArithmetic) {
  ir::Function function("test", {});
  ir::Builder builder(function, function.body);
  ir::Value line =
      builder.add(builder.apply(ir::Code::multiply, builder.apply(ir::Code::bit_and, builder.argument({i64}), 255), 64),
                  builder.iota(16));
  ir::Value quotient = builder.apply(ir::Code::divide, line, 4), rest = builder.apply(ir::Code::remainder, line, 24);
  ir::Value square = builder.reshape(builder.apply(ir::Code::multiply, line, 2), {4, 4});
  std::vector<passes::Contiguity> found = passes::analyse_contiguity(function);
  using Axes = std::vector<passes::Contiguity::Axis>;
  EXPECT_EQ(found[line.id].axes, (Axes{{16, 1}}));
  EXPECT_EQ(found[line.id].divisor, 64);
  EXPECT_EQ(found[quotient.id].axes, (Axes{{4, 0}}));
  EXPECT_EQ(found[rest.id].axes, (Axes{{8, 1}}));
  EXPECT_EQ(found[square.id].axes, (Axes{{4, 8}, {4, 2}}));
}

TEST(Conversions, ComeInThreeKinds) {
  Kernel kernel([](Tensor x, Tensor y, int threads, int shift) {
    grid({1}, {.threads = threads});
    Tile row = load(whole(x));
    store(whole(y), row.slice(0, 0, y.constant_size(0)) + row.slice(0, shift, shift + y.constant_size(0)));
  });
  EXPECT_EQ(methods(kernel.explain(meta({512}), meta({256}), 64, 256)), std::vector<Method>{});
  EXPECT_EQ(methods(kernel.explain(meta({32}), meta({15}), 32, 17)).at(0), Method::shuffle);
  EXPECT_EQ(methods(kernel.explain(meta({1024}), meta({500}), 256, 524)).at(0), Method::shared);
}

TEST(Placement, ReusesSharedMemoryWithABarrier) {
  Kernel twice([](Tensor a, Tensor b, Tensor c, Tensor d) {
    store(whole(b), transpose(load(whole(a))));
    store(whole(d), transpose(load(whole(c))));
  });
  Report report = twice.explain(meta({64, 64}), meta({64, 64}), meta({64, 64}), meta({64, 64}));
  EXPECT_EQ(Explanation::of(report).compiled.tiles.schedule.shared_bytes, 64 * 64 * 4);
  EXPECT_EQ(count_of(tile_ir(report), "barrier"), 3);
}

TEST(Barriers, AreNotNeededToUpdateInPlace) {
  Kernel doubled([](Tensor x, Tensor y) { store(whole(y), 2 * load(whole(x))); });
  Array x = meta({1024});
  EXPECT_EQ(count_of(tile_ir(doubled.explain(x, x)), "barrier"), 0);
}

TEST(Hoisting, IssuesLoadsBeforeABarrier) {
  Kernel kernel([](Tensor x, Tensor y, Tensor out) {
    Tile total = sum(load(whole(x)));
    store(whole(out), total * load(whole(y)));
  });
  std::string text = kernel.explain(meta({2048}), meta({2048}), meta({2048})).cuda();
  EXPECT_LT(text.rfind("= load16"), text.find("__syncthreads"));
}

TEST(Narrowing, LeavesNo64BitIndexForSmallTensors) {
  auto ir_for = [](int64_t count) { return thread_ir(explain([&] { ops::add(meta({count}), meta({count})); })[0]); };
  EXPECT_EQ(count_of(ir_for(1 << 29), "i64"), 0);
  EXPECT_GT(count_of(ir_for(int64_t{1} << 31), "i64"), 0);
}

TEST(Lowering, ComputesOnPackedPairs) {
  auto cuda_for = [](const char* target) {
    return explain([] { ops::add(meta({4096}, bf16), meta({4096}, bf16)); }, target)[0].cuda();
  };
  EXPECT_TRUE(contains(cuda_for("sm_90a"), "add.rn.bf16x2"));
  EXPECT_EQ(count_of(cuda_for("sm_80"), "add.rn.bf16x2"), 0);
}

}  // namespace
}  // namespace tegula
