// Vector add and transpose, with tiles and again with offsets and masks. Both forms compile to vector accesses.
#include <iostream>
#include <numeric>

#include "tegula/tegula.h"

using namespace tegula;

void add_tiles(Tensor a, Tensor b, Tensor c) {
  auto A = a.tiles({1024}), B = b.tiles({1024}), C = c.tiles({1024});
  auto [i] = grid(C);
  store(C(i), load(A(i)) + load(B(i)));
}

void add_offsets(Tensor a, Tensor b, Tensor c) {
  auto [i] = grid({ceil_div(c.size(0), 1024)});
  Tile n = i * 1024 + arange(1024), inside = n < c.size(0);
  store(c.data() + n, load(a.data() + n, {.mask = inside}) + load(b.data() + n, {.mask = inside}), {.mask = inside});
}

void transpose_tiles(Tensor x, Tensor y) {
  auto X = x.tiles({64, 64}), Y = y.tiles({64, 64});
  auto [i, j] = grid(X);
  store(Y(j, i), transpose(load(X(i, j))));
}

void transpose_offsets(Tensor x, Tensor y) {
  auto [i, j] = grid({ceil_div(x.size(0), 64), ceil_div(x.size(1), 64)});
  Tile row = (i * 64 + arange(64)).unsqueeze(1), col = j * 64 + arange(64);
  Tile inside = row < x.size(0) && col < x.size(1);
  Tile values = load(x.data() + row * x.stride(0) + col, {.mask = inside});
  store(y.data() + col * y.stride(0) + row, values, {.mask = inside});
}

int main() try {
  std::vector<float> values(7000);
  std::iota(values.begin(), values.end(), 0.0F);
  for (Device device : {Device::best(), Device::sim()}) {
    Array line = Array::from(values, {7000}, f32, device), matrix = line.as_strided({70, 100}, {100, 1});
    Array by_tiles = Array::empty({7000}, f32, device), by_offsets = Array::empty({7000}, f32, device);
    Kernel{add_tiles}(line, line, by_tiles);
    Kernel{add_offsets}(line, line, by_offsets);
    if (by_tiles.to_vector<float>() != by_offsets.to_vector<float>()) return 1;
    Kernel{transpose_tiles}(matrix, by_tiles.as_strided({100, 70}, {70, 1}));
    Kernel{transpose_offsets}(matrix, by_offsets.as_strided({100, 70}, {70, 1}));
    if (by_tiles.to_vector<float>() != by_offsets.to_vector<float>()) return 1;
  }
  std::cout << "both levels agree\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
