// What attention's forward and backward kernels must agree on: which scores are hidden, and which weights are dropped.
#pragma once

#include "packed_sequences.h"

namespace tegula::ops {

/// What a kernel is compiled for, beside its tiles.
struct ScoreRules {
  bool causal, from_bottom_right;
  /// For a negative scale: the largest score must stay the largest when it is multiplied by the unit.
  bool negates;
  /// Whether all the queries have the same mask, so that a tile needs only one row of it.
  bool mask_is_one_row;
  bool operator==(const ScoreRules&) const = default;
};

/// In a kernel: the parameters with which each of attention's kernels starts. `AttentionCall` describes them.
struct AttentionInputs {
  Tensor q, k, v;
  MaybeTensor mask, seeds, slots;
  Tile scale, unit, dropout;
  ScoreRules rules;

  void require_matching_sizes() const;
  bool adds_mask() const { return mask && is_float(mask->dtype()); }
  /// 2^x. With 16-bit tensors every weight is rounded to 16 bits, and so need not be precise.
  Tile power(const Tile& x) const { return size_of(q.dtype()) == 2 ? fast::exp2(x) : exp2(x); }
  /// `x` times the factor that makes up for the dropped weights.
  Tile compensated(const Tile& x) const { return seeds ? x * where(dropout < 1, 1 / (1 - dropout), 0) : x; }
};

/// In a kernel: the scores of one head of one sequence, in tiles of `queries` by `keys`, or transposed if `keys_first`.
/// Tile (i, j) is that of the i-th queries and the j-th keys, in either order.
class ScoreTiles {
 public:
  ScoreTiles(const AttentionInputs& in, const Sequence& sequence, const Tile& batch, const Tile& head, int64_t queries,
             int64_t keys, bool keys_first = false);

  /// Makes the first tile of queries start `lead` rows before the first query, as `causal_lead` advises.
  void start_early(const Tile& lead) { lead_ = lead; }
  Tile first_query_of(const Tile& i) const { return i * queries_ - lead_; }

  /// How many tiles of keys the i-th queries can see, and the first tile of queries that can see the j-th keys.
  Tile key_tiles_seen_by(const Tile& i) const;
  Tile first_query_tile_seeing(const Tile& j) const;

  /// The scores, from the products of the queries and the keys. Those that a mask of bools hides are -infinity.
  Tile scores(Tile products, const Tile& i, const Tile& j) const;
  /// `x`, with `filler` where a causal call hides a key.
  Tile without_future(const Tile& x, double filler, const Tile& i, const Tile& j) const;
  /// `x`, with zeros where dropout drops a weight.
  Tile kept(const Tile& x, const Tile& i, const Tile& j) const;

  /// Loads the i-th queries' elements of `x` (B,H,L), or `filler`, in the shape that broadcasts against a tile.
  Tile of_queries(const Tensor& x, const Tile& i, double filler = 0) const {
    return by_query(load(sequence_.queries_of(x[batch_][head_]).window({queries_}, {first_query_of(i)})).fill(filler));
  }

 private:
  Tile by_query(const Tile& x) const { return keys_first_ ? x : x.unsqueeze(1); }
  Tile by_key(const Tile& x) const { return keys_first_ ? x.unsqueeze(1) : x; }
  /// Under a causal mask, the last key that this query sees.
  Tile diagonal(const Tile& query) const;

  const AttentionInputs& in_;
  const Sequence& sequence_;
  Tile batch_, head_, lead_;
  int64_t queries_, keys_;
  bool keys_first_;
  std::array<Tile, 2> hash_keys_;
};

}  // namespace tegula::ops
