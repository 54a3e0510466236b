// A histogram by bounds-checked atomics: values outside the range fall outside `counts`, and are skipped.
#include <iostream>
#include <numeric>

#include "tegula/tegula.h"

using namespace tegula;

void histogram(Tensor values, Tensor counts, Tile low, Tile high) {
  auto Values = values.tiles({1024});
  auto [i] = grid(Values);
  Tile bin = floor((load(Values(i)) - low) / (high - low) * counts.size(0));
  atomic_add(counts.at(bin.to(i32)), 1);
}

int main() try {
  std::vector<float> values(10000);
  std::iota(values.begin(), values.end(), -99.5F);
  for (Device device : {Device::best(), Device::sim()}) {
    Array counts = Array::zeros({8}, i32, device);
    Kernel{histogram}(Array::from(values, {10000}, f32, device), counts, 0.0F, 8192.0F);
    if (counts.to_vector<int>() != std::vector<int>(8, 1024)) return 1;
  }
  std::cout << "every bin holds 1024 values\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
