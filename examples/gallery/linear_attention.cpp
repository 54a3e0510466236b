// Causal linear attention, out[t] = q[t] @ (the sum over s <= t of outer(k[s], v[s])), a chunk of time at once. The
// tensors are (B,T,D).
#include "tegula/tegula.h"

using namespace tegula;

void linear_attention(Tensor q, Tensor k, Tensor v, Tensor out, int chunk) {
  int64_t depth = q.constant_size(2), width = v.constant_size(2);
  require(k.size(2) == depth && k.size(1) == q.size(1) && v.size(1) == q.size(1));
  auto [b] = grid({q.size(0)});
  auto Q = q[b].tiles({chunk, depth}), K = k[b].tiles({chunk, depth}), V = v[b].tiles({chunk, width});
  Tile state = zeros({depth, width}, f32);
  for (Tile t : range(Q.count(0))) {
    Tile queries = load(Q(t, 0)).fill(0), keys = load(K(t, 0)).fill(0), values = load(V(t, 0)).fill(0);
    Tile scores = where(arange(chunk).unsqueeze(1) >= arange(chunk), dot(queries, transpose(keys)), 0);
    store(out[b].tile({chunk, width}, {t, 0}), dot(queries, state.to(q.dtype())) + dot(scores.to(q.dtype()), values));
    state += dot(transpose(keys), values);
  }
}
TEGULA_EXPORT(linear_attention);
