// The first few of fuzz/'s programs. `make fuzz` runs many more.
#include <algorithm>

#include "batch.h"
#include "testing.h"
#include "trial.h"

namespace tegula {
namespace {

using fuzz::Choices;
using fuzz::Verdict;

void expect_agreement(uint32_t first, uint32_t count, Device device) {
  uint32_t refused = 0;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    Choices choices(seed);
    Verdict verdict = fuzz::judge(choices, {device});
    refused += verdict.kind == Verdict::Kind::is_refused ? 1 : 0;
    EXPECT_NE(verdict.kind, Verdict::Kind::is_wrong) << "seed " << seed << ": " << verdict.reason;
  }
  EXPECT_LE(refused, count / 20);
}

TEGULA_SUITE_ON(RandomPrograms, Device::cpu(), Device::sim(), Device::cuda());

TEST_P(RandomPrograms, HaveGradientsThatAgreeWithCentralDifferences) {
  // The device cpu compiles each of a gradient's kernels by itself.
  uint32_t count = device() == Device::sim() ? 300 : 10, refused = 0;
  for (uint32_t seed = 0; seed < count; ++seed) {
    Choices choices(seed);
    Verdict verdict = fuzz::judge_gradient(choices, {device()});
    refused += verdict.kind == Verdict::Kind::is_refused ? 1 : 0;
    EXPECT_NE(verdict.kind, Verdict::Kind::is_wrong) << "seed " << seed << ": " << verdict.reason;
  }
  EXPECT_LE(refused, count / 3);
}

TEST_P(RandomPrograms, AgreeWithTheReferenceInterpreter) {
  std::optional<fuzz::CpuBatch> batch;
  if (device() == Device::cpu()) batch.emplace(0, 300);
  expect_agreement(0, device() == Device::cuda() ? 100 : 300, device());
}

TEST(RandomProgram, AgreesWhenTheHostsCompilerOptimises) { expect_agreement(300, 20, Device::cpu()); }

TEST(RandomProgram, ShrinksToWhatMatters) {
  auto has_a_scan = [](Choices& choices) {
    bool found = false;
    runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& /*call*/) {
      found = !find_all(program.masked().body, ir::Code::scan).empty();
    });
    fuzz::run_program(choices, Device::meta());
    return found;
  };
  uint32_t seed = 0;
  Choices choices(seed);
  while (!has_a_scan(choices) || choices.used().size() < 100) choices = Choices(++seed);
  Choices simplest(fuzz::shrunk(choices.used(), has_a_scan));
  ASSERT_TRUE(has_a_scan(simplest));
  auto odd_ones = [](const Choices& each) {
    return std::ranges::count_if(each.used(), [](int choice) { return choice != 0; });
  };
  EXPECT_LT(4 * odd_ones(simplest), odd_ones(choices));
}

TEGULA_DEVICE_SUITE(FoundAtRandom);

TEST_P(FoundAtRandom, AProductThatNothingUses) {
  Array out = filled(0, {16, 16}, f16);
  Kernel([](Tensor x, Tensor y) {
    Tile tile = load(whole(x)), unused = tile.to(f32);
    for (Tile k : range(2)) unused = dot(tile, tile) + k;
    store(whole(y), tile);
  })(filled(3, {16, 16}, f16), out);
  EXPECT_EQ(values_of(out), Doubles(256, 3));
}

TEST_P(FoundAtRandom, AClusterShiftsARowInPlaceAfterAReduction) {
  if (device().capability() < 90) GTEST_SKIP() << "no clusters";
  Array x = counting({513});
  Kernel([](Tensor row) {
    grid({1}, {.blocks = 2});
    store(row.window({1}, {0}), amax(load(row.window({512}, {1}))));
    store(row.window({512}, {1}), load(row.window({512}, {0})));
  })(x);
  Doubles expected{512, 512};
  for (int i = 1; i < 512; ++i) expected.push_back(i);
  EXPECT_EQ(values_of(x), expected);
}

TEST_P(FoundAtRandom, AScanAcrossWarpsOfOnePaddedRow) {
  Array out = filled(0, {1, 64});
  Kernel([](Tensor x, Tensor w, Tensor y) { store(whole(y), cumsum(dot(load(whole(x)), load(whole(w))), 1)); })(
      filled(1, {1, 16}, f16), filled(2, {16, 64}, f16), out);
  Doubles expected;
  for (int i = 1; i <= 64; ++i) expected.push_back(32 * i);
  EXPECT_EQ(values_of(out), expected);
}

TEST_P(FoundAtRandom, FillingRowsOfTwelve) {
  Array out = filled(0, {24, 12}), x = counting({9, 7});
  Kernel([](Tensor from, Tensor to) {
    store(to.tile({24, 12}, {0, 0}), load(from.tile({24, 12}, {0, 0})).fill(1));
  })(x, out);
  Doubles expected(288, 1);
  for (int i = 0; i < 63; ++i) expected[i / 7 * 12 + i % 7] = i;
  EXPECT_EQ(values_of(out), expected);
}

}  // namespace
}  // namespace tegula
