"""The README's kernel."""

import tegula.language as tg


@tg.kernel
def transposed(x, y):
    X, Y = x.tiles(64, 64), y.tiles(64, 64)
    i, j = tg.grid(X)
    tg.store(Y[j, i], tg.load(X[i, j]).T)
