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
  EXPECT_TRUE(contains(of_product(bf16, 4091).text(),
                       "cannot use wgmma, since an operand's rows do not start at multiples of 4 bytes"));
}

TEST(Findings, NoticeAGridThatLeavesTheCardIdle) {
  Kernel kernel([](Tensor x, Tensor total) {
    Tile sums = zeros({1024}, f32);
    for (Tile k : range(ceil_div(x.size(0), 1024))) sums += load(x.tile({1024}, {k})).fill(0);
    total(0) = sum(sums);
  });
  EXPECT_EQ(kinds_found(kernel.explain(meta({1 << 24}), meta({1}))), Kinds{"few_blocks"});
}

TEST(Findings, NoticeALastWave) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    auto [i, j] = grid(c.tiles({128, 256}));
    Tile acc = zeros({128, 256}, f32);
    for (Tile k : range(64)) acc += dot(load(a.tile({128, 64}, {i, k})), load(b.tile({64, 256}, {k, j})));
    // Comparing two vectors of i64 takes no tile of them.
    store(c.tile({128, 256}, {i, j}), where(load(a.tile({128, 1}, {i, 0})).to(i64) == arange(256), 0, acc));
  });
  for (int64_t rows : {132, 133}) {
    Kinds kinds = kinds_found(
        kernel.explain(meta({rows * 128, 4096}, f16), meta({4096, 256}, f16), meta({rows * 128, 256}, f16)));
    EXPECT_EQ(std::count(kinds.begin(), kinds.end(), "last_wave"), rows - 132);
  }
}

TEST(Findings, NoneForOddRowsBesideAnAlignedWeight) {
  Kernel kernel([](Tensor x, Tensor weight, Tensor out) {
    auto [i] = grid({x.size(0)});
    Tile row = load(x[i].tile({5120}, {0})).to(f32);
    store(out[i].tile({5120}, {0}), row / sum(row) * load(weight.tile({5120}, {0})));
  });
  Kinds kinds = kinds_found(kernel.explain(meta({8192, 5001}, bf16), meta({5001}, bf16), meta({8192, 5001}, bf16)));
  EXPECT_EQ(std::count(kinds.begin(), kinds.end(), "uncoalesced"), 0);
}

bool has(const Kinds& kinds, const std::string& kind) { return std::ranges::count(kinds, kind) > 0; }

TEST(Findings, SayWhenPreciseMathsIsWhatCosts) {
  Kernel kernel([](Tensor x, bool is_fast) {
    auto [i] = grid(x.tiles({1024}), {.fast_math = is_fast});
    Tile value = load(x.tile({1024}, {i}));
    for (int k = 0; k < 4; ++k) value = log(2 + sin(value));
    store(x.tile({1024}, {i}), value);
  });
  EXPECT_EQ(kinds_found(kernel.explain(meta({1 << 24}), false)).at(0), "precise_maths");
  EXPECT_FALSE(has(kinds_found(kernel.explain(meta({1 << 24}), true)), "precise_maths"));
}

TEST(Findings, SayWhyARowIsSlow) {
  Kernel kernel([](Tensor x, Tensor y, int threads) {
    auto [i] = grid({x.size(0)}, {.threads = threads});
    Tile row = exp(load(whole(x[i])).to(f32));
    store(whole(y[i]), row / sum(row));
  });
  auto kinds_for = [&](int64_t length, DType dtype, int threads) {
    return kinds_found(kernel.explain(meta({8192, length}, dtype), meta({8192, length}, dtype), threads));
  };
  EXPECT_EQ(kinds_for(4096, bf16, 0), Kinds{});
  EXPECT_TRUE(has(kinds_for(4097, bf16, 0), "narrow_accesses"));
  EXPECT_TRUE(has(kinds_for(40960, f32, 1024), "lockstep"));
}

TEST(Findings, NoticeTooFewWarpsToHideTheirWaits) {
  Kernel kernel([](Tensor next, Tensor y) {
    auto [i] = grid(y.tiles({32}));
    Tile at = i * 32 + arange(32);
    for ([[maybe_unused]] Tile k : range(1000)) at = load(next.at(at)).fill(0);
    store(y.tile({32}, {i}), at);
  });
  EXPECT_TRUE(has(kinds_found(kernel.explain(meta({1 << 24}, i64), meta({132 * 128}, i64))), "few_warps"));
}

/// `count` indices, of which each is `of` its position.
Array indices(int64_t count, const std::function<int64_t(int64_t)>& of) {
  std::vector<int32_t> values;
  for (int64_t i = 0; i < count; ++i) values.push_back(static_cast<int32_t>(of(i)));
  return Array::from(values, {count}, i32, Device::cpu());
}

TEST(Findings, SeeTheDataOfAGatherAndOfAScatter) {
  constexpr int64_t count = 1 << 20;
  Kernel gather([](Tensor at, Tensor x, Tensor y) {
    auto [i] = grid(at.tiles({256}));
    store(y.tile({256}, {i}), load(x.at(load(at.tile({256}, {i})))).fill(0));
  });
  Kernel scatter([](Tensor at, Tensor y) {
    auto [i] = grid(at.tiles({256}));
    atomic_add(y.at(load(at.tile({256}, {i}))), 1);
  });
  Array x = Array::empty({count}, f32, Device::cpu()), y = Array::empty({count}, f32, Device::cpu());
  Array in_order = indices(count, [](int64_t i) { return i; });
  EXPECT_FALSE(has(kinds_found(gather.explain(in_order, x, y)), "uncoalesced"));
  EXPECT_TRUE(
      has(kinds_found(gather.explain(indices(count, [](int64_t i) { return i * 997 % count; }), x, y)), "uncoalesced"));
  EXPECT_FALSE(has(kinds_found(scatter.explain(in_order, y)), "contended_atomics"));
  EXPECT_EQ(kinds_found(scatter.explain(indices(count, [](int64_t i) { return i % 3; }), y)).at(0),
            "contended_atomics");
}

TEST(Findings, SeeLanesWaitInARaggedLoop) {
  Kernel kernel([](Tensor lengths, Tensor y) {
    auto [i] = grid(y.tiles({128}), {.threads = 128});
    for (Thread t : threads()) {
      Tile at = i * 128 + t.index(), value = at.to(f32);
      for (Tile k : range(lengths(at))) value = value * value + k.to(f32);
      y(at) = value;
    }
  });
  Array y = Array::empty({1 << 18}, f32, Device::cpu());
  auto kinds_for = [&](int64_t every) {
    return kinds_found(kernel.explain(indices(1 << 18, [&](int64_t i) { return i % every == 0 ? 300 : 1; }), y));
  };
  EXPECT_EQ(kinds_for(32).at(0), "idle_lanes");
  EXPECT_FALSE(has(kinds_for(1), "idle_lanes"));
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
