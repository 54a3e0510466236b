// Many atomic updates of a small tensor, which must start as zeros.
#include "tegula/tegula.h"

using namespace tegula;

/// Counts values in [0,1) into 256 bins.
void histogram(Tensor values, Tensor counts) {
  auto [i] = grid(values.tiles({1024}));
  atomic_add(counts.at(floor(load(values.tile({1024}, {i})) * 256).to(i32)), 1);
}
TEGULA_EXPORT(histogram);

/// The update step of k-means: adds each of points (N,4) to the row of sums (K,4) that its label names.
void cluster_sums(Tensor points, Tensor labels, Tensor sums, int n) {
  auto [i] = grid(labels.tiles({n}));
  atomic_add(sums.at(load(labels.tile({n}, {i})).unsqueeze(1), arange(4)), load(points.tile({n, 4}, {i, 0})));
}
TEGULA_EXPORT(cluster_sums);
