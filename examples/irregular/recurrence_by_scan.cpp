// h[t] = a[t] * h[t - 1] + x[t], as a scan. A run of steps is itself one such step, with another a and x.
#include "tegula/tegula.h"

using namespace tegula;

/// The tensors are (B,T,D), with any strides. Each index takes `width` of the D channels, `steps` at a time.
void recurrence_by_scan(Tensor a, Tensor x, Tensor h, int steps, int width) {
  auto [b, j] = grid({x.size(0), ceil_div(x.size(2), width)});
  auto A = a[b].tiles({steps, width}), X = x[b].tiles({steps, width}), H = h[b].tiles({steps, width});
  auto then = [](const auto& first, const auto& second) {
    return std::vector{first[0] * second[0], first[1] * second[0] + second[1]};
  };
  Tile state = zeros({1, width}, f32);
  for (Tile t : range(X.count(0))) {
    auto runs = scan({load(A(t, j)).fill(1).to(f32), load(X(t, j)).fill(0).to(f32)}, 0, {1, 0}, then);
    Tile states = runs[0] * state + runs[1];
    store(H(t, j), states);
    state = states.slice(0, steps - 1, steps);
  }
}
TEGULA_EXPORT(recurrence_by_scan);
