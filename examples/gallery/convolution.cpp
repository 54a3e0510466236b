// A 3 x 3 convolution with zeros around the image, as a sum of nine products. x is (B,H,W,C), w is (N,3,3,C), and y is
// (B,H,W,N).
#include "tegula/tegula.h"

using namespace tegula;

/// A block takes a patch of 8 x 16 pixels, and n of the output's channels.
void convolution(Tensor x, Tensor w, Tensor y, int n, int k) {
  require(x.size(3) == w.size(3));
  auto [b, u, v, j] = grid({y.size(0), ceil_div(y.size(1), 8), ceil_div(y.size(2), 16), ceil_div(y.size(3), n)});
  Tile acc = zeros({128, n}, f32);
  for (Tile tap : range(9)) {
    Tile down = tap / 3, across = tap % 3;
    auto W = w.permute({1, 2, 0, 3})[down][across].tiles({n, k});
    for (Tile step : range(W.count(1))) {
      Tile patch = load(x[b].window({8, 16, k}, {8 * u + down - 1, 16 * v + across - 1, step * k})).fill(0);
      acc += dot(patch.reshape({128, k}), transpose(load(W(j, step)).fill(0)));
    }
  }
  store(y[b].tile({8, 16, n}, {u, v, j}), acc.reshape({8, 16, n}));
}
TEGULA_EXPORT(convolution);
