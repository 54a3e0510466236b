// Attention of one query for each sequence, with grouped heads, over a cache in pages. q is (B,H,D), and k and v are
// (pages,G,page,D) in any float type. Each sequence is cut into P parts, which a second kernel joins.
#include <cmath>

#include "tegula/tegula.h"

using namespace tegula;

/// `parts` is (B,P,H,D), and `lse` is (B,P,H).
void attend(Tensor q, Tensor k, Tensor v, Tensor table, Tensor lengths, Tensor parts, Tensor lse, Tile scale) {
  int64_t depth = q.constant_size(2), page = k.constant_size(2), group = q.constant_size(1) / k.constant_size(1);
  require(k.size(3) == depth && v.size(3) == depth && v.size(2) == page);
  auto [b, h, part] = grid({q.size(0), k.size(1), parts.size(1)});
  Tile queries = load(q[b].tile({group, depth}, {h, 0})), length = lengths(b);
  Tile steps = ceil_div(length, page), share = ceil_div(steps, parts.size(1));
  OnlineSoftmax softmax(group, depth);
  for (Tile j : range(part * share, minimum((part + 1) * share, steps))) {
    Tile number = table(b, j);
    Tile keys = load(k[number][h].tile({page, depth}, {0, 0})).fill(0).to(q.dtype());
    Tile values = load(v[number][h].tile({page, depth}, {0, 0})).fill(0).to(q.dtype());
    Tile scores = dot(queries, transpose(keys)) * scale.to(f32);
    softmax.add(where(j * page + arange(page) < length, scores, -INFINITY), values);
  }
  store(parts[b][part].tile({group, depth}, {h, 0}), softmax.result());
  store(lse[b][part].tile({group}, {h}), softmax.log_sum_exp());
}
TEGULA_EXPORT(attend);

void join_parts(Tensor parts, Tensor lse, Tensor out) {
  auto [b, h] = grid({out.size(0), out.size(1)});
  Tile exponents = load(whole(lse.permute({0, 2, 1})[b][h])), weights = exp(exponents - amax(exponents));
  Tile all = load(whole(parts.permute({0, 2, 1, 3})[b][h]));
  store(whole(out[b][h]), (sum(all * weights.unsqueeze(1), 0) / sum(weights)).squeeze(0));
}
TEGULA_EXPORT(join_parts);
