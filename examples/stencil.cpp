// A five-point Laplacian. Each neighbour is a window that is moved by one, and what lies past the edge counts as 0.
#include <iostream>

#include "tegula/tegula.h"

using namespace tegula;

void laplacian(Tensor x, Tensor y) {
  auto Y = y.tiles({16, 128});
  auto index = grid(Y);
  auto moved = [&](int down, int right) {
    return load(x.window({16, 128}, {index[0] * 16 + down, index[1] * 128 + right})).fill(0);
  };
  store(Y(index[0], index[1]), moved(-1, 0) + moved(1, 0) + moved(0, -1) + moved(0, 1) - 4 * moved(0, 0));
}

int main() try {
  constexpr int rows = 37, cols = 301;
  auto value = [](int i, int j) { return i < 0 || i >= rows || j < 0 || j >= cols ? 0 : i * i + j % 7; };
  std::vector<int> values, expected;
  for (int n = 0; n < rows * cols; ++n) {
    int i = n / cols, j = n % cols;
    values.push_back(value(i, j));
    expected.push_back(value(i - 1, j) + value(i + 1, j) + value(i, j - 1) + value(i, j + 1) - 4 * value(i, j));
  }
  for (Device device : {Device::best(), Device::sim()}) {
    Array y = Array::empty({rows, cols}, f32, device);
    Kernel{laplacian}(Array::from(values, {rows, cols}, f32, device), y);
    if (y.to_vector<int>() != expected) return 1;
  }
  std::cout << "the Laplacian matches a plain loop\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
