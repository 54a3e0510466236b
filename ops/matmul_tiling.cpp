// Chooses tiles and splits by a model of the time. Its constants were fitted to the times of many plans for the
// problems of `tegula bench --sweep`: with the seeds 8 and 21 on an H200, but for tf32 with 1 to 4 on an H100.
#include "matmul_tiling.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace tegula::ops {
namespace {

constexpr int64_t most_splits = 24;

struct TileSize {
  int64_t m, n, k;
};

/// One way to multiply: the tiles that suit it, and how long an iteration's dot takes.
struct Engine {
  std::span<const TileSize> tiles;
  /// A multiprocessor's multiply-adds in a nanosecond, if it did nothing else.
  double rate;
  /// Reading an operand's element takes as long as this many multiply-adds.
  double read_cost;
  double iteration_nanoseconds;
  bool is_generic;
  /// With no producer warps, a block's waits are hidden only by other blocks. What is left of them costs a
  /// multiprocessor as much as this many more blocks would.
  double unhidden_blocks = is_generic ? 0.4 : 0;
};

constexpr std::array<TileSize, 15> wgmma_tiles{{{128, 256, 64},
                                                {256, 128, 64},
                                                {128, 224, 64},
                                                {128, 192, 64},
                                                {192, 128, 64},
                                                {128, 160, 64},
                                                {128, 128, 64},
                                                {128, 96, 64},
                                                {64, 256, 64},
                                                {64, 192, 64},
                                                {64, 128, 64},
                                                {64, 96, 128},
                                                {64, 64, 128},
                                                {16, 128, 128},
                                                {16, 64, 256}}};
/// 8-bit floats leave out the first, since they need registers for a second accumulator.
constexpr std::array<TileSize, 5> wgmma_byte_tiles{
    {{128, 256, 128}, {128, 192, 128}, {128, 128, 128}, {64, 128, 128}, {64, 64, 128}}};
constexpr std::array<TileSize, 6> wgmma_tf32_tiles{
    {{128, 256, 32}, {128, 128, 32}, {64, 128, 32}, {128, 64, 32}, {64, 64, 64}, {16, 64, 64}}};
/// For a dot that works transposed, because only its first operand lies along K.
constexpr std::array<TileSize, 6> transposed_tf32_tiles{
    {{256, 128, 32}, {128, 128, 32}, {64, 128, 32}, {128, 64, 32}, {64, 64, 64}, {16, 64, 64}}};
constexpr std::array<TileSize, 4> mma_tiles{{{128, 128, 32}, {64, 128, 64}, {64, 64, 32}, {16, 64, 32}}};
constexpr std::array<TileSize, 3> mma_byte_tiles{{{128, 128, 64}, {64, 64, 64}, {16, 64, 64}}};
constexpr std::array<TileSize, 5> word_tiles{{{128, 128, 32}, {128, 64, 16}, {64, 64, 32}, {32, 64, 32}, {16, 64, 32}}};
constexpr std::array<TileSize, 5> f64_tiles{{{64, 128, 16}, {64, 64, 16}, {32, 64, 32}, {32, 32, 32}, {16, 64, 32}}};

Engine engine_for(const Array& a, const Array& b, bool tf32) {
  bool is_a_fast = is_fast_dot_operand(a, -1), is_b_fast = is_fast_dot_operand(b, -2);
  switch (size_of(a.dtype())) {
    case 1:
      if (!is_a_fast || !is_b_fast) return {mma_byte_tiles, 2600, 20, 25, true};
      return {std::span(wgmma_byte_tiles).subspan(is_float(a.dtype()) ? 1 : 0), 8720, 28, 0, false};
    case 2:
      return is_a_fast && is_b_fast ? Engine{wgmma_tiles, 4360, 14, 0, false} : Engine{mma_tiles, 1300, 10, 25, true};
    case 4:
      if (!tf32) return {word_tiles, 231, 10, 20, true};
      if (!is_a_fast && !is_b_fast) return {word_tiles, 600, 2, 30, true};
      return {is_b_fast ? wgmma_tf32_tiles : transposed_tf32_tiles, 2100, 8, 16, false};
    default: return {f64_tiles, 367, 24, 4, true, 0.75};
  }
}

/// Of two things that overlap, though not perfectly.
double overlapped(double a, double b) { return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b)); }

double real(int64_t number) { return static_cast<double>(number); }

class TimeModel {
 public:
  TimeModel(const Array& a, const Array& b, const Engine& engine)
      : engine_(engine),
        rows_(std::max<int64_t>(a.size(-2), 1)),
        columns_(std::max<int64_t>(b.size(-1), 1)),
        depth_(std::max<int64_t>(a.size(-1), 1)),
        bytes_(size_of(a.dtype())),
        processors_(a.device().multiprocessors()),
        a_waste_(waste_of(a)),
        b_waste_(waste_of(b)),
        b_lies_along_n_(b.strides().back() == 1) {
    for (int axis = 0; axis + 2 < a.rank(); ++axis) batches_ *= std::max<int64_t>(a.size(axis), 1);
  }

  int64_t tiles(const TileSize& tile) const { return batches_ * ceil_div(rows_, tile.m) * ceil_div(columns_, tile.n); }

