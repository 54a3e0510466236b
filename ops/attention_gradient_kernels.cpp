#include "attention_gradient_kernels.h"

#include <cmath>
#include <numbers>

#include "attention_tiling.h"

namespace tegula::ops {
namespace {

/// In a kernel: the backward pass's inputs beside those of the forward pass.
struct GradientInputs {
  Tensor g, offsets, deltas;
  MaybeTensor remainder;

  void require_to_match(const AttentionInputs& in) const {
    in.require_matching_sizes();
    require(g.size(2) == in.q.size(2) && g.size(3) == in.v.size(3));
    require(offsets.size(2) == in.q.size(2) && deltas.size(2) == in.q.size(2));
    if (remainder) require(remainder->size(2) == in.q.size(2));
  }
};

/// In a kernel: the terms of one tile of queries, which turn its scores into weights and their gradients.
class RowTerms {
 public:
  RowTerms(const AttentionInputs& in, const GradientInputs& given, const ScoreTiles& tiles, const Tile& i)
      : in_(in), given_(given), tiles_(tiles), i_(i) {}

  Tile weights(const Tile& products, const Tile& j) const {
    // A row past the last query has products of 0, but an added mask could still make its weights overflow.
    Tile scores = tiles_.scores(products, i_, j);
    Tile offset = tiles_.of_queries(given_.offsets, i_, in_.adds_mask() ? INFINITY : 0);
    Tile exponents = given_.remainder ? ((scores - offset) - tiles_.of_queries(*given_.remainder, i_)) * in_.unit
                                      : scores * in_.unit - offset;
    // Hiding the future last keeps the exponentials out of the code that is compiled both with and without its mask.
    return tiles_.without_future(in_.power(exponents), 0, i_, j);
  }

  /// `pulls` are the products of g and the values.
  Tile score_gradients(const Tile& weights, const Tile& pulls, const Tile& j) const {
    return weights * (tiles_.kept(in_.compensated(pulls), i_, j) - tiles_.of_queries(given_.deltas, i_));
  }

