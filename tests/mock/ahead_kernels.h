// Kernels that the tests compile both ahead of time and at run time.
#pragma once

#include "tegula/tegula.h"

namespace tegula::mock {

/// Its stages fill whatever shared memory a chip has.
inline void multiply(Tensor a, Tensor b, Tensor c) {
  auto A = a.tiles({128, 64}), B = b.tiles({64, 256}), C = c.tiles({128, 256});
  auto [i, j] = grid(C);
  Tile acc = zeros({128, 256}, f32);
  for (Tile k : range(A.count(1))) acc += dot(load(A(i, k)), load(B(k, j)));
  store(C(i, j), acc);
}

inline void assign(Tensor from, Tensor to) { store(to.tile({4, 32}, {0, 0}), load(from.tile({4, 32}, {0, 0}))); }

/// It takes 128 KiB of shared memory on any chip.
inline void transpose_much(Tensor from, Tensor to) {
  Tensor buffer = shared({128, 256}, f32);
  store(whole(buffer), load(from.tile({128, 256}, {0, 0})).fill(0));
  store(to.tile({256, 128}, {0, 0}), load(whole(buffer.permute({1, 0}))));
}

}  // namespace tegula::mock
