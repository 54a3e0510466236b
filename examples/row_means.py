"""A loop, a branch, a run-time scalar and ragged edges."""

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def row_means(x, means, if_empty: Tile, rows: int):
    assert means.size(0) == x.size(0), "means needs one element for each row"
    X, i, total = x.tiles(rows, 128), tg.grid(means.tiles(rows)), tg.zeros((rows, 128))
    for k in range(X.count(1)):
        total += tg.load(X[i, k]).fill(0)
    mean = total.sum(axis=1, keepdims=True) / x.size(1)
    if x.size(1) == 0:
        mean = tg.full((rows, 1), if_empty)
    tg.store(means.tile(rows, i), mean.squeeze(1))
