// A matmul with one small change. Each must stay right, and stay pipelined, on each chip's schedule.
#include "support/text.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_SUITE_ON(MatmulVariation, Device::cpu(), Device::sim(), Device::cuda());

enum class Change : uint8_t {
  none,
  scaled_operand,
  converted_operand,
  gathered_rows,
  advancing_pointers,
  carried_counter,
  subtracted,
  two_products,
  operand_also_summed,
  under_a_branch,
  small_dot_after,
  added_at_each_step,
  added_atomically,
};
constexpr int change_count = static_cast<int>(Change::added_atomically) + 1;

enum class Path : uint8_t { hopper, later_chips, ampere };
constexpr std::array all_paths{Path::hopper, Path::later_chips, Path::ampere};

GridOptions options_for(Path path) { return {.generic_dots = path == Path::ampere, .wgmma = path == Path::hopper}; }

/// `table` holds a row of a for each row of c, and also says which steps along K count.
void varied_matmul(Tensor a, Tensor b, Tensor table, Tensor c, Change change, Path path) {
  require(a.size(1) == b.size(0));
  auto A = a.tiles({128, 64}), B = b.tiles({64, 128}), C = c.tiles({128, 128});
  auto [i, j] = grid(C, options_for(path));
  Tile acc = zeros({128, 128}, f32), row_sums = zeros({128, 1}, f32), counter = zeros({}, i64);
  Pointer from_a = a.data() + (i * 128 + arange(128).unsqueeze(1)) * a.stride(0) + arange(64);
  Pointer from_b = b.data() + arange(64).unsqueeze(1) * b.stride(0) + j * 128 + arange(128);
  for (Tile k : range(A.count(1))) {
    auto product = [&, i = i, j = j] { return dot(load(A(i, k)), load(B(k, j))); };
    switch (change) {
      case Change::scaled_operand: acc += dot(load(A(i, k)) * 2, load(B(k, j))); break;
      case Change::converted_operand: acc += dot(load(A(i, k)), load(B(k, j)).to(f16)); break;
      case Change::gathered_rows:
        acc += dot(load(a.at(load(table.tile({128}, {i})).unsqueeze(1), k * 64 + arange(64))), load(B(k, j)));
        break;
      case Change::advancing_pointers:
        acc += dot(load(from_a), load(from_b));
        from_a += 64;
        from_b += 64 * b.stride(0);
        break;
      case Change::carried_counter:
        acc += dot(load(A(i, counter)), load(B(counter, j)));
        counter += 1;
        break;
      case Change::subtracted: acc -= product(); break;
      case Change::two_products: acc += product() + product(); break;
      case Change::operand_also_summed:
        acc += product();
        row_sums += sum(load(A(i, k)), 1);
        break;
      case Change::under_a_branch: when(table(k) % 2 != 0, [&] { acc += product(); }); break;
      case Change::added_at_each_step: atomic_add(C(i, j), product()); break;
      default: acc += product();
    }
  }
  acc += row_sums;
  if (change == Change::small_dot_after) acc += sum(dot(load(a.tile({16, 64}, {0, 0})), load(B(0, j))), 0);
  if (change == Change::added_atomically) {
    atomic_add(C(i, j), acc);
  } else if (change != Change::added_at_each_step) {
    store(C(i, j), acc);
  }
}

constexpr int64_t c_rows = 256, c_columns = 128, k_length = 320;

double a_element(int64_t row, int64_t k) { return static_cast<double>((row * 7 + k * k) % 5 - 2); }
double b_element(int64_t k, int64_t column) { return static_cast<double>((k * 3 + column * column) % 7 - 3); }
double table_element(int64_t index, int64_t /*column*/ = 0) { return static_cast<double>(index * 37 % c_rows); }

Doubles tabulated(int64_t rows, int64_t columns, const std::function<double(int64_t, int64_t)>& element) {
  Doubles values;
  for (int64_t i = 0; i < rows * columns; ++i) values.push_back(element(i / columns, i % columns));
  return values;
}

double expected_element(Change change, int64_t row, int64_t column) {
  if (change == Change::gathered_rows) row = static_cast<int64_t>(table_element(row));
  double total = change == Change::added_atomically || change == Change::added_at_each_step ? 1 : 0;
  for (int64_t k = 0; k < k_length; ++k) {
    if (change == Change::under_a_branch && static_cast<int64_t>(table_element(k / 64)) % 2 == 0) continue;
    total += a_element(row, k) * (b_element(k, column) + (change == Change::operand_also_summed ? 1 : 0));
    for (int64_t top = 0; change == Change::small_dot_after && k < 64 && top < 16; ++top)
      total += a_element(top, k) * b_element(k, column);
  }
  if (change == Change::subtracted) return -total;
  return change == Change::scaled_operand || change == Change::two_products ? 2 * total : total;
}

