#include "runtime/chips.h"
#include "support/text.h"
#include "tegula/ops.h"
#include "testing.h"

namespace tegula {
namespace {

std::string report_of_copy(const Array& array, const Shape& tile) {
  Kernel kernel([](Tensor x, Tensor y, const Shape& shape) {
    auto [i, j] = grid({ceil_div(x.size(0), shape[0]), ceil_div(x.size(1), shape[1])});
    store(y.tile(shape, {i, j}), load(x.tile(shape, {i, j})));
  });
  return kernel.explain(array, meta(array.shape()), tile).text();
}

TEST(Remarks, SayWhyALoadIsNotVectorised) {
  Array wide = meta({512, 2048});
  EXPECT_EQ(count_of(report_of_copy(wide, {64, 64}), "Remarks"), 0);
  EXPECT_TRUE(contains(report_of_copy(wide.as_strided({512, 1000}, {1002, 1}, 0), {64, 64}),
                       "moves 8 bytes at a time, not 16, because its offsets are not known to be multiples of 4"));
  EXPECT_TRUE(contains(report_of_copy(wide.as_strided({512, 1024}, {2048, 2}, 0), {64, 64}),
                       "no axis of the tile is known to have a stride of 1"));
  EXPECT_TRUE(contains(report_of_copy(wide, {512, 2}), "adjacent in runs of 2"));
}

TEST(Remarks, ReachTheData) {
  Report report = explain([] { ops::transpose(meta({1001, 1001})); })[0];
  EXPECT_TRUE(contains(report.text(), "not known to be multiples of 4 elements"));
  EXPECT_TRUE(contains(report.json(), "not known to be multiples of 4 elements"));
}

TEST(Remarks, SayWhyADotsOperandIsNotVectorised) {
  Report report = explain([] { ops::matmul(meta({4096, 515}, f16), meta({515, 4096}, f16)); }, "sm_80")[0];
  EXPECT_TRUE(contains(report.text(), "this load moves 2 bytes at a time, not 16, because its offsets"));
}

TEST(Remarks, DoNotMentionApproximationWhereAllIsF32) {
  EXPECT_EQ(count_of(explain([] { ops::softmax(meta({512, 1024})); })[0].text(), "approximate"), 0);
}

TEST(FastDotOperands, AreThoseThatTheCompilerCopiesByTma) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    store(c.tile({64, 64}, {0, 0}), dot(load(a.tile({64, 64}, {0, 0})), load(b.tile({64, 64}, {0, 0}))));
  });
  int fast = 0;
  for (DType dtype : {f16, i8}) {
    Array b = meta({64, 64}, dtype).as_strided({64, 64}, {1, 64}, 0), storage = meta({1 << 16}, dtype);
    for (const Shape& strides : {Shape{128, 1}, {1, 128}, {129, 1}, {128, 2}}) {
      Array a = storage.as_strided({64, 64}, strides, 0);
      std::string promoted = kernel.explain(a, b, meta({64, 64})).ir_after("promote_loads");
      // The store's window is the third. An operand that has to pass through registers needs a `convert`.
      bool is_fast = count_of(promoted, "unit=wgmma") == 1 && count_of(promoted, " tma=") == 3 &&
                     count_of(promoted, "= convert") == 0;
      EXPECT_EQ(is_fast_dot_operand(a, 1), is_fast) << cat(dtype, strides);
      fast += is_fast ? 1 : 0;
    }
  }
  EXPECT_EQ(fast, 3);
  runtime::AssumedTarget ampere(ir::Target::named("sm_80"));
  EXPECT_FALSE(is_fast_dot_operand(meta({64, 64}, f16), 1));
  EXPECT_TRUE(refuses([] { is_fast_dot_operand(meta({2, 64, 64}, f16), 0); }, {"last two axes"}));
}

}  // namespace
}  // namespace tegula
