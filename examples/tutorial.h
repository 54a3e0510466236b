// The tutorial's transposes, from the slowest to the shortest.
#pragma once

#include "tegula/tegula.h"

namespace tegula {

inline void naive(Tensor x, Tensor y) {
  auto [i, j] = grid(x.tiles({8, 32}), {.threads = 256});
  for (Thread t : threads()) {
    auto [down, across] = t.index({8, 32});
    Tile row = i * 8 + down, column = j * 32 + across;
    Tile value = load(x.at(row, column));
    store(y.at(column, row), value);
  }
}

inline void staged(Tensor x, Tensor y, bool swizzles) {
  auto [i, j] = grid(x.tiles({32, 32}), {.threads = 256});
  Tensor buffer = shared({32, 32}, x.dtype());
  auto slot = [&](const Tile& row, const Tile& column) { return buffer(row, swizzles ? column ^ row : column); };
  for (Thread t : threads()) {
    auto [down, across] = t.index({8, 32});
    for (int k = 0; k < 32; k += 8) slot(down + k, across) = load(x.at(i * 32 + down + k, j * 32 + across)).fill(0);
    barrier();
    for (int k = 0; k < 32; k += 8) store(y.at(j * 32 + down + k, i * 32 + across), slot(across, down + k));
  }
}

inline void in_blocks(Tensor x, Tensor y) {
  auto X = x.tiles({32, 64}), Y = y.tiles({64, 32});
  auto [i, j] = grid(X, {.threads = 128});
  for (Thread t : threads()) {
    auto from = TiledCopy(Layout("(8,16):(1,8)"), Layout("(4,4)")).slice(t.index());
    auto to = TiledCopy(Layout("(16,8):(8,1)"), Layout("(4,4)")).slice(t.index());
    store(to.destination(Y(j, i)), transpose(load(from.source(X(i, j)))));
  }
}

inline void by_offsets(Tensor x, Tensor y) {
  auto [i, j] = grid(x.tiles({64, 64}));
  Tile row = (i * 64 + arange(64)).unsqueeze(1), column = j * 64 + arange(64);
  Tile inside = row < x.size(0) && column < x.size(1);
  Tile values = load(x.data() + row * x.stride(0) + column, {.mask = inside});
  store(y.data() + column * y.stride(0) + row, values, {.mask = inside});
}

inline void by_tiles(Tensor x, Tensor y) {
  auto X = x.tiles({64, 64}), Y = y.tiles({64, 64});
  auto [i, j] = grid(X);
  store(Y(j, i), transpose(load(X(i, j))));
}

}  // namespace tegula
