// y = x @ w.T with weights of 4 bits. Each byte of `packed` (N,K/2) holds two weights plus 8, the first in its low
// half. `scales` (N,K/128) has one for each 128 weights.
#include "tegula/tegula.h"

using namespace tegula;

void w4a16(Tensor x, Tensor packed, Tensor scales, Tensor y, int m, int n, int k) {
  require(x.size(1) == 2 * packed.size(1) && x.size(1) % k == 0);
  auto X = x.tiles({m, k}), W = packed.tiles({n, k / 2}), S = scales.tiles({n, k / 128}), Y = y.tiles({m, n});
  auto [i, j] = grid(Y);
  Tile acc = zeros({m, n}, f32);
  for (Tile step : range(X.count(1))) {
    Tile nibbles = load(W(j, step)).fill(0x88).unsqueeze(2) >> (4 * arange(2)).to(u8) & 15;
    // 0x4300 | v is the bf16 number 128 + v.
    Tile w = (nibbles.to(u16) | 0x4300).bitcast(bf16) - 136;
    w = w.reshape({n, -1, 128}) * load(S(j, step)).fill(0).unsqueeze(2);
    acc += dot(load(X(i, step)), transpose(w.reshape({n, k})));
  }
  store(Y(i, j), acc);
}
TEGULA_EXPORT(w4a16);
