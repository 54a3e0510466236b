// Attention, and three variants that each change a few of its lines. The arrays are (B,H,S,D).
#pragma once

#include <cmath>

#include "tegula/tegula.h"

namespace tegula {

inline constexpr int64_t query_rows = 192, key_rows = 128;

inline void plain_attention(Tensor q, Tensor k, Tensor v, Tensor out, Tile scale) {
  require(v.size(2) == k.size(2) && k.size(3) == q.size(3) && v.size(3) == q.size(3));
  int64_t depth = q.constant_size(3);
  auto [b, h, i] = grid({q.size(0), q.size(1), ceil_div(q.size(2), query_rows)});
  auto K = k[b][h].tiles({key_rows, depth}), V = v[b][h].tiles({key_rows, depth});
  Tile queries = load(q[b][h].tile({query_rows, depth}, {i, 0}));
  OnlineSoftmax softmax(query_rows, depth, scale);
  for (Tile j : range(K.count(0))) softmax.add(dot(queries, transpose(load(K(j, 0)))), load(V(j, 0)));
  store(out[b][h].tile({query_rows, depth}, {i, 0}), softmax.result());
}

/// Each query sees the `window` keys that end at its own position.
inline void sliding_window(Tensor q, Tensor k, Tensor v, Tensor out, Tile scale, Tile window) {
  require(v.size(2) == k.size(2) && k.size(3) == q.size(3) && v.size(3) == q.size(3));
  int64_t depth = q.constant_size(3);
  auto [b, h, i] = grid({q.size(0), q.size(1), ceil_div(q.size(2), query_rows)});
  auto K = k[b][h].tiles({key_rows, depth}), V = v[b][h].tiles({key_rows, depth});
  Tile queries = load(q[b][h].tile({query_rows, depth}, {i, 0}));
  OnlineSoftmax softmax(query_rows, depth, scale);
  for (Tile j : range(maximum(i * query_rows - window + 1, 0) / key_rows, ceil_div((i + 1) * query_rows, key_rows))) {
    Tile age = i * query_rows + arange(query_rows).unsqueeze(1) - (j * key_rows + arange(key_rows));
    Tile scores = dot(queries, transpose(load(K(j, 0))));
    softmax.add(where(age >= 0 && age < window, scores, -INFINITY), load(V(j, 0)));
  }
  store(out[b][h].tile({query_rows, depth}, {i, 0}), softmax.result());
}

/// Each scaled score s becomes cap * tanh(s / cap).
inline void soft_capping(Tensor q, Tensor k, Tensor v, Tensor out, Tile scale, Tile cap) {
  require(v.size(2) == k.size(2) && k.size(3) == q.size(3) && v.size(3) == q.size(3));
  int64_t depth = q.constant_size(3);
  auto [b, h, i] = grid({q.size(0), q.size(1), ceil_div(q.size(2), query_rows)});
  auto K = k[b][h].tiles({key_rows, depth}), V = v[b][h].tiles({key_rows, depth});
  Tile queries = load(q[b][h].tile({query_rows, depth}, {i, 0})), slope = scale / cap;
  OnlineSoftmax softmax(query_rows, depth, cap);
  for (Tile j : range(K.count(0))) softmax.add(tanh(dot(queries, transpose(load(K(j, 0)))) * slope), load(V(j, 0)));
  store(out[b][h].tile({query_rows, depth}, {i, 0}), softmax.result());
}

/// For decoding. `k` and `v` are pages (P,H,page,D). Sequence b has `lengths[b]` keys, in the pages `table[b]`.
inline void paged_attention(Tensor q, Tensor k, Tensor v, Tensor out, Tile scale, Tensor table, Tensor lengths) {
  require(v.size(2) == k.size(2) && k.size(3) == q.size(3) && v.size(3) == q.size(3));
  int64_t depth = q.constant_size(3), page = k.constant_size(2), rows = 16;
  auto [b, h, i] = grid({q.size(0), q.size(1), ceil_div(q.size(2), rows)});
  Tile queries = load(q[b][h].tile({rows, depth}, {i, 0})), length = lengths(b);
  OnlineSoftmax softmax(rows, depth, scale);
  for (Tile j : range(ceil_div(length, page))) {
    Tile number = table(b, j), used = length - j * page;
    Tile keys = load(k[number][h].narrow(0, 0, used).tile({page, depth}, {0, 0}));
    Tile values = load(v[number][h].narrow(0, 0, used).tile({page, depth}, {0, 0}));
    softmax.add(dot(queries, transpose(keys)).fill(-INFINITY), values.fill(0));
  }
  store(out[b][h].tile({rows, depth}, {i, 0}), softmax.result());
}

}  // namespace tegula
