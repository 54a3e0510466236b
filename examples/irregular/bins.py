"""Many atomic updates of a small tensor, which must start as zeros."""

import tegula.language as tg


@tg.kernel
def histogram(values, counts):
    """Counts values in [0,1) into 256 bins."""
    i = tg.grid(values.tiles(1024))
    tg.atomic_add(counts.at(tg.floor(tg.load(values.tile(1024, i)) * 256).to(tg.i32)), 1)


@tg.kernel
def cluster_sums(points, labels, sums, n: int):
    """The update step of k-means: adds each of points (N,4) to the row of sums (K,4) that its label names."""
    i = tg.grid(labels.tiles(n))
    tg.atomic_add(sums.at(tg.load(labels.tile(n, i))[:, None], tg.arange(4)), tg.load(points.tile((n, 4), (i, 0))))
