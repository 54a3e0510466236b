// Kernels for own_kernel.py: silu(gate) * value, and its gradients.
#include "tegula/tegula.h"

using namespace tegula;

void swiglu(Tensor gate, Tensor value, Tensor out) {
  auto [i] = grid(out.tiles({2048}));
  Tile x = load(gate.tile({2048}, {i}));
  store(out.tile({2048}, {i}), x / (1 + exp(-x)) * load(value.tile({2048}, {i})));
}
TEGULA_EXPORT(swiglu);

void swiglu_backward(Tensor gate, Tensor value, Tensor above, Tensor dgate, Tensor dvalue) {
  Tile i = grid(above.tiles({2048}))[0];
  auto part = [&](const Tensor& whole) { return whole.tile({2048}, {i}); };
  Tile x = load(part(gate)), g = load(part(above)), sigmoid = 1 / (1 + exp(-x));
  store(part(dgate), g * load(part(value)) * sigmoid * (1 + x * (1 - sigmoid)));
  store(part(dvalue), g * x * sigmoid);
}
TEGULA_EXPORT(swiglu_backward);
