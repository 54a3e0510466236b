// The kernels of attention's backward pass, which works the weights out again from the log-sum-exp, as FlashAttention's
// does. With p for the weights and g for the result's gradient, the gradient of the scaled scores is
//
//   ds = p * (g @ v^T - delta),   where delta is each row's sum of g * out, less the gradient of its log-sum-exp.
//
// The last three kernels start with the members of `AttentionInputs`. `offsets` and `deltas` come from the first.
#pragma once

#include "attention_gradient_tiling.h"

namespace tegula::ops {

/// Works out each row's terms. On the same pass it clears `dq_sums`, and copies `g` to `dense_g`.
void row_terms_kernel(Tensor out, Tensor g, Tensor log_sum_exp, const MaybeTensor& of_log_sum_exp, bool adds_mask,
                      Tensor offsets, Tensor deltas, const MaybeTensor& dq_sums, const MaybeTensor& dense_g);

/// A block owns a tile of keys, and loops over the queries of its share of the heads that use them. `dk` and `dv` have
/// a head for each share. It adds to `dq_sums` by atomics, and leaves their scaling to its caller.
void key_gradients_kernel(Tensor q, Tensor k, Tensor v, const MaybeTensor& mask, const MaybeTensor& seeds,
                          const MaybeTensor& slots, Tile scale, Tile unit, Tile dropout, ScoreRules rules, Tensor g,
                          Tensor offsets, Tensor deltas, const MaybeTensor& remainder, GradientTiling t,
                          bool has_one_head, const MaybeTensor& dq_sums, const MaybeTensor& dk, const MaybeTensor& dv);

/// A block owns a tile of queries, and loops over the keys.
void query_gradients_kernel(Tensor q, Tensor k, Tensor v, const MaybeTensor& mask, const MaybeTensor& seeds,
                            const MaybeTensor& slots, Tile scale, Tile unit, Tile dropout, ScoreRules rules, Tensor g,
                            Tensor offsets, Tensor deltas, const MaybeTensor& remainder, GradientTiling t, Tensor dq);

/// A block owns a tile of the mask, and loops over all the tiles of scores to which that was broadcast.
void mask_gradients_kernel(Tensor q, Tensor k, Tensor v, const MaybeTensor& mask, const MaybeTensor& seeds,
                           const MaybeTensor& slots, Tile scale, Tile unit, Tile dropout, ScoreRules rules, Tensor g,
                           Tensor offsets, Tensor deltas, const MaybeTensor& remainder, GradientTiling t,
                           bool sums_queries, bool sums_keys, Tensor dmask);

}  // namespace tegula::ops
