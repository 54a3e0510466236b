#include "passes/analysis/coalesced.h"

#include <algorithm>
#include <cmath>

#include "passes/analysis/access_cost.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

constexpr int max_warps = 32;

bool wastes_little(int64_t needed, int64_t padded) { return 4 * padded <= 5 * needed; }

/// Hands out a tile's axes to registers and threads, one digit after another.
class Allotment {
 public:
  Allotment(const AccessPattern& pattern, AxisLimits limits)
      : shape_(pattern.shape),
        order_(pattern.axes_by_stride()),
        limits_(std::move(limits)),
        covered_(shape_.size(), 1) {
    limits_.resize(shape_.size());
  }

  int fastest_axis() const { return order_[0]; }

  void add(Level level, int axis, int64_t extent) {
    digits_[level].push_back({extent, axis, covered_[axis]});
    covered_[axis] *= extent;
    if (level == Level::lanes) limits_[axis].lanes /= extent;
  }

  void add_runs() {
    for (int axis : order_) {
      int64_t extent = std::min(limits_[axis].run, limits_[axis].span) / covered_[axis];
      if (extent > 1 && shape_[axis] % (extent * covered_[axis]) == 0) add(Level::registers, axis, extent);
    }
  }

  /// Spreads `count` lanes or warps over the axes, in three rounds: with at most `first_share` along the fastest axis,
  /// then without that limit, then at any cost in padding. Any that remain hold copies.
  void spread(Level level, int64_t count, int64_t first_share) {
    for (int axis : order_) count /= take(level, axis, count, axis == order_[0] ? first_share : count, false);
    for (int axis : order_) count /= take(level, axis, count, count, false);
    for (int axis : order_) count /= take(level, axis, count, count, true);
    digits_[level].push_back({count});
  }

  Distribution finish() {
    for (int axis : order_) add(Level::registers, axis, room(axis));
    return {shape_, digits_};
  }

 private:
  int64_t room(int axis) const { return ceil_div(shape_[axis], covered_[axis]); }

  /// Gives an axis the largest factor of `count`, up to `most`, that pads it little (or by any amount, with
  /// `at_any_waste`). Returns that factor.
  int64_t take(Level level, int axis, int64_t count, int64_t most, bool at_any_waste) {
    const AxisLimit& limit = limits_[axis];
    if (level != Level::lanes && limit.stays_in_warp) return 1;
    if (level == Level::lanes) most = std::min(most, limit.lanes);
    int64_t needed = room(axis), extent = std::min({count, most, limit.span / covered_[axis], 2 * needed - 1});
    while (extent > 1 && (count % extent != 0 || !(at_any_waste || wastes_little(needed, round_up(needed, extent))))) {
      --extent;
    }
    if (extent > 1) add(level, axis, extent);
    return std::max<int64_t>(extent, 1);
  }

  const Shape& shape_;
  std::vector<int> order_;
  AxisLimits limits_;
  Shape covered_;
  Digits digits_;
};

}  // namespace

Distribution coalesced(const AccessPattern& pattern, const CoalescingOptions& options) {
  int64_t elements = product(pattern.shape);
  if (elements == 1) return Distribution::everywhere(pattern.shape, options.warps, options.blocks);
  int64_t width = pattern.vector_width();
  Allotment allotment(pattern, options.limits);
  allotment.add(Level::registers, allotment.fastest_axis(), width);
  allotment.add_runs();
  allotment.spread(Level::lanes, warp_size,
                   options.one_line_wide ? cache_line_bytes / (width * pattern.element_bytes) : warp_size);
  allotment.spread(Level::warps, options.warps, options.warps);
  allotment.spread(Level::blocks, options.blocks, options.blocks);
  return allotment.finish();
}

int suitable_warps(const AccessPattern& pattern, const AxisLimits& limits, bool only_moves_data) {
  constexpr int small_block = 4;
  int64_t enough_elements = std::clamp<int64_t>(4 * pattern.vector_width(), 8, 32);
  // Small elements that move one by one, as in rows of odd length, must still keep as many bytes in flight as vectors.
  bool is_contiguous = !pattern.shape.empty() && pattern.offsets.axes[pattern.axes_by_stride()[0]].stride == 1;
  if (only_moves_data && is_contiguous && pattern.element_bytes <= 2) enough_elements = 32;
  // A single warp needs the least padding, so it is the baseline against which the padding of more warps is judged.
  int64_t least_slots = int64_t{coalesced(pattern, {1, limits}).registers()} * warp_size;
  for (int warps = max_warps; warps > 1; warps /= 2) {
    int64_t registers = coalesced(pattern, {warps, limits}).registers();
    bool keeps_busy = wastes_little(least_slots, registers * warps * warp_size);
    if (keeps_busy && (registers >= enough_elements || warps <= small_block)) return warps;
  }
  return 1;
}

ClusterShape suitable_cluster(const AccessPattern& pattern, const AxisLimits& limits, int least_blocks, int most_blocks,
                              int warps, const ir::Thresholds& thresholds) {
  // The cost is the padded size of the tile, with a penalty for each doubling away from the usual shape.
  int best_elements = thresholds.long_row_elements_per_thread, usual_warps = thresholds.long_row_warps;
  ClusterShape best{};
  double least_cost = INFINITY;
  for (int each_warps : warps > 0 ? std::vector{warps} : std::vector{4, 8, 16, 32}) {
    for (int blocks = least_blocks; blocks <= most_blocks; ++blocks) {
      double registers = coalesced(pattern, {.warps = each_warps, .limits = limits, .blocks = blocks}).registers();
      double cost = registers * each_warps * blocks *
                    (1 + std::abs(std::log2(registers / best_elements)) / 2 +
                     std::pow(std::log2(1.0 * each_warps / usual_warps), 2) / 8);
      if (cost >= least_cost) continue;
      best = {blocks, each_warps};
      least_cost = cost;
    }
  }
  return best;
}

}  // namespace tegula::passes
