// The products of a mixture of experts, whose weights are (E,N,K).
#include "tegula/tegula.h"

using namespace tegula;

/// `slots` lists token * top + choice by expert, padded to whole tiles with an index past the end, and experts[i] is
/// tile i's expert. x is (T,K), and y is (T * top,N).
void forward(Tensor x, Tensor w, Tensor slots, Tensor experts, Tensor gates, Tensor y, int top, int m, int n, int k) {
  require(x.size(1) == w.size(2) && y.size(1) == w.size(1));
  auto [i, j] = grid({experts.size(0), ceil_div(y.size(1), n)});
  Tile slot = load(slots.tile({m}, {i})).unsqueeze(1), acc = zeros({m, n}, f32);
  auto W = w[experts(i)].tiles({n, k});
  for (Tile step : range(W.count(1)))
    acc += dot(load(x.at(slot / top, step * k + arange(k))).fill(0), transpose(load(W(j, step))));
  store(y.at(slot, j * n + arange(n)), acc * load(gates.at(slot)));
}
TEGULA_EXPORT(forward);

/// dw[e] = dy.T @ x over the rows from starts[e] up to starts[e + 1].
void weight_gradients(Tensor x, Tensor dy, Tensor starts, Tensor dw, int m, int n, int k) {
  require(x.size(0) == dy.size(0));
  auto [e, i, j] = grid({dw.size(0), ceil_div(dw.size(1), m), ceil_div(dw.size(2), n)});
  Tile start = starts(e), count = starts(e + 1) - start, acc = zeros({m, n}, f32);
  auto G = dy.narrow(0, start, count).tiles({k, m}), X = x.narrow(0, start, count).tiles({k, n});
  for (Tile step : range(X.count(0))) acc += dot(transpose(load(G(step, i))), load(X(step, j)));
  store(dw[e].tile({m, n}, {i, j}), acc);
}
TEGULA_EXPORT(weight_gradients);
