#include "matmul_tiling.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace tegula::ops {
namespace {

struct Candidate {
  int64_t m, n;
  /// Its share of the best tile's rate, when the card is full.
  double efficiency;
};

constexpr std::array<Candidate, 5> hopper_tiles{
    {{128, 256, 1}, {128, 192, 0.97}, {128, 128, 0.92}, {64, 128, 0.7}, {64, 64, 0.45}}};
/// These tiles are smaller, since an 8-bit float dot needs registers for a second accumulator.
constexpr std::array<Candidate, 4> hopper_fp8_tiles{{{128, 192, 1}, {128, 128, 0.92}, {64, 128, 0.6}, {64, 64, 0.4}}};
constexpr std::array<Candidate, 3> generic_tiles{{{128, 128, 1}, {64, 64, 0.6}, {16, 64, 0.25}}};

}  // namespace

MatmulPlan plan_matmul(const Array& a, const Array& b, bool tf32) {
  // `tile_overhead` is a tile's fixed cost, in iterations along K. `split_overhead` is the cost of the kernel that sums
  // the parts, in iterations times a tile's elements.
  constexpr double tile_overhead = 3, split_overhead = 8.0 * 128 * 128;
  int64_t rows = a.size(-2), columns = b.size(-1), bytes = size_of(a.dtype()), batches = 1,
          processors = a.device().multiprocessors();
  for (int axis = 0; axis + 2 < a.rank(); ++axis) batches *= a.size(axis);
  bool is_hopper = (bytes <= 2 || (tf32 && bytes == 4)) && is_fast_dot_operand(a, a.rank() - 1) &&
                   is_fast_dot_operand(b, b.rank() - 2);
  std::span<const Candidate> candidates = generic_tiles;
  if (is_hopper)
    candidates = bytes == 1 && is_float(a.dtype()) ? std::span<const Candidate>(hopper_fp8_tiles) : hopper_tiles;
  if (bytes == 8) candidates = candidates.subspan(1);
  int64_t k = (is_hopper ? 128 : 64) / bytes, steps = ceil_div(a.size(-1), k);

  auto is_off_line = [&](const Array& x) {
    return std::max(x.strides().back(), x.strides().end()[-2]) * bytes % 128 != 0;
  };
  bool straddles_lines = is_off_line(a) || is_off_line(b);
  MatmulPlan best{};
  double least = INFINITY;
  for (const auto& [m, n, efficiency] : candidates) {
    int64_t tiles = std::max<int64_t>(batches * ceil_div(rows, m) * ceil_div(columns, n), 1);
    for (int64_t splits : {int64_t{1}, std::max<int64_t>(std::min(processors / tiles, steps / 4), 1)}) {
      auto waves = static_cast<double>(ceil_div(tiles * splits, processors));
      double cost = waves * (static_cast<double>(ceil_div(steps, splits)) + tile_overhead) *
                        static_cast<double>(m * n) / efficiency +
                    (splits > 1 ? split_overhead : 0);
      if (cost >= least) continue;
      // Multicast pairs rows of tiles. With an odd number of rows the last is computed twice, which is affordable only
      // if there are many.
      best = {{m, n, k, is_hopper && straddles_lines && (ceil_div(rows, m) % 2 == 0 || rows > 16 * m), !is_hopper},
              splits};
      least = cost;
    }
  }
  return best;
}

}  // namespace tegula::ops
