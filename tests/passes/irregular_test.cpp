// Kernels with no dots, written the plain way: each must give the right values, and get the code that makes its kind
// fast.
#include <algorithm>
#include <cmath>

#include "explain/explanation.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Irregular);

const passes::Compiled& compiled(const Report& report) { return detail::Explanation::of(report).compiled; }
int barriers(const Report& report) { return count_of(report.cuda(), "__syncthreads"); }

/// The text of the last loop in a kernel's CUDA, up to the line that closes it.
std::string last_loop(const Report& report) {
  std::string cuda = report.cuda();
  size_t start = cuda.rfind("for ("), indent = start - cuda.rfind('\n', start) - 1;
  return cuda.substr(start, cuda.find('\n' + std::string(indent, ' ') + '}', start) - start);
}

void sum_of_distances(Tensor x, Tensor out) {
  auto X = x.tiles({64});
  auto [i] = grid(X);
  Tile own = load(X(i)).fill(0).unsqueeze(1), total = zeros({64, 1}, f32);
  for (Tile k : range(X.count(0))) total += sum(abs(own - load(X(k)).unsqueeze(0)), 1);
  store(out.tile({64}, {i}), total.squeeze(1));
}

TEST_P(Irregular, AllPairs) {
  Array x = random({150}), out = filled(0, {150});
  Kernel{sum_of_distances}(x, out);
  Doubles points = values_of(x), expected(150);
  for (int i = 0; i < 150; ++i) {
    for (double other : points) expected[i] += std::abs(points[i] - other);
  }
  EXPECT_TRUE(matches(out, expected));
}

TEST(IrregularCode, HasNoShuffleInALoopOverAllPairs) {
  std::string loop = last_loop(Kernel{sum_of_distances}.explain(meta({65536}), meta({65536})));
  EXPECT_EQ(count_of(loop, "shfl") + count_of(loop, "__syncthreads"), 0);
}

TEST(IrregularCode, KeepsARowOf256InOneWarp) {
  Kernel kernel([](Tensor x, Tensor y) {
    auto [i] = grid({ceil_div(x.size(0), 8)});
    Tile rows = load(x.tile({8, 256}, {i, 0})).fill(0);
    for (int round = 0; round < 8; ++round) rows = where(rows == amax(rows, 1), -1, rows);
    store(y.tile({8, 256}, {i, 0}), rows);
  });
  EXPECT_EQ(barriers(kernel.explain(meta({65536, 256}), meta({65536, 256}))), 0);
}

TEST(IrregularCode, CapsTheRegistersOfANormWhoseWeightWouldDoubleThem) {
  Kernel kernel([](Tensor x, Tensor w, Tensor y, bool has_weight) {
    auto [i] = grid({x.size(0)});
    Tile row = load(x[i].tile({4096}, {0})).to(f32), unit = row * rsqrt(sum(row * row, 0));
    store(y[i].tile({4096}, {0}), has_weight ? unit * load(w.tile({4096}, {0})) : unit);
  });
  for (bool has_weight : {false, true}) {
    Report report = kernel.explain(meta({999, 4096}, bf16), meta({4096}, bf16), meta({999, 4096}, bf16), has_weight);
    EXPECT_EQ(count_of(report.cuda(), "__launch_bounds__(128, 6)"), has_weight ? 1 : 0);
  }
}

TEST_P(Irregular, ATileGetsEnoughThreadsForItsWidestType) {
  Kernel kernel([](Tensor x, Tensor y) { store(whole(y), cumsum(load(whole(x)), 1)); });
  Array y = filled(0, {48, 96}, i64);
  kernel(filled(1, {48, 96}, i8), y);
  Doubles expected;
  for (int i = 0; i < 48 * 96; ++i) expected.push_back(i % 96 + 1);
  EXPECT_EQ(values_of(y), expected);
}

void weighted_sum(Tensor x, Tensor weights, Tensor out) {
  Tile total = zeros({64}, f32), own = load(x.tile({64}, {0})).fill(0);
  for (Tile k : range(x.size(0))) total += weights(k) * abs(own - x(k));
  store(out.tile({64}, {0}), total);
}

TEST_P(Irregular, ALoopThatLoadsScalarsInBatches) {
  Array out = filled(0, {1});
  Kernel{weighted_sum}(counting({21}), filled(2, {21}), out);
  EXPECT_EQ(values_of(out), Doubles{420});
}

TEST(IrregularCode, BatchesLoadsOfScalarsAndStillChecksTheirBounds) {
  EXPECT_TRUE(
      compiled(Kernel{weighted_sum}.explain(meta({999}), meta({999}), meta({64}))).threads.schedule.batches_loads);
  auto on_sim = [](int64_t size) { return Array::zeros({size}, f32, Device::sim()); };
  EXPECT_TRUE(refuses([&] { Kernel{weighted_sum}(on_sim(32), on_sim(3), on_sim(64)); }, {"irregular_test.cpp", "out"}));
}

