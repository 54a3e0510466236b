// y = silu(x @ w1.T) * (x @ w2.T)
#include "tegula/tegula.h"

using namespace tegula;

void dual_gemm(Tensor x, Tensor w1, Tensor w2, Tensor y, int m, int n, int k) {
  require(x.size(1) == w1.size(1) && x.size(1) == w2.size(1) && w1.size(0) == w2.size(0));
  auto X = x.tiles({m, k}), W1 = w1.tiles({n, k}), W2 = w2.tiles({n, k}), Y = y.tiles({m, n});
  auto [i, j] = grid(Y);
  Tile gate = zeros({m, n}, f32), up = zeros({m, n}, f32);
  for (Tile step : range(X.count(1))) {
    Tile a = load(X(i, step));
    gate += dot(a, transpose(load(W1(j, step))));
    up += dot(a, transpose(load(W2(j, step))));
  }
  store(Y(i, j), gate / (1 + exp(-gate)) * up);
}
TEGULA_EXPORT(dual_gemm);