TEST_P(MatmulVariation, IsRightOnEachPath) {
  Kernel kernel(varied_matmul);
  Array a = array(tabulated(c_rows, k_length, a_element), {c_rows, k_length}, f16);
  Array table = array(tabulated(c_rows, 1, table_element), {c_rows}, i32);
  for (int number = 0; number < change_count; ++number) {
    auto change = static_cast<Change>(number);
    Array b = array(tabulated(k_length, c_columns, b_element), {k_length, c_columns},
                    change == Change::converted_operand ? i8 : f16);
    Doubles expected = tabulated(c_rows, c_columns,
                                 [&](int64_t row, int64_t column) { return expected_element(change, row, column); });
    for (Path path : all_paths) {
      if (device() == Device::cpu() && path != Path::hopper) continue;
      Array c = filled(1, {c_rows, c_columns});
      kernel(a, b, table, c, change, path);
      EXPECT_TRUE(values_of(c) == expected) << "change " << number << ", path " << static_cast<int>(path);
    }
  }
}

Report report_of_variation(Change change, const std::string& chip, Path path = Path::hopper) {
  Array a = meta({4096, 4096}, f16), b = meta({4096, 4096}, change == Change::converted_operand ? i8 : f16);
  Kernel kernel(varied_matmul);
  return explain([&] { kernel(a, b, meta({4096}, i32), meta({4096, 4096}), change, path); }, chip)[0];
}

TEST(MatmulVariations, RunBothOperandsAheadInVectors) {
  for (const char* chip : {"sm_90a", "sm_100", "sm_120", "sm_80"}) {
    for (int number = 0; number < change_count; ++number) {
      SCOPED_TRACE(cat(chip, ", change ", number));
      auto change = static_cast<Change>(number);
      Report report = report_of_variation(change, chip);
      std::string text = report.text(), rings = report.ir_after("build_rings"), cuda = report.cuda();
      EXPECT_EQ(count_of(text, "not pipelined") + count_of(text, "this load moves"), 0) << text;
      EXPECT_EQ(count_of(rings, "copy_in"), change == Change::small_dot_after ? 4 : 2);
      EXPECT_GT(count_of(rings, "= ring "), count_of(rings, " stages=1 "));
      EXPECT_EQ(count_of(cuda, "wgmma.mma_async") > 0, chip == std::string("sm_90a"));
      // With no wgmma, it takes a window for TMA to bring in the producers.
      if (change != Change::advancing_pointers) {
        EXPECT_EQ(count_of(rings, "filler=prefetch") > 0, chip == std::string("sm_80"));
      }
    }
  }
}

TEST(MatmulVariations, LeaveByTmaInF32AndAsABulkReduce) {
  EXPECT_TRUE(contains(report_of_variation(Change::none, "sm_90a").cuda(), "cp.async.bulk.tensor.2d.global"));
  EXPECT_TRUE(contains(report_of_variation(Change::added_atomically, "sm_90a").cuda(), "cp.reduce.async.bulk.tensor"));
}

TEST(MatmulVariations, CanTakeTheOtherChipsPathsOnHopper) {
  std::string later = report_of_variation(Change::none, "sm_90a", Path::later_chips).cuda();
  EXPECT_TRUE(contains(later, "cp.async.bulk.tensor"));
  EXPECT_TRUE(contains(later, "mma.sync"));
  std::string earlier = report_of_variation(Change::none, "sm_90a", Path::ampere).cuda();
  EXPECT_TRUE(contains(earlier, "cp.async.cg"));
  EXPECT_EQ(count_of(earlier, "mbarrier") + count_of(later + earlier, "wgmma.mma_async"), 0);
}

void unrolled_layers(Tensor x, Tensor w, Tensor y) {
  Tile a = load(whole(x));
  for (int layer = 0; layer < w.constant_size(0); ++layer) a = maximum(dot(a, load(whole(w[layer]))), 0).to(f16);
  store(whole(y), a);
}

