// Causal attention over packed sequences. The tensors are (T,H,D), and sequence b is the rows from starts[b] up to
// starts[b + 1].
#include <cmath>

#include "tegula/tegula.h"

using namespace tegula;

void packed_attention(Tensor q, Tensor k, Tensor v, Tensor starts, Tensor out, Tile scale, Tile longest, int m, int n) {
  int64_t depth = q.constant_size(2);
  require(k.size(2) == depth && v.size(2) == depth && v.size(0) == k.size(0));
  auto [b, h, i] = grid({starts.size(0) - 1, q.size(1), ceil_div(longest, m)});
  Tile start = starts(b), length = starts(b + 1) - start;
  auto own = [&, h = h](const Tensor& x) { return x.permute({1, 0, 2})[h].narrow(0, start, length); };
  Tile queries = load(own(q).tile({m, depth}, {i, 0}));
  OnlineSoftmax softmax(m, depth);
  for (Tile j : range(where(i * m < length, ceil_div(minimum((i + 1) * m, length), n), 0))) {
    Tile scores = dot(queries, transpose(load(own(k).tile({n, depth}, {j, 0})))) * scale.to(f32);
    scores = where(i * m + arange(m).unsqueeze(1) >= j * n + arange(n), scores, -INFINITY);
    softmax.add(scores, load(own(v).tile({n, depth}, {j, 0})));
  }
  store(own(out).tile({m, depth}, {i, 0}), softmax.result());
}
TEGULA_EXPORT(packed_attention);
