"""A 3 x 3 convolution with zeros around the image. x is (B,H,W,C), w is (N,3,3,C), and y is (B,H,W,N)."""

import tegula.language as tg


@tg.kernel
def convolution(x, w, y, n: int, k: int):
    """A block takes a patch of 8 x 16 pixels, and n of the output's channels."""
    assert x.size(3) == w.size(3)
    b, u, v, j = tg.grid(y.size(0), tg.ceil_div(y.size(1), 8), tg.ceil_div(y.size(2), 16), tg.ceil_div(y.size(3), n))
    acc = tg.zeros((128, n))
    for tap in tg.range(9):
        down, across = tap // 3, tap % 3
        W = w[:, down, across].tiles(n, k)
        for step in range(W.count(1)):
            patch = tg.load(x[b].window((8, 16, k), (8 * u + down - 1, 16 * v + across - 1, step * k))).fill(0)
            acc += patch.reshape(128, k) @ tg.load(W[j, step]).fill(0).T
    tg.store(y[b].tile((8, 16, n), (u, v, j)), acc.reshape(8, 16, n))