 private:
  const AttentionInputs& in_;
  const GradientInputs& given_;
  const ScoreTiles& tiles_;
  Tile i_;
};

}  // namespace

void row_terms_kernel(Tensor out, Tensor g, Tensor log_sum_exp, const MaybeTensor& of_log_sum_exp, bool adds_mask,
                      Tensor offsets, Tensor deltas, const MaybeTensor& dq_sums, const MaybeTensor& dense_g) {
  constexpr int64_t rows = 32;
  require_same_shape(out, g);
  int64_t width = padded_head(out.constant_size(3));
  DType working = working_type(out.dtype());
  auto [b, h, i] = grid({out.size(0), out.size(1), ceil_div(out.size(2), rows)});
  Tile above = load(g[b][h].tile({rows, width}, {i, 0}));
  Tile delta = sum(load(out[b][h].tile({rows, width}, {i, 0})).to(working) * above.to(working), 1).squeeze(1);
  if (of_log_sum_exp) delta = delta - load((*of_log_sum_exp)[b][h].tile({rows}, {i}));
  store(deltas[b][h].tile({rows}, {i}), delta);
  // A row that sees no key has a log-sum-exp of -inf, as its scores are. Subtracting +inf gives weights of 0, not NaN.
  Tile offset = load(log_sum_exp[b][h].tile({rows}, {i}));
  store(offsets[b][h].tile({rows}, {i}),
        where(offset == -INFINITY, INFINITY, adds_mask ? offset : offset * std::numbers::log2e));
  if (dq_sums) store((*dq_sums)[b][h].tile({rows, padded_head(dq_sums->constant_size(3))}, {i, 0}), 0);
  if (dense_g) store((*dense_g)[b][h].tile({rows, width}, {i, 0}), above);
}

void key_gradients_kernel(Tensor q, Tensor k, Tensor v, const MaybeTensor& mask, const MaybeTensor& seeds,
                          const MaybeTensor& slots, Tile scale, Tile unit, Tile dropout, ScoreRules rules, Tensor g,
                          Tensor offsets, Tensor deltas, const MaybeTensor& remainder, GradientTiling t,
                          bool has_one_head, const MaybeTensor& dq_sums, const MaybeTensor& dk, const MaybeTensor& dv) {
  AttentionInputs in{q, k, v, mask, seeds, slots, scale, unit, dropout, rules};
  GradientInputs given{g, offsets, deltas, remainder};
  given.require_to_match(in);
  if (dq_sums) require_same_shape(q, *dq_sums);
  if (dk) require(dk->size(2) == k.size(2) && dk->size(3) == k.size(3));
  if (dv) require(dv->size(2) == v.size(2) && dv->size(3) == v.size(3));
  int64_t depth = padded_head(q.constant_size(3)), width = padded_head(v.constant_size(3));
  DType working = working_type(q.dtype());
  Tile shares = dk ? dk->size(1) : dv ? dv->size(1) : q.size(1);
  if (has_one_head) require(shares == q.size(1));
  std::array<Tile, 3> at = grid({q.size(0), shares, slot_count(slots, k.size(2), t.owned)}, t.grid_options());
  Tile b = at[0], share = at[1], heads = q.size(1) / shares, key_head = share / (shares / k.size(1));
  Sequence sequence(q, k, slots, at[2]);
  Tile j = sequence.tile;

  Tile keys = load(sequence.keys_of(k[b][key_head]).tile({t.owned, depth}, {j, 0}));
  Tile values = load(sequence.keys_of(v[b][key_head]).tile({t.owned, width}, {j, 0}));
  Tile dkeys = zeros({t.owned, depth}, working), dvalues = zeros({t.owned, width}, working);
  along_chunks(heads, has_one_head, [&](const Tile& member) {
    Tile h = has_one_head ? share : share * heads + member;
    ScoreTiles tiles(in, sequence, b, h, t.step, t.owned, true);
    auto Q = sequence.queries_of(q[b][h]).tiles({t.step, depth});
    auto G = sequence.queries_of(g[b][h]).tiles({t.step, width});
    for (Tile i : range(tiles.first_query_tile_seeing(j), Q.count(0))) {
      // Past the last query, g and delta are 0 and the weights are finite. So those rows add nothing, and need no mask.
      Tile queries = load(Q(i, 0)).fill(0), above = load(G(i, 0)).fill(0);
      RowTerms terms(in, given, tiles, i);
      Tile p = terms.weights(dot(keys, transpose(queries)), j);
      Tile ds = terms.score_gradients(p, dot(values, transpose(above)), j).to(q.dtype());
      if (dv) dvalues += dot(tiles.kept(p, i, j).to(q.dtype()), above);
      if (dk) dkeys += dot(ds, queries);
      if (!dq_sums) continue;
      Tile dqueries = dot(transpose(ds), keys), row = i * t.step + arange(t.step).unsqueeze(1);
      // TMA cannot clip a sum at the end of a packed sequence. The next one's rows must get 0 even if a key is NaN.
      if (sequence.is_packed) dqueries = where(row < sequence.query_count, dqueries, 0);
      atomic_add((*dq_sums)[b][h].window({t.step, depth}, {sequence.first_query + i * t.step, 0}), dqueries);
    }
  });
  if (dk) store(sequence.keys_of((*dk)[b][share]).tile({t.owned, depth}, {j, 0}), dkeys * scale);
  if (dv) store(sequence.keys_of((*dv)[b][share]).tile({t.owned, width}, {j, 0}), in.compensated(dvalues));
}

void query_gradients_kernel(Tensor q, Tensor k, Tensor v, const MaybeTensor& mask, const MaybeTensor& seeds,
                            const MaybeTensor& slots, Tile scale, Tile unit, Tile dropout, ScoreRules rules, Tensor g,
                            Tensor offsets, Tensor deltas, const MaybeTensor& remainder, GradientTiling t, Tensor dq) {
  AttentionInputs in{q, k, v, mask, seeds, slots, scale, unit, dropout, rules};
  GradientInputs given{g, offsets, deltas, remainder};
  given.require_to_match(in);
  require_same_shape(q, dq);
  int64_t depth = padded_head(q.constant_size(3)), width = padded_head(v.constant_size(3));
  auto [b, h, slot] = grid({q.size(0), q.size(1), slot_count(slots, q.size(2), t.owned)}, t.grid_options());
  Sequence sequence(q, k, slots, slot);
  ScoreTiles tiles(in, sequence, b, h, t.owned, t.step);
  Tile i = sequence.tile, key_head = h / (q.size(1) / k.size(1));
  auto K = sequence.keys_of(k[b][key_head]).tiles({t.step, depth});
  auto V = sequence.keys_of(v[b][key_head]).tiles({t.step, width});

  Tile queries = load(sequence.queries_of(q[b][h]).tile({t.owned, depth}, {i, 0}));
  Tile above = load(sequence.queries_of(g[b][h]).tile({t.owned, width}, {i, 0}));
  RowTerms terms(in, given, tiles, i);
  Tile dqueries = zeros({t.owned, depth}, working_type(q.dtype()));
  for (Tile j : range(tiles.key_tiles_seen_by(i))) {
    Tile keys = load(K(j, 0)), values = load(V(j, 0));
    Tile p = terms.weights(dot(queries, transpose(keys)), j);
    dqueries += dot(terms.score_gradients(p, dot(above, transpose(values)), j).to(q.dtype()), keys);
  }
  store(sequence.queries_of(dq[b][h]).tile({t.owned, depth}, {i, 0}), dqueries * scale);
}

void mask_gradients_kernel(Tensor q, Tensor k, Tensor v, const MaybeTensor& mask, const MaybeTensor& seeds,
                           const MaybeTensor& slots, Tile scale, Tile unit, Tile dropout, ScoreRules rules, Tensor g,
                           Tensor offsets, Tensor deltas, const MaybeTensor& remainder, GradientTiling t,
                           bool sums_queries, bool sums_keys, Tensor dmask) {
  AttentionInputs in{q, k, v, mask, seeds, slots, scale, unit, dropout, rules};
  GradientInputs given{g, offsets, deltas, remainder};
  given.require_to_match(in);
  int64_t depth = padded_head(q.constant_size(3)), width = padded_head(v.constant_size(3));
  std::array<int64_t, 4> tile{1, 1, sums_queries ? 1 : t.owned, sums_keys ? 1 : t.step};
  std::vector<Tile> own = grid(dmask.tiles(Shape(tile.begin(), tile.end())), t.grid_options());
  Sequence sequence(q, k, std::nullopt, own[2]);
  // Along each axis, the block visits every index if the mask was broadcast, and otherwise only its own.
  std::array<Tile, 4> visits{q.size(0), q.size(1), ceil_div(q.size(2), t.owned), ceil_div(k.size(2), t.step)};
  for (int axis = 0; axis < 4; ++axis) visits[axis] = where(dmask.size(axis) == 1, visits[axis], 1);

  Tile total = zeros({t.owned, t.step}, working_type(q.dtype()));
  for (Tile visit : range(visits[0] * visits[1] * visits[2] * visits[3])) {
    std::array<Tile, 4> at;
    for (int axis = 4; axis-- > 0; visit = visit / visits[axis]) at[axis] = own[axis] + visit % visits[axis];
    const auto& [b, h, i, j] = at;
    Tile key_head = h / (q.size(1) / k.size(1));
    Tile queries = load(q[b][h].tile({t.owned, depth}, {i, 0})),
         keys = load(k[b][key_head].tile({t.step, depth}, {j, 0}));
    Tile above = load(g[b][h].tile({t.owned, width}, {i, 0})),
         values = load(v[b][key_head].tile({t.step, width}, {j, 0}));
    ScoreTiles tiles(in, sequence, b, h, t.owned, t.step);
    RowTerms terms(in, given, tiles, i);
    Tile p = terms.weights(dot(queries, transpose(keys)), j);
    total += terms.score_gradients(p, dot(above, transpose(values)), j).fill(0);
  }
  if (sums_queries) total = sum(total, 0);
  if (sums_keys) total = sum(total, 1);
  store(dmask[own[0]][own[1]].tile({tile[2], tile[3]}, {own[2], own[3]}), total);
}

}  // namespace tegula::ops