TEST(IrregularCode, DoesNotBatchARaggedSum) {
  Kernel kernel([](Tensor lengths, Tensor x, Tensor y) {
    auto [i] = grid({y.size(0)});
    Tile total = zeros({}, f32);
    for (Tile k : range(lengths(i))) total += sum(load(x[i].tile({64}, {k})).fill(0));
    y(i) = total;
  });
  Report report = kernel.explain(meta({9999}, i32), meta({9999, 999}), meta({9999}));
  EXPECT_FALSE(compiled(report).threads.schedule.batches_loads);
  EXPECT_EQ(barriers(report), 0);
}

TEST(IrregularCode, ReducesBoolsByAVote) {
  Kernel kernel([](Tensor x, Tensor y) { y(0) = amax(load(whole(x)) > 0); });
  std::string cuda = kernel.explain(meta({32}), meta({1}, boolean)).cuda();
  EXPECT_EQ(count_of(cuda, "__ballot_sync"), 1);
  EXPECT_EQ(count_of(cuda, "shfl"), 0);
}

enum class Taps : uint8_t { windows, slices, loop };

/// The weight of the element `down` rows and `across` columns away is 3 * down + across + 5.
void blur(Tensor x, Tensor y, Taps taps) {
  auto [i, j] = grid(y.tiles({16, 64}));
  auto window = [&, i = i, j = j](const Operand& down, const Operand& across) {
    return load(x.window({16, 64}, {i * 16 + down, j * 64 + across})).fill(0);
  };
  Tile total = zeros({16, 64}, f32), halo = load(x.window({18, 66}, {i * 16 - 1, j * 64 - 1})).fill(0);
  for (int down = -1; down <= 1; ++down) {
    if (taps == Taps::loop) {
      for (Tile across : range(-1, 2)) total += (3 * down + across + 5).to(f32) * window(down, across);
      continue;
    }
    for (int across = -1; across <= 1; ++across) {
      Tile tap = taps == Taps::windows ? window(down, across)
                                       : halo.slice(0, down + 1, down + 17).slice(1, across + 1, across + 65);
      total += (3 * down + across + 5) * tap;
    }
  }
  store(y.tile({16, 64}, {i, j}), total);
}

TEST_P(Irregular, Stencils) {
  constexpr int rows = 19;
  for (int columns : {72, 67}) {
    Array x = array(values_of(random({rows, columns}, i32)), {rows, columns});
    Doubles image = values_of(x), expected(image.size());
    for (int at = 0; at < rows * columns; ++at) {
      for (int tap = 0; tap < 9; ++tap) {
        int row = at / columns + tap / 3 - 1, column = at % columns + tap % 3 - 1;
        if (row >= 0 && row < rows && column >= 0 && column < columns)
          expected[at] += (tap + 1) * image[row * columns + column];
      }
    }
    for (Taps taps : {Taps::windows, Taps::slices, Taps::loop}) {
      Array y = filled(0, {rows, columns});
      Kernel{blur}(x, y, taps);
      EXPECT_EQ(values_of(y), expected) << columns << " columns, form " << static_cast<int>(taps);
    }
  }
}

TEST(IrregularCode, LoadsAStencilsElementsAFewTimesAndNotNine) {
  for (Taps taps : {Taps::windows, Taps::slices, Taps::loop}) {
    Array x = Array::empty({64, 256}, f32, Device::sim()), y = Array::empty({64, 256}, f32, Device::sim());
    Kernel([](Tensor x) { store(whole(x), 1); })(x);
    Traffic traffic = count_traffic([&] { Kernel{blur}(x, y, taps); });
    EXPECT_LT(traffic.loads.bytes, 4 * traffic.stores.bytes) << static_cast<int>(taps);
    EXPECT_EQ(traffic.shared_requests, 0);
  }
}

void count_values(Tensor values, Tensor counts, bool also_reads) {
  auto Values = values.tiles({256});
  auto [i] = grid(Values);
  Tile old = atomic_add(counts.at(load(Values(i))), 1);
  if (also_reads) assert_that(old >= 0, "a count is negative");
}

TEST_P(Irregular, Histograms) {
  Array values = random({3000}, i32);
  Doubles expected(40, 7);
  for (double value : values_of(values)) {
    if (value >= 0 && value < 40) ++expected[static_cast<size_t>(value)];
  }
  // The copy in shared memory follows the tensor's offsets, which may have gaps, run backwards or reach too far.
  for (int64_t stride : {1, 3, -1, 500}) {
    Array counts = filled(7, {20000}, i32).as_strided({40}, {stride}, stride < 0 ? 39 : 0);
    Kernel{count_values}(values, counts, false);
    EXPECT_EQ(values_of(counts), expected) << stride;
  }
}

