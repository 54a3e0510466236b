#pragma once

#include <numeric>

#include "common.h"

namespace tegula::ops {

struct AttentionTiling {
  /// The queries in a block, and the keys in one iteration of its loop.
  int64_t rows, keys;
  /// Whether the tiles were tuned for `generic_dots`.
  bool is_generic = true;

  bool operator==(const AttentionTiling&) const = default;
};

struct AttentionPlan {
  AttentionTiling tiling;
  /// Into how many parts the keys are cut, so that few queries can fill the card.
  int64_t splits;
  /// The expected time, in no particular unit.
  double cost;
};

/// The extent of the tile that holds a head of this size.
int64_t padded_head(int64_t size);

/// Under a causal mask the last tile of queries sees the most keys, so it should be full, and the first one partial.
/// This is how many rows before the first query the tiles then start. `Number` is `Tile` in a kernel.
template <class Number>
Number causal_lead(const Number& queries, const AttentionTiling& tiling) {
  // Any other shift would make the diagonal cut more tiles.
  int64_t step = std::gcd(tiling.rows, tiling.keys);
  return (tiling.rows - 1 - (queries + (tiling.rows - 1)) % tiling.rows) / step * step;
}

/// The plans, fastest first by estimate. Only the compiler can say whether one fits the chip.
std::vector<AttentionPlan> plan_attention(const Array& q, const Array& k, const Array& v, bool causal);

}  // namespace tegula::ops
