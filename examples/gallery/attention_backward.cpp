// The backward pass of attention in one pass, as in FlashAttention. The tensors are (B,H,S,D), but `lse`, the forward
// pass's log-sum-exp, and `delta` are (B,H,S) in f32.
#include <numbers>

#include "tegula/tegula.h"

using namespace tegula;

void row_deltas(Tensor out, Tensor dout, Tensor delta) {
  int64_t depth = out.constant_size(3);
  auto [b, h, i] = grid({out.size(0), out.size(1), ceil_div(out.size(2), 32)});
  Tile o = load(out[b][h].tile({32, depth}, {i, 0})), g = load(dout[b][h].tile({32, depth}, {i, 0}));
  store(delta[b][h].tile({32}, {i}), sum(o.to(f32) * g.to(f32), 1).squeeze(1));
}
TEGULA_EXPORT(row_deltas);

/// A block owns n keys, and takes m queries at a time. `dq` is f32, and starts at zero.
void gradients(Tensor q, Tensor k, Tensor v, Tensor dout, Tensor lse, Tensor delta, Tensor dq, Tensor dk, Tensor dv,
               Tile scale64, bool causal, int m, int n) {
  constexpr double log2e = std::numbers::log2e;
  int64_t depth = q.constant_size(3);
  require(k.size(3) == depth && v.size(3) == depth && dout.size(3) == depth);
  require(k.size(2) == q.size(2) && v.size(2) == q.size(2) && dout.size(2) == q.size(2));
  require(lse.size(2) == q.size(2) && delta.size(2) == q.size(2));
  auto [b, h, j] = grid({k.size(0), k.size(1), ceil_div(k.size(2), n)});
  auto Q = q[b][h].tiles({m, depth}), G = dout[b][h].tiles({m, depth});
  Tile scale = scale64.to(f32);
  Tile keys = load(k[b][h].tile({n, depth}, {j, 0})), values = load(v[b][h].tile({n, depth}, {j, 0}));
  Tile dkeys = zeros({n, depth}, f32), dvalues = zeros({n, depth}, f32);
  for (Tile i : range(causal ? j * n / m : zeros({}, i64), Q.count(0))) {
    Tile queries = load(Q(i, 0)), above = load(G(i, 0));
    Tile p = exp2(dot(keys, transpose(queries)) * (scale * log2e) - load(lse[b][h].tile({m}, {i})) * log2e);
    if (causal) p = where(i * m + arange(m) >= j * n + arange(n).unsqueeze(1), p, 0);
    Tile ds = (p * (dot(values, transpose(above)) - load(delta[b][h].tile({m}, {i})))).to(q.dtype());
    dvalues += dot(p.to(q.dtype()), above);
    dkeys += dot(ds, queries);
    atomic_add(dq[b][h].tile({m, depth}, {i, 0}), dot(transpose(ds), keys) * scale);
  }
  store(dk[b][h].tile({n, depth}, {j, 0}), dkeys * scale);
  store(dv[b][h].tile({n, depth}, {j, 0}), dvalues);
}
TEGULA_EXPORT(gradients);
