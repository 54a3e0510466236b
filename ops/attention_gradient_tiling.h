#pragma once

#include "attention_call.h"

namespace tegula::ops {

struct GradientTiling {
  /// The rows of the side that a block owns, and those of the other side that one iteration of its loop takes.
  int64_t owned, step;
  /// Whether the tiles were tuned for `generic_dots`.
  bool is_generic = true;
  /// 0 lets the compiler choose.
  int threads = 0;

  GridOptions grid_options() const { return {.threads = threads, .generic_dots = is_generic}; }
  bool operator==(const GradientTiling&) const = default;
};

/// Whether the tensors reach wgmma by TMA.
bool has_fast_operands(const AttentionCall& call);
/// Whether the sums of dk and dv fit in one block's registers together.
bool holds_both_sums(const AttentionCall& call);

/// The tilings for blocks that own keys, or queries, best first. Only the compiler can say whether one fits the chip.
std::vector<GradientTiling> gradient_tilings(const AttentionCall& call, bool owns_keys);

/// Among how many blocks to divide the query heads that share a tile of keys, so that few key heads can fill the card.
/// It divides their number.
int64_t blocks_per_group(const AttentionCall& call, int64_t tile_rows);

}  // namespace tegula::ops