TEST(IrregularCode, CombinesAtomicsOnASmallTensorUnlessTheirResultsAreUsed) {
  auto explained = [](int64_t bins, bool also_reads) {
    return Kernel{count_values}.explain(meta({1 << 24}, i32), meta({bins}, i32), also_reads);
  };
  EXPECT_TRUE(contains(explained(256, false).text(), "atomic to shared memory"));
  EXPECT_EQ(compiled(explained(1 << 20, false)).threads.schedule.shared_bytes, 0);
  EXPECT_TRUE(contains(explained(256, true).text(), "are not combined within the block, since the kernel also reads"));
}

void write_twice(Tensor x, Tensor y, int shift) {
  auto [i] = grid({y.size(0)}, {.threads = 128});
  Tile values = load(x[i].tile({512}, {0}));
  store(y[i].window({512}, {0}), values);
  store(y[i].window({512}, {shift}), -values);
}

TEST(IrregularCode, HasABarrierOnlyBetweenStoresThatOverlap) {
  EXPECT_EQ(barriers(Kernel{write_twice}.explain(meta({99, 512}), meta({99, 1024}), 512)), 0);
  EXPECT_EQ(barriers(Kernel{write_twice}.explain(meta({99, 512}), meta({99, 1024}), 508)), 1);
}

TEST(IrregularCode, LeavesCostlyWorkInItsBranch) {
  Kernel kernel([](Tensor x) {
    auto [i] = grid(x.tiles({256}), {.threads = 256});
    for (Thread t : threads()) {
      Tile value = x(i * 256 + t.index());
      when(value > 2, [&] { value = pow(value, 0.9); });
      x(i * 256 + t.index()) = value;
    }
  });
  std::string cuda = kernel.explain(meta({4096})).cuda();
  EXPECT_LT(cuda.rfind("if ("), cuda.rfind("powf("));
}

/// How many of a row's pieces of 32 it takes to pass a total of 100, or to reach its end.
void pieces_needed(Tensor x, Tensor counts) {
  Tile i = grid({x.size(0)})[0], k = zeros({}, i64), total = zeros({}, f32);
  loop_while([&] { return k * 32 < x.size(1) && total <= 100; },
             [&] {
               total += sum(load(x[i].tile({32}, {k})).fill(0));
               k += 1;
             });
  counts(i) = k.to(i32);
}

TEST_P(Irregular, AWhileLoopEndsByItsCounterOrByItsData) {
  for (auto [value, columns, expected] : {std::tuple{1, 200, 4}, {1, 65, 3}, {9, 200, 1}, {1, 0, 0}}) {
    Array counts = filled(-1, {2}, i32);
    Kernel{pieces_needed}(filled(value, {2, columns}), counts);
    EXPECT_EQ(values_of(counts), Doubles(2, expected));
  }
}

TEST(IrregularCode, CountsAWhileLoopIn32Bits) {
  std::string loop = last_loop(Kernel{pieces_needed}.explain(meta({999, 999}), meta({999}, i32)));
  EXPECT_TRUE(loop.starts_with("for (int ")) << loop;
  EXPECT_EQ(count_of(loop, "break"), 1);
}

TEST(IrregularCode, HasNoCounterInAWhileLoopThatNeedsNone) {
  Kernel kernel([](Tensor x) {
    Tile value = x(0);
    loop_while([&] { return value > 1; }, [&] { value *= 0.5; });
    x(0) = value;
  });
  EXPECT_TRUE(contains(kernel.explain(meta({1})).cuda(), "while (true)"));
}

TEST(IrregularCode, UnrollsOnlyShortLoops) {
  Kernel kernel([](Tensor x, int rounds) {
    Tile value = x(0);
    for (Tile k : range(rounds)) value = sin(value + k.to(f32));
    x(0) = value;
  });
  EXPECT_EQ(count_of(kernel.explain(meta({1}), 4).cuda(), "#pragma unroll"), 1);
  EXPECT_EQ(count_of(kernel.explain(meta({1}), 400).cuda(), "#pragma unroll"), 0);
}

void row_totals(Tensor x, Tensor totals) {
  auto [i] = grid({x.size(0)});
  totals(i) = sum(load(x[i].tile({32}, {0})).fill(0));
}

TEST_P(Irregular, IndicesThatShareABlock) {
  int64_t rows = ir::few_indices + 3;
  Array totals = filled(0, {rows});
  Kernel{row_totals}(counting({rows, 2}), totals);
  Doubles expected;
  for (int64_t row = 0; row < rows; ++row) expected.push_back(static_cast<double>(4 * row + 1));
  EXPECT_EQ(values_of(totals), expected);
}

TEST(IrregularCode, PacksIndicesOfOneWarpIntoABlock) {
  Report report = Kernel{row_totals}.explain(meta({100000, 32}), meta({100000}));
  EXPECT_EQ(compiled(report).threads.schedule.packed_indices, 4);
}

}  // namespace
}  // namespace tegula