  /// Leaves out what is the same for all plans.
  double nanoseconds(const MatmulPlan& plan) const {
    // The rates are in bytes a nanosecond, for the card.
    constexpr double l2_rate = 15200, memory_rate = 3400, parts_rate = 2810, sum_start = 920, pair_start = 250;
    const auto& [m, n, k, paired, is_generic] = plan.tiling;
    int64_t down = ceil_div(rows_, m), across = ceil_div(columns_, n);
    int64_t tiles = batches_ * (paired ? down + down % 2 : down) * across;
    double rounds = real(ceil_div(tiles * plan.splits, processors_));
    double loop = real(ceil_div(ceil_div(depth_, k), plan.splits)) * iteration(plan.tiling);
    double stored = real(plan.splits > 1 ? std::max<int64_t>(bytes_, 4) : bytes_);
    double busiest = (rounds + engine_.unhidden_blocks) * loop + rounds * epilogue(real(m * n) * stored);

    double lines = real(rows_) / real(down) * a_waste_ + real(columns_) / real(across) * b_waste_ * share_of_b(paired);
    double from_l2 = real(tiles) * real(depth_ * bytes_) * lines / l2_rate, results = real(batches_ * rows_ * columns_);
    double memory = (real(batches_ * (rows_ + columns_)) * real(depth_) + results) * real(bytes_) / memory_rate;
    double time = overlapped(overlapped(busiest, from_l2), memory);
    if (plan.splits > 1) time += sum_start + results * real(plan.splits) * stored / parts_rate;
    return time + (paired ? pair_start : 0);
  }

 private:
  /// Each of two paired blocks loads half of b's tile, and that takes a little more than half as long.
  static double share_of_b(bool paired) { return paired ? 0.535 : 1; }

  double iteration(const MatmulTiling& tiling) const {
    constexpr double load_rate = 200, pair_iteration = 29;
    const auto& [m, n, k, paired, is_generic] = tiling;
    // Such a tile of b comes in narrow panels, which TMA loads slowly.
    bool is_narrow = b_lies_along_n_ && n * bytes_ % 128 != 0;
    double lines = real(std::min(m, rows_)) * a_waste_ +
                   real(std::min(n, columns_)) * (b_waste_ + (is_narrow ? 1.77 : 0)) * share_of_b(paired);
    double loads = lines * real(depth_ * bytes_) / real(ceil_div(depth_, k)) / load_rate;
    double dot = (real(m * n) + engine_.read_cost * real(m + n)) * real(k) / engine_.rate;
    return overlapped(dot + engine_.iteration_nanoseconds + (paired ? pair_iteration : 0), loads);
  }

  /// With the start of the next tile. Rows that end within a sector are stored more slowly.
  double epilogue(double bytes) const {
    constexpr double store_rate = 63, tile_start = 190;
    return tile_start + bytes / store_rate * (columns_ * bytes_ % 32 != 0 ? 1.56 : 1);
  }

  /// Rows that straddle cache lines, or sectors, load as slowly as if they were this many times as long.
  static double waste_of(const Array& x) {
    int64_t pitch = std::max(x.strides().back(), x.strides().end()[-2]) * size_of(x.dtype());
    return pitch % 32 != 0 ? 2.34 : pitch % 128 != 0 ? 1.33 : 1;
  }

  const Engine& engine_;
  int64_t rows_, columns_, depth_, bytes_, processors_, batches_ = 1;
  double a_waste_, b_waste_;
  bool b_lies_along_n_;
};

/// A single row only streams `b`, in tiles that are long in the direction in which it lies.
MatmulPlan plan_one_row(const Array& b) {
  int64_t vector = vector_elements(b.dtype()), depth = b.size(-2), batches = 1;
  bool lies_along_k = b.strides().end()[-2] == 1;
  MatmulTiling tiling{1, 8 * vector, 128, false, true};
  if (lies_along_k) tiling = {1, 4, std::max(covering(depth, 256 * vector), 32 * vector), false, true};
  for (int axis = 0; axis + 2 < b.rank(); ++axis) batches *= b.size(axis);
  int64_t tiles = std::max<int64_t>(batches * ceil_div(b.size(-1), tiling.n), 1);
  int64_t filling = (lies_along_k ? 2 : 4) * b.device().multiprocessors() / tiles;
  return {tiling, std::max<int64_t>(std::min({filling, ceil_div(depth, tiling.k), 2 * most_splits}), 1)};
}

}  // namespace

MatmulPlan plan_matmul(const Array& a, const Array& b, bool tf32) {
  constexpr int64_t least_steps = 2;
  Engine engine = engine_for(a, b, tf32);
  if (a.size(-2) == 1 && (engine.is_generic || a.dtype() == f32)) return plan_one_row(b);
  TimeModel model(a, b, engine);
  int64_t rows = a.size(-2), processors = a.device().multiprocessors();
  MatmulPlan best{};
  double least = INFINITY;
  auto consider = [&](const MatmulPlan& plan) {
    double time = model.nanoseconds(plan);
    if (time >= least) return;
    best = plan;
    least = time;
  };
  for (const TileSize& tile : engine.tiles) {
    const auto& [m, n, k] = tile;
    MatmulTiling tiling{m, n, k, false, engine.is_generic};
    consider({tiling, 1});
    // Without producer warps, it takes several blocks on a multiprocessor to keep it busy.
    int64_t slots = engine.is_generic ? 4 * processors : processors;
    int64_t filling = std::min({slots / model.tiles(tile), ceil_div(a.size(-1), k) / least_steps, most_splits});
    if (filling > 1) consider({tiling, filling});
    if (filling > 3) consider({tiling, filling / 2});
    // Multicast pairs rows of tiles. Three warpgroups have no registers left for it, and nor have the two accumulators
    // of 8-bit floats.
    bool has_registers = m != 192 && (size_of(a.dtype()) > 1 || !is_float(a.dtype()));
    if (!engine.is_generic && has_registers && m >= 64 && rows > m) consider({{m, n, k, true, false}, 1});
  }
  return best;
}

}  // namespace tegula::ops
