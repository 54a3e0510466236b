#include "../../examples/tutorial.h"
#include "explain/assessment.h"
#include "testing.h"

namespace tegula {
namespace {

using detail::Assessment;
using detail::Explanation;

std::vector<std::string> kinds_found(const Report& report) {
  std::vector<std::string> kinds;
  for (const detail::Finding& finding : Assessment(Explanation::of(report)).findings) kinds.emplace_back(finding.kind);
  return kinds;
}
using Kinds = std::vector<std::string>;

std::string source_at(SourceLine where) {
  std::string text = InputFile(where.file).read(SIZE_MAX);
  for (int line = 1; line < where.line; ++line) text.erase(0, text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

TEST(Findings, NameTheNaiveTransposesStoreFirst) {
  for (int64_t size : {256, 16384}) {
    Report report = Kernel(naive).explain(meta({size, size}), meta({size, size}));
    detail::Finding first = Assessment(Explanation::of(report)).findings.at(0);
    EXPECT_STREQ(first.kind, "uncoalesced");
    EXPECT_TRUE(contains(source_at(first.where), "store(y.at(column, row), value)"));
    EXPECT_TRUE(contains(report.text(), "first\n  tutorial.h:" + std::to_string(first.where.line)));
  }
}

TEST(Findings, FollowTheTutorial) {
  Array x = meta({8192, 8192}), y = meta({8192, 8192});
  EXPECT_EQ(kinds_found(Kernel(naive).explain(x, y)), (Kinds{"uncoalesced", "latency"}));
  EXPECT_EQ(kinds_found(Kernel(staged).explain(x, y, false)), Kinds{"bank_conflicts"});
  EXPECT_EQ(kinds_found(Kernel(staged).explain(x, y, true)), Kinds{});
  EXPECT_EQ(kinds_found(Kernel(by_tiles).explain(x, y)), Kinds{});
  EXPECT_EQ(kinds_found(Kernel(by_tiles).explain(meta({256, 256}, bf16), meta({256, 256}, bf16))), Kinds{});
}

TEST(Findings, SayWhyAProductIsSlow) {
  auto of_product = [](DType dtype, int64_t size) {
    return explain([&] { ops::matmul(meta({size, size}, dtype), meta({size, size}, dtype)); })[0];
  };
  EXPECT_EQ(kinds_found(of_product(bf16, 4096)), Kinds{});
  EXPECT_EQ(kinds_found(of_product(f32, 4096)).at(0), "no_tensor_cores");
  EXPECT_TRUE(contains(of_product(bf16, 4092).text(), "cannot use wgmma and the copy engine, since an operand is not"));
}

TEST(Findings, NoticeAGridThatLeavesTheCardIdle) {
  Kernel kernel([](Tensor x, Tensor total) {
    Tile sums = zeros({1024}, f32);
    for (Tile k : range(ceil_div(x.size(0), 1024))) sums += load(x.tile({1024}, {k})).fill(0);
    total(0) = sum(sums);
  });
  EXPECT_EQ(kinds_found(kernel.explain(meta({1 << 24}), meta({1}))), Kinds{"few_blocks"});
}

TEST(Workload, IsScaledUpFromTheSample) {
  Report product = explain([] { ops::matmul(meta({2048, 4096}, bf16), meta({4096, 1024}, bf16)); })[0];
  EXPECT_DOUBLE_EQ(Explanation::of(product).workload.tensor_operations, 2.0 * 2048 * 4096 * 1024);
  EXPECT_DOUBLE_EQ(Explanation::of(product).workload.bytes, 2.0 * (2048 * 4096 + 4096 * 1024 + 2048 * 1024));
  EXPECT_FALSE(Assessment(Explanation::of(product)).roofline.is_memory_bound());
  Report sum = explain([] { ops::add(meta({1 << 24}), meta({1 << 24})); })[0];
  EXPECT_DOUBLE_EQ(Explanation::of(sum).workload.float_operations, 1 << 24);
  EXPECT_DOUBLE_EQ(Explanation::of(sum).workload.bytes, 12 << 24);
}

}  // namespace
}  // namespace tegula
