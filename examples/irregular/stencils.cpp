// Stencils, with zeros outside the tensor.
#include "tegula/tegula.h"

using namespace tegula;

/// 25 shifted loads.
void by_windows(Tensor u, Tensor weights, Tensor out, int h, int w) {
  auto [i, j] = grid(out.tiles({h, w}));
  Tile total = zeros({h, w}, f32);
  for (int y = 0; y < 5; ++y) {
    for (int x = 0; x < 5; ++x) total += weights(y, x) * load(u.window({h, w}, {i * h + y - 2, j * w + x - 2})).fill(0);
  }
  store(out.tile({h, w}, {i, j}), total);
}
TEGULA_EXPORT(by_windows);

/// The same by one load with its halo, and 25 slices.
void by_slices(Tensor u, Tensor weights, Tensor out, int h, int w) {
  auto [i, j] = grid(out.tiles({h, w}));
  Tile halo = load(u.window({h + 4, w + 4}, {i * h - 2, j * w - 2})).fill(0), total = zeros({h, w}, f32);
  for (int y = 0; y < 5; ++y) {
    for (int x = 0; x < 5; ++x) total += weights(y, x) * halo.slice(0, y, y + h).slice(1, x, x + w);
  }
  store(out.tile({h, w}, {i, j}), total);
}
TEGULA_EXPORT(by_slices);

/// One step of the heat equation in three dimensions.
void heat(Tensor u, Tensor out, int d, int h, int w) {
  auto at = grid(out.tiles({d, h, w}));
  auto shifted = [&](int z, int y, int x) {
    return load(u.window({d, h, w}, {at[0] * d + z, at[1] * h + y, at[2] * w + x})).fill(0);
  };
  Tile around = shifted(-1, 0, 0) + shifted(1, 0, 0) + shifted(0, -1, 0) + shifted(0, 1, 0) + shifted(0, 0, -1) +
                shifted(0, 0, 1);
  store(out.tile({d, h, w}, {at[0], at[1], at[2]}), 0.4 * shifted(0, 0, 0) + 0.1 * around);
}
TEGULA_EXPORT(heat);
