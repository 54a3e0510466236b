#include "attention_tiling.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace tegula::ops {
namespace {

constexpr int64_t most_key_parts = 128;

struct AttentionCandidate {
  /// The widest head for which this tiling fits in registers.
  int64_t head;
  AttentionTiling tiling;
  /// Its share of the best tile's rate, when the card is full.
  double efficiency;
  /// Starting and ending a tile takes as long as this many more keys.
  int64_t start;
};

/// The numbers were fitted to an H200's times for the problems of `tegula bench --sweep`, with the seeds 8 and 21.
constexpr std::array<AttentionCandidate, 9> hopper_attention_tiles{{{128, {192, 128, false}, 1, 64},
                                                                    {128, {192, 96, false}, 0.94, 53},
                                                                    {128, {192, 64, false}, 0.857, 32},
                                                                    {128, {128, 128, false}, 0.822, 47},
                                                                    {128, {128, 64, false}, 0.707, 23},
                                                                    {128, {64, 128, false}, 0.544, 39},
                                                                    {128, {64, 64, false}, 0.579, 9},
                                                                    {256, {128, 64, false}, 0.694, 134},
                                                                    {256, {64, 64, false}, 0.489, 90}}};
constexpr std::array<AttentionCandidate, 4> generic_attention_tiles{
    {{128, {128, 64}, 1, 64}, {128, {64, 64}, 0.9, 64}, {256, {64, 32}, 0.7, 32}, {256, {16, 32}, 0.25, 32}}};
constexpr std::array<AttentionCandidate, 2> wide_attention_tiles{{{128, {32, 32}, 1, 32}, {256, {16, 16}, 0.5, 16}}};

/// The time of a plan's main kernel, counted in scores.
double cost_of(const AttentionCandidate& candidate, const Array& q, const Array& k, bool causal, int64_t splits) {
  // A tile that the diagonal cuts is slower.
  constexpr int64_t diagonal_keys = 64;
  const auto& [head, tiling, efficiency, start] = candidate;
  int64_t row_tiles = ceil_div(q.size(2), tiling.rows), tiles = q.size(0) * q.size(1) * row_tiles * splits;
  int64_t processors = q.device().multiprocessors(),
          longest = ceil_div(k.size(2), splits * tiling.keys) * tiling.keys + start;
  auto keys = static_cast<double>(ceil_div(tiles, processors) * longest);
  if (causal) {
    // The blocks share the work evenly, unless the longest tile takes longer than a share.
    int64_t average = std::min(k.size(2), (row_tiles + 1) * tiling.rows / 2 - causal_lead(q.size(2), tiling));
    int64_t past_diagonal = (tiling.keys - std::gcd(tiling.rows, tiling.keys)) / 2;
    int64_t share = tiles * (average / splits + past_diagonal + start + diagonal_keys) / processors;
    keys = std::pow(std::pow(share, 6) + std::pow(longest, 6), 1.0 / 6);
  }
  return keys * static_cast<double>(tiling.rows) / efficiency;
}

/// A few queries only stream the cache. Memory's latency decides, so small blocks with no producer warps are fastest,
/// two to a multiprocessor unless the heads are wide. Joining parts takes another launch, so keys are split only as far
/// as filling the card needs.
AttentionPlan decoding_plan(const Array& q, const Array& k, const Array& v) {
  int64_t heads = std::max<int64_t>(q.size(0) * q.size(1), 1), processors = q.device().multiprocessors();
  bool is_wide = std::max(q.size(3), v.size(3)) > 128;
  int64_t filling = (is_wide ? 1 : 2) * processors / heads, least_keys = 2 * heads < processors ? 64 : 512;
  int64_t splits =
      k.size(2) <= 256 ? 1 : std::clamp<int64_t>(std::min(filling, k.size(2) / least_keys), 1, most_key_parts);
  // A block that has a multiprocessor to itself needs more keys in flight.
  bool is_alone = splits == 1 && heads <= processors && k.size(2) > 512;
  return {{16, !is_wide && (is_alone || heads > 3 * processors) ? 128 : 64}, splits, 0};
}

}  // namespace

int64_t padded_head(int64_t size) {
  int64_t step = size > 64 ? 32 : 16;
  return std::max<int64_t>(ceil_div(size, step), 1) * step;
}

std::vector<AttentionPlan> plan_attention(const Array& q, const Array& k, const Array& v, bool causal) {
  // `split_overhead` is the cost of the kernel that joins the parts, counted in scores.
  constexpr int64_t least_steps = 4;
  constexpr double split_overhead = 4.0 * 128 * 128;
  bool uses_wgmma =
      size_of(q.dtype()) <= 2 && is_fast_dot_operand(q, 3) && is_fast_dot_operand(k, 3) && is_fast_dot_operand(v, 2);
  std::span<const AttentionCandidate> candidates = generic_attention_tiles;
  if (uses_wgmma) candidates = hopper_attention_tiles;
  if (size_of(q.dtype()) > 2) candidates = wide_attention_tiles;

  std::vector<AttentionPlan> plans;
  plans.reserve(2 * candidates.size());
  for (const AttentionCandidate& candidate : candidates) {
    if (std::max(q.size(3), v.size(3)) > candidate.head) continue;
    const AttentionTiling& tiling = candidate.tiling;
    int64_t row_tiles = ceil_div(q.size(2), tiling.rows),
            tiles = std::max<int64_t>(q.size(0) * q.size(1) * row_tiles, 1);
    int64_t seen = causal ? std::min(k.size(2), (row_tiles + 1) * tiling.rows / 2) : k.size(2);
    int64_t fitting = std::clamp<int64_t>(
        std::min(q.device().multiprocessors() / tiles, seen / tiling.keys / least_steps), 1, most_key_parts);
    for (int64_t splits : {int64_t{1}, fitting}) {
      double cost = cost_of(candidate, q, k, causal, splits) + (splits > 1 ? split_overhead : 0);
      plans.insert(std::ranges::upper_bound(plans, cost, {}, &AttentionPlan::cost), {tiling, splits, cost});
      if (fitting == 1) break;
    }
  }
  if (uses_wgmma && q.size(2) <= 16) plans.insert(plans.begin(), decoding_plan(q, k, v));
  return plans;
}

}  // namespace tegula::ops
