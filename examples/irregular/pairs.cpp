// Two kernels that visit all pairs of points.
#include <cmath>

#include "tegula/tegula.h"

using namespace tegula;

/// Gravity. bodies is (N,4), with the mass last, and out is (N,3).
void nbody(Tensor bodies, Tensor out, int m, int n) {
  auto [i] = grid({ceil_div(bodies.size(0), m)}, {.fast_math = true});
  Tile mine = load(bodies.tile({m, 3}, {i, 0})).fill(0).unsqueeze(1), total = zeros({m, 1, 3}, f32);
  for (Tile j : range(ceil_div(bodies.size(0), n))) {
    Tile others = load(bodies.tile({n, 4}, {j, 0})).fill(0), d = others.slice(1, 0, 3) - mine;
    Tile inverse = rsqrt(sum(d * d, 2) + 1e-2);
    total += sum(d * (others.slice(1, 3, 4) * inverse * inverse * inverse), 1);
  }
  store(out.tile({m, 3}, {i, 0}), total.squeeze(1));
}
TEGULA_EXPORT(nbody);

/// The squared distance from each of a (N,3) to the nearest of b (M,3), as in the Chamfer distance.
void nearest(Tensor a, Tensor b, Tensor out, int m, int n) {
  auto [i] = grid(out.tiles({m}));
  Tile mine = load(a.tile({m, 3}, {i, 0})).unsqueeze(1), best = full({m, 1, 1}, INFINITY, f32);
  for (Tile j : range(ceil_div(b.size(0), n))) {
    Tile d = load(b.tile({n, 3}, {j, 0})) - mine;
    best = minimum(best, amin(sum(d * d, 2), 1));
  }
  store(out.tile({m}, {i}), best.reshape({m}));
}
TEGULA_EXPORT(nearest);