/// Three stages of these tiles leave room only for the narrowest staging panels.
void deep_matmul(Tensor a, Tensor b, Tensor c, bool scatters) {
  require(a.size(1) == b.size(0));
  auto A = a.tiles({128, 96}), B = b.tiles({96, 256}), C = c.tiles({128, 256});
  auto [i, j] = grid(C);
  Tile acc = zeros({128, 256}, f32);
  for (Tile k : range(A.count(1))) acc += dot(load(A(i, k)), load(B(k, j)));
  store(scatters ? c.at((i * 128 + arange(128)).unsqueeze(1), j * 256 + arange(256)) : C(i, j), acc);
}

TEST_P(MatmulVariation, StoresThroughNarrowPanels) {
  Array a = array(tabulated(c_rows, k_length, a_element), {c_rows, k_length}, f16);
  Array b = array(tabulated(k_length, c_columns, b_element), {k_length, c_columns}, f16);
  Doubles expected = tabulated(c_rows, c_columns,
                               [](int64_t row, int64_t column) { return expected_element(Change::none, row, column); });
  Kernel kernel(deep_matmul);
  for (DType dtype : {f16, f32}) {
    for (int kind = 0; kind < 3; ++kind) {
      Array c =
          kind == 1 ? filled(1, {c_columns, c_rows}, dtype).permute({1, 0}) : filled(1, {c_rows, c_columns}, dtype);
      kernel(a, b, c, kind == 2);
      EXPECT_TRUE(values_of(c) == expected) << to_string(dtype) << ", kind " << kind;
    }
  }
  Report report = explain(
      [&] {
        kernel(meta({4096, 4096}, f16), meta({4096, 4096}, f16), meta({4096, 4096}, f16), false);
      },
      "sm_90a")[0];
  EXPECT_TRUE(contains(report.text(), "TMA, 3 stages"));
  EXPECT_TRUE(contains(report.ir_after("stage_stores"), "shared f16[16,16]"));
  EXPECT_TRUE(contains(report.text(), "this store leaves in panels of 32 bytes, not 128"));
}

/// Sums over `count` rows of a and b from `start`, and stores as many rows of the result.
void ragged_product(Tensor a, Tensor b, Tensor span, Tensor c) {
  require(a.size(0) == b.size(0));
  grid({1});
  Tile start = span(0), count = span(1), acc = zeros({128, 128}, f32);
  auto A = a.narrow(0, start, count).tiles({64, 128}), B = b.narrow(0, start, count).tiles({64, 128});
  for (Tile k : range(3)) acc += dot(transpose(load(A(k, 0))).fill(0), load(B(k, 0)).fill(0));
  store(c.narrow(0, start, count).tile({128, 128}, {0, 0}), acc);
}

TEST_P(MatmulVariation, StopsAtAnEndThatOnlyTheKernelKnows) {
  constexpr int64_t width = 128;
  Kernel kernel(ragged_product);
  using Span = std::pair<int64_t, int64_t>;
  // The second tensor is shorter than a tile.
  for (int64_t rows : {200, 40}) {
    Array a = array(tabulated(rows, width, a_element), {rows, width}, f16);
    Array b = array(tabulated(rows, width, b_element), {rows, width}, f16);
    for (Span span :
         {Span{0, 1}, {7, 70}, {64, 128}, {150, 90}, {130, 3}, {-20, 100}, {30, 0}, {0, 0}, {-9, 4}, {300, 5}}) {
      int64_t start = span.first, first = std::max<int64_t>(start, 0), end = std::min(start + span.second, rows);
      Doubles expected = tabulated(rows, width, [&](int64_t row, int64_t column) {
        double total = 0;
        for (int64_t k = first; k < end; ++k) total += a_element(k, row - start) * b_element(k, column);
        return row >= first && row < end ? total : 1;
      });
      Array c = filled(1, {rows, width});
      kernel(a, b, array({static_cast<double>(start), static_cast<double>(span.second)}, {2}, i32), c);
      EXPECT_TRUE(values_of(c) == expected) << rows << " rows, from " << start << ", count " << span.second;
    }
  }
}

TEST(MatmulVariations, LeaveARaggedEndToTma) {
  Kernel kernel(ragged_product);
  Array a = meta({4096, 128}, f16), b = meta({4096, 128}, f16);
  Report report = explain([&] { kernel(a, b, meta({2}, i32), meta({4096, 128})); }, "sm_90a")[0];
  // The third coordinate slides the map, which is one tile long.
  EXPECT_TRUE(contains(report.cuda(), "cp.async.bulk.tensor.3d.shared"));
  EXPECT_TRUE(contains(report.cuda(), "cp.async.bulk.tensor.3d.global"));
}

