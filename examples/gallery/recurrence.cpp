// h[t] = a[t] * h[t - 1] + x[t], as a plain loop over time. The tensors are (B,T,D).
#include "tegula/tegula.h"

using namespace tegula;

void recurrence(Tensor a, Tensor x, Tensor h, int width) {
  auto [b, j] = grid({x.size(0), ceil_div(x.size(2), width)}, {.threads = 32});
  auto A = a[b].tiles({1, width}), X = x[b].tiles({1, width}), H = h[b].tiles({1, width});
  Tile state = zeros({1, width}, f32);
  for (Tile t : range(x.size(1))) {
    state = load(A(t, j)).fill(1).to(f32) * state + load(X(t, j)).fill(0).to(f32);
    store(H(t, j), state);
  }
}
TEGULA_EXPORT(recurrence);
