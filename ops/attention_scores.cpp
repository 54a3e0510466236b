#include "attention_scores.h"

#include <cmath>

namespace tegula::ops {

void AttentionInputs::require_matching_sizes() const {
  require(k.size(3) == q.size(3));
  for (int axis = 0; axis < 3; ++axis) require(v.size(axis) == k.size(axis));
  if (!mask) return;
  for (int axis = 0; axis < 3; ++axis) require(mask->size(axis) == q.size(axis));
  require(mask->size(3) == k.size(2));
}

ScoreTiles::ScoreTiles(const AttentionInputs& in, const Sequence& sequence, const Tile& batch, const Tile& head,
                       int64_t queries, int64_t keys, bool keys_first)
    : in_(in),
      sequence_(sequence),
      batch_(batch),
      head_(head),
      lead_(zeros({}, i64)),
      queries_(queries),
      keys_(keys),
      keys_first_(keys_first) {
  if (!in.seeds) return;
  Tile seed = load(in.seeds->at(batch, head)).fill(0);
  hash_keys_ = {random_bits(seed, 0), random_bits(seed, 1)};
}

Tile ScoreTiles::diagonal(const Tile& query) const {
  return in_.rules.from_bottom_right ? query + (sequence_.key_count - sequence_.query_count) : query;
}

Tile ScoreTiles::key_tiles_seen_by(const Tile& i) const {
  Tile all = (sequence_.key_count + (keys_ - 1)) / keys_;
  if (!in_.rules.causal) return all;
  Tile end = diagonal(first_query_of(i + 1));
  return minimum(all, ceil_div(in_.rules.from_bottom_right ? maximum(end, 0) : end, keys_));
}

Tile ScoreTiles::first_query_tile_seeing(const Tile& j) const {
  if (!in_.rules.causal) return zeros({}, i64);
  return maximum(j * keys_ - diagonal(-lead_), 0) / queries_;
}

Tile ScoreTiles::scores(Tile products, const Tile& i, const Tile& j) const {
  if (in_.rules.negates) products = -products;
  if (!in_.mask) return products;
  Tensor mask = (*in_.mask)[batch_][head_];
  // The products say which elements are absent, so the mask need not.
  Tile given;
  if (in_.rules.mask_is_one_row) {
    given = by_key(load(mask[0].tile({keys_}, {j})).fill(0));
  } else {
    Tile rows = load(mask.window({queries_, keys_}, {first_query_of(i), j * keys_})).fill(0);
    given = keys_first_ ? transpose(rows) : rows;
  }
  return in_.adds_mask() ? products * in_.scale + given.to(products.dtype()) : where(given, products, -INFINITY);
}

Tile ScoreTiles::without_future(const Tile& x, double filler, const Tile& i, const Tile& j) const {
  if (!in_.rules.causal) return x;
  Tile is_seen = j * keys_ + by_key(arange(keys_)) <= diagonal(first_query_of(i) + by_query(arange(queries_)));
  return where(is_seen, x, filler);
}

// Philox for each weight would cost several times the rest of the kernel. So Philox gives each head two keys, and a
// weight's bits are a keyed hash of its position, with the multipliers of MurmurHash3's finaliser.
Tile ScoreTiles::kept(const Tile& x, const Tile& i, const Tile& j) const {
  if (!in_.seeds) return x;
  // With these steps, no two positions in a square of 65536 have the same counter.
  constexpr uint32_t key_step = 0x9e3779b9, query_step = key_step * 65537;
  Tile query = (sequence_.first_query + first_query_of(i) + by_query(arange(queries_))).to(u32);
  Tile key = (sequence_.first_key + j * keys_ + by_key(arange(keys_))).to(u32);
  Tile bits = (query * query_step + hash_keys_[0]) + key * key_step;
  bits = (bits ^ (bits >> 16) ^ hash_keys_[1]) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
  return where(bits >= (in_.dropout * 0x1p32F).to(u32), x, 0);
}

}  // namespace tegula::ops
