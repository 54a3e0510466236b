// A loop, a branch, a run-time scalar and ragged edges, checked on the simulator.
#include <iostream>

#include "tegula/tegula.h"

using namespace tegula;

void row_means(Tensor x, Tensor means, Tile if_empty, int rows) {
  require(means.size(0) == x.size(0), "means needs one element for each row");
  auto X = x.tiles({rows, 128});
  auto [i] = grid(means.tiles({rows}));
  Tile total = zeros({rows, 128}, f32);
  for (Tile k : range(X.count(1))) total += load(X(i, k)).fill(0);
  Tile mean = sum(total, 1) / x.size(1);
  when(x.size(1) == 0, [&] { mean = full({rows, 1}, if_empty, f32); });
  store(means.tile({rows}, {i}), mean.squeeze(1));
}

int main() try {
  Array x = Array::from(std::vector<float>(10 * 300, 2), {10, 300}, bf16, Device::sim());
  Array means = Array::empty({10}, f32, Device::sim());
  Kernel kernel(row_means, "row_means");
  Traffic traffic = count_traffic([&] { kernel(x, means, -1.0F, 4); });
  Tuner tuned(kernel, std::vector{1, 4, 16});  // candidates for `rows`
  tuned(x, means, -1.0F);
  std::cout << traffic.loads.sectors << " sectors for " << traffic.loads.bytes << " bytes\n";
  return means.to_vector<float>() == std::vector<float>(10, 2) ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
