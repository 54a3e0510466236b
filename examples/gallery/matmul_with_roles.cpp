// c = a @ b twice: with the warps' roles written by hand, and with the same roles left to the compiler.
#include "tegula/tegula.h"

using namespace tegula;

void matmul_with_roles(Tensor a, Tensor b, Tensor c, int m, int n, int stages) {
  auto A = a.tiles({m, 64}), B = b.tiles({64, n}), C = c.tiles({m, n});
  std::array<Tile, 2> index = grid(C);
  Ring ring(stages);
  auto producer = [&] {
    for (Tile k : range(A.count(1))) ring.put({A(index[0], k), B(k, index[1])});
  };
  auto consumers = [&] {
    Tile acc = zeros({m, n}, f32);
    for ([[maybe_unused]] Tile k : range(A.count(1))) {
      auto [left, right] = ring.take<2>();
      acc += dot(left, right);
      ring.release();
    }
    store(C(index[0], index[1]), acc);
  };
  roles(producer, consumers);
}
TEGULA_EXPORT(matmul_with_roles);

void inferred_matmul(Tensor a, Tensor b, Tensor c, int m, int n) {
  auto A = a.tiles({m, 64}), B = b.tiles({64, n}), C = c.tiles({m, n});
  auto [i, j] = grid(C);
  Tile acc = zeros({m, n}, f32);
  for (Tile k : range(A.count(1))) acc += dot(load(A(i, k)), load(B(k, j)));
  store(C(i, j), acc);
}
TEGULA_EXPORT(inferred_matmul);
