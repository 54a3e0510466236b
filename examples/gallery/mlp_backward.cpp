// The backward pass of a fused MLP with ReLU and no biases: x (N,I) -> 64 -> ... -> 64 -> y (N,O), in f16. `first`
// (64,I), `hidden` (H,64,64) and `last` (O,64) are laid out as torch.nn.Linear's weights. Their gradients are f32, and
// start at zero.
#include "tegula/tegula.h"

using namespace tegula;

/// It recomputes the activations, and sums the weights' gradients in registers over `steps` tiles of rows.
void backward(Tensor x, Tensor first, Tensor hidden, Tensor last, Tensor dy, Tensor dx, Tensor dfirst, Tensor dhidden,
              Tensor dlast, int rows, int steps) {
  int64_t inputs = x.constant_size(1), layers = hidden.constant_size(0);
  auto X = x.tiles({rows, inputs}), DX = dx.tiles({rows, inputs}), DY = dy.tiles({rows, dy.constant_size(1)});
  auto [b] = grid({ceil_div(X.count(0), steps)});
  std::vector<Tile> w{load(whole(first))}, dw;
  for (int layer = 0; layer < layers; ++layer) w.push_back(load(whole(hidden[layer])));
  w.push_back(load(whole(last)));
  dw.reserve(w.size());
  for (const Tile& weights : w) dw.push_back(zeros(weights.shape(), f32));
  for (Tile i : range(b * steps, minimum(b * steps + steps, X.count(0)))) {
    std::vector<Tile> a{load(X(i, 0))};
    for (int layer = 0; layer <= layers; ++layer) a.push_back(maximum(dot(a[layer], transpose(w[layer])), 0).to(f16));
    Tile g = load(DY(i, 0));
    for (int64_t layer = layers + 1; layer >= 0; --layer) {
      dw[layer] += dot(transpose(g), a[layer]);
      g = (layer > 0 ? where(a[layer] > 0, dot(g, w[layer]), 0) : dot(g, w[layer])).to(f16);
    }
    store(DX(i, 0), g);
  }
  atomic_add(whole(dfirst), dw.front());
  for (int layer = 0; layer < layers; ++layer) atomic_add(whole(dhidden[layer]), dw[layer + 1]);
  atomic_add(whole(dlast), dw.back());
}
TEGULA_EXPORT(backward);