// With an odd number of rows of tiles, a pair's spare block would repeat the last one.
TEST_P(MatmulVariation, AddsEachTileOnceThoughPairsAreAskedFor) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    require(a.size(1) == b.size(0));
    auto A = a.tiles({128, 64}), B = b.tiles({64, 128}), C = c.tiles({128, 128});
    auto [i, j] = grid(C, {.paired = true});
    for (Tile k : range(A.count(1))) atomic_add(C(i, j), dot(load(A(i, k)), load(B(k, j))));
  });
  Array a = filled(1, {384, 128}, f16), b = filled(1, {128, 128}, f16), c = filled(0, {384, 128});
  kernel(a, b, c);
  EXPECT_EQ(values_of(c), Doubles(c.element_count(), 128));
}

TEST_P(MatmulVariation, UnrolledLayersShareTheirMemory) {
  Kernel kernel(unrolled_layers);
  Array x = filled(1, {128, 128}, f16), w = filled(1.0 / 64, {12, 128, 128}, f16), y = filled(0, {128, 128}, f16);
  kernel(x, w, y);
  EXPECT_EQ(values_of(y), Doubles(y.element_count(), 4096));
  for (const char* chip : {"sm_80", "sm_89", "sm_120"})
    EXPECT_EQ(explain([&] { kernel(meta(x.shape(), f16), meta(w.shape(), f16), meta(y.shape(), f16)); }, chip).size(),
              1);
}

TEST_P(MatmulVariation, WorksInACluster) {
  Kernel kernel([](Tensor a, Tensor b, Tensor c) {
    grid({1}, {.blocks = 2});
    Tile acc = zeros({c_rows, c_columns}, f32);
    for (Tile k : range(k_length / 64))
      acc += dot(load(a.tile({c_rows, 64}, {0, k})), load(b.tile({64, c_columns}, {k, 0})));
    store(whole(c), acc);
  });
  if (device().cluster_blocks() < 2) GTEST_SKIP() << "this GPU has no clusters";
  Array c = filled(1, {c_rows, c_columns});
  kernel(array(tabulated(c_rows, k_length, a_element), {c_rows, k_length}, f16),
         array(tabulated(k_length, c_columns, b_element), {k_length, c_columns}, f16), c);
  auto expected = [](int64_t row, int64_t column) { return expected_element(Change::none, row, column); };
  EXPECT_TRUE(values_of(c) == tabulated(c_rows, c_columns, expected));
}

void summed_rows(Tensor x, Tensor y, int stages) {
  auto X = x.tiles({16, 128});
  auto [i] = grid({X.count(0)}, {.stages = stages});
  Tile total = zeros({16, 128}, f32);
  for (Tile k : range(X.count(1))) total += load(X(i, k)).fill(0);
  store(y.tile({16, 1}, {i, 0}), sum(total, 1));
}

TEST_P(MatmulVariation, ALoopWithNoDotObeysItsStages) {
  Kernel kernel(summed_rows);
  Array x = filled(1, {20, 900}), y = filled(0, {20, 1});
  kernel(x, y, 3);
  EXPECT_EQ(values_of(y), Doubles(20, 900));
  Array far = meta({20, 900}), sums = meta({20, 1});
  EXPECT_TRUE(contains(kernel.explain(far, sums, 3).ir_after("build_rings"), "stages=3 filler=prefetch"));
  EXPECT_TRUE(contains(kernel.explain(far, sums, 40).text(), "shared memory has no room for its stages"));
  if (device() == Device::cpu()) return;
  EXPECT_TRUE(contains(warnings_of([&] { kernel(x, y, 40); }), "asks for stages, but no load in a loop can run ahead"));
}

TEST_P(MatmulVariation, AGatherWhoseIndicesAreLoadedBeforeTheLoopHasNoMovingEdge) {
  Kernel kernel([](Tensor x, Tensor indices, Tensor y) {
    Tile rows = load(whole(indices)), total = zeros({4}, f32);
    for ([[maybe_unused]] Tile k : range(x.size(0))) total += load(x.at(rows));
    store(whole(y), total);
  });
  Array y = filled(-1, {4});
  kernel(counting({5}), array({4, 0, 3, 2}, {4}, i32), y);
  EXPECT_EQ(values_of(y), (Doubles{20, 0, 15, 10}));
}

}  // namespace
}  // namespace tegula
