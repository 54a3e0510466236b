// A forward kernel, and the gradient that the compiler derives from it.
#include <iostream>

#include "tegula/tegula.h"

using namespace tegula;

void weighted_squares(Tensor x, Tensor weight, Tensor y) {
  auto [row] = grid({x.size(0)});
  Tile values = load(whole(x[row]));
  store(whole(y[row]), values * values * load(whole(weight)));
}

int main() try {
  Device device = Device::sim();
  auto filled = [&](float value, const Shape& shape) {
    return Array::from(std::vector(shape.size() == 2 ? shape[0] * shape[1] : shape[0], value), shape, f32, device);
  };
  Array x = filled(3, {100, 40}), weight = filled(2, {40}), y = filled(0, {100, 40}), dy = filled(1, {100, 40});
  Array dx = Array::empty(x.shape(), f32, device), dweight = Array::empty(weight.shape(), f32, device);

  Kernel kernel(weighted_squares, "weighted_squares");
  Backward backward(kernel);
  kernel(x, weight, y);
  backward(WithGradient{x, dx}, WithGradient{weight, dweight}, WithGradient{y, dy});

  for (const Report& report : explain([&] { backward(WithGradient{x, dx}, weight, WithGradient{y, dy}); }))
    std::cout << report;
  return dx.to_vector<float>() == std::vector(4000, 12.0F) && dweight.to_vector<float>() == std::vector(40, 900.0F) ? 0
                                                                                                                    : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
