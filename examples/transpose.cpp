// A first kernel: written, called, and explained.
#include <iostream>

#include "tegula/tegula.h"

using namespace tegula;

void transposed(Tensor x, Tensor y) {
  auto X = x.tiles({64, 64}), Y = y.tiles({64, 64});
  auto [i, j] = grid(X);
  store(Y(j, i), transpose(load(X(i, j))));
}

int main() try {
  Device device = Device::best();  // a GPU if there is one, else the CPU
  Array x = Array::from<float>({1, 2, 3, 4, 5, 6}, {2, 3}, f32, device);
  Array y = Array::empty({3, 2}, f32, device);
  Kernel kernel(transposed);  // traced and compiled at the first call, then cached
  kernel(x, y);
  std::cout << kernel.explain(x, y);
  return y.to_vector<float>() == std::vector<float>{1, 4, 2, 5, 3, 6} ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
