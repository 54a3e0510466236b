// One launch that updates many tensors of different sizes: a step of gradient descent with momentum.
#include "tegula/tegula.h"

using namespace tegula;

void momentum_step(std::vector<Tensor> weights, std::vector<Tensor> gradients, std::vector<Tensor> velocities,
                   Tile rate) {
  require(gradients.size() == weights.size() && velocities.size() == weights.size(), "the lists' lengths differ");
  auto tiles_of = [](const Tensor& tensor) { return tensor.reshape({-1}).tiles({2048}); };
  // The grid has the first tensor's tiles, then the second's, and so on.
  std::vector<Tile> starts{zeros({}, i64)};
  for (const Tensor& weight : weights) starts.push_back(starts.back() + tiles_of(weight).count(0));
  auto [index] = grid({starts.back()});
  for (size_t n = 0; n < weights.size(); ++n) {
    auto W = tiles_of(weights[n]), G = tiles_of(gradients[n]), V = tiles_of(velocities[n]);
    when(index >= starts[n] && index < starts[n + 1], [&, i = index - starts[n]] {
      Tile velocity = 0.9 * load(V(i)) + load(G(i));
      store(V(i), velocity);
      store(W(i), load(W(i)) - rate.to(f32) * velocity);
    });
  }
}
TEGULA_EXPORT(momentum_step);
