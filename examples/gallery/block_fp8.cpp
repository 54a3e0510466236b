// c = a @ b.T in e4m3, with a scale for each 128 of K: `a_scales` is (M,K/128), and `b_scales` is (N/128,K/128).
#include "tegula/tegula.h"

using namespace tegula;

void block_fp8(Tensor a, Tensor b, Tensor a_scales, Tensor b_scales, Tensor c, int m, int n, bool ping_pong) {
  require(a.size(1) == b.size(1) && c.size(0) == a.size(0) && c.size(1) == b.size(0));
  auto A = a.tiles({m, 128}), B = b.tiles({n, 128}), C = c.tiles({m, n});
  auto [i, j] = grid(C, {.ping_pong = ping_pong});
  Tile acc = zeros({m, n}, f32);
  for (Tile k : range(A.count(1))) {
    Tile of_rows = load(a_scales.tile({m, 1}, {i, k})).fill(0);
    Tile of_columns = load(b_scales.at((j * n + arange(n)) / 128, k)).fill(0);
    acc += dot(load(A(i, k)), transpose(load(B(j, k)))) * (of_rows * of_columns);
  }
  store(C(i, j), acc);
}
TEGULA_EXPORT(block_fp8);
