// Runs trilinear interpolation on the best device, checks it, and shows what the compiler inferred.
#include <iostream>
#include <random>

#include "reference.h"
#include "tegula/tegula.h"

using namespace tegula;

Array random_array(const Shape& shape, Device device) {
  static std::mt19937 engine(1);
  std::vector<float> values(Array::empty(shape, f32, Device::meta()).element_count());
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(engine);
  return Array::from(values, shape, f32, device);
}

int main() try {
  Device device = Device::best();
  Array feats = random_array({10000, 8, 3}, device), points = random_array({10000, 3}, device);
  Array out = ops::trilinear(feats, points);

  double error = reference::error_of(out, reference::trilinear(feats, points));
  bool is_right = error <= reference::tolerance(f32);
  std::cout << "trilinear on " << to_string(device) << " gave " << to_string(out) << ", which "
            << (is_right ? "matches" : "DOES NOT MATCH") << " an f64 reference (error " << error << ").\n"
            << "Its kernel, in ops/trilinear.cpp, names no thread, layout, mask or barrier. The compiler inferred:\n\n"
            << explain([&] { ops::trilinear(feats, points, out); })[0];
  return is_right ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
