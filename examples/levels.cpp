// Vector add, matrix add, transpose and a copy at the three levels: tiles, offsets and threads.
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

void add_threads(Tensor a, Tensor b, Tensor c) {
  auto [block] = grid({ceil_div(c.size(0), 256)}, {.threads = 256});
  for (Thread t : threads()) {
    Tile n = block * 256 + t.index();
    when(n < c.size(0), [&] { c(n) = a(n) + b(n); });
  }
}

void matrix_add_tiles(Tensor a, Tensor b, Tensor c) {
  auto A = a.tiles({8, 128}), B = b.tiles({8, 128}), C = c.tiles({8, 128});
  auto [i, j] = grid(C);
  store(C(i, j), load(A(i, j)) + load(B(i, j)));
}

void matrix_add_offsets(Tensor a, Tensor b, Tensor c) {
  auto [i, j] = grid({ceil_div(c.size(0), 8), ceil_div(c.size(1), 128)});
  Tile row = (i * 8 + arange(8)).unsqueeze(1), col = j * 128 + arange(128), inside = row < c.size(0) && col < c.size(1);
  auto at = [&](const Tensor& x) { return x.data() + row * x.stride(0) + col; };
  store(at(c), load(at(a), {.mask = inside}) + load(at(b), {.mask = inside}), {.mask = inside});
}

void matrix_add_threads(Tensor a, Tensor b, Tensor c) {
  auto [i, j] = grid({ceil_div(c.size(0), 16), ceil_div(c.size(1), 16)}, {.threads = 256});
  for (Thread t : threads()) {
    auto [y, x] = t.index({16, 16});
    Tile row = i * 16 + y, col = j * 16 + x;
    when(row < c.size(0) && col < c.size(1), [&] { c(row, col) = a(row, col) + b(row, col); });
  }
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

void transpose_threads(Tensor x, Tensor y) {
  auto [i, j] = grid(x.tiles({32, 32}), {.threads = 256});
  Tensor buffer = shared({32, 33}, x.dtype());  // the spare column keeps a column's elements in different banks
  for (Thread t : threads()) {
    auto [down, across] = t.index({8, 32});
    for (int k = 0; k < 32; k += 8) buffer(down + k, across) = load(x.at(i * 32 + down + k, j * 32 + across)).fill(0);
    barrier();
    for (int k = 0; k < 32; k += 8) store(y.at(j * 32 + down + k, i * 32 + across), buffer(across, down + k));
  }
}

void copy_threads(Tensor x, Tensor y) {
  auto X = x.tiles({32, 32}), Y = y.tiles({32, 32});
  auto [i, j] = grid(X, {.threads = 256});
  for (Thread t : threads()) {
    auto mine = TiledCopy(Layout("(32,8):(8,1)"), Layout("(1,4)")).slice(t.index());
    copy(mine.source(X(i, j)), mine.destination(Y(i, j)));
  }
}

/// Whether each kernel, called on `inputs` and a new array, fills that with `expected` in row-major order.
template <class Function, class... Inputs>
bool all_give(const Array& expected, std::initializer_list<Function> kernels, const Inputs&... inputs) {
  for (Function kernel : kernels) {
    Array out = Array::zeros(expected.shape(), f32, expected.device());
    Kernel{kernel}(inputs..., out);
    if (out.to_vector<float>() != expected.to_vector<float>()) return false;
  }
  return true;
}

int main() try {
  std::vector<float> values(14000);
  std::iota(values.begin(), values.end(), 0.0F);
  for (Device device : {Device::best(), Device::cpu(), Device::sim()}) {
    Array numbers = Array::from(values, {14000}, f32, device);
    Array line = numbers.narrow(0, 0, 7000), matrix = numbers.as_strided({70, 100}, {100, 1});
    bool agree = all_give(numbers.as_strided({7000}, {2}), {add_tiles, add_offsets, add_threads}, line, line) &&
                 all_give(numbers.as_strided({70, 100}, {200, 2}),
                          {matrix_add_tiles, matrix_add_offsets, matrix_add_threads}, matrix, matrix) &&
                 all_give(matrix.permute({1, 0}), {transpose_tiles, transpose_offsets, transpose_threads}, matrix) &&
                 all_give(matrix, {copy_threads}, matrix);
    if (!agree) return 1;
  }
  std::cout << "all three levels agree on every device\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
