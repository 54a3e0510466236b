// gelu(x @ w.T + bias) in one kernel. The benchmark times it too.
#pragma once

#include "tegula/tegula.h"

namespace tegula {

/// The tanh form, written with one exponential.
inline Tile gelu(const Tile& x) { return x / (1 + exp(x * (-1.5957691216 - 0.0713548163 * x * x))); }

inline void linear_gelu(Tensor x, Tensor w, Tensor bias, Tensor y) {
  require(x.size(1) == w.size(1) && y.size(0) == x.size(0) && y.size(1) == w.size(0) && bias.size(0) == w.size(0));
  auto X = x.tiles({128, 64}), W = w.tiles({256, 64}), Y = y.tiles({128, 256});
  auto [i, j] = grid(Y);
  Tile acc = zeros({128, 256}, f32);
  for (Tile k : range(X.count(1))) acc += dot(load(X(i, k)), transpose(load(W(j, k))));
  store(Y(i, j), gelu(acc + load(bias.tile({256}, {j}))));
}

}  // namespace tegula
