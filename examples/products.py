"""Four matrix products: a plain one, one with a fused epilogue, one with 4-bit weights, and a grouped one."""

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def matmul(a, b, c, m: int = 128, n: int = 256, k: int = 64):
    assert (a.size(1) == b.size(0)) & (c.size(0) == a.size(0)) & (c.size(1) == b.size(1))
    A, B, C = a.tiles(m, k), b.tiles(k, n), c.tiles(m, n)
    (i, j), acc = tg.grid(C), tg.zeros((m, n))
    for step in range(A.count(1)):
        acc += tg.load(A[i, step]) @ tg.load(B[step, j])
    tg.store(C[i, j], acc)


def gelu(x: Tile) -> Tile:
    """The tanh form, written with one exponential."""
    return x / (1 + tg.exp(x * (-1.5957691216 - 0.0713548163 * x * x)))


@tg.kernel
def linear_gelu(x, w, bias, y):
    assert (x.size(1) == w.size(1)) & (y.size(0) == x.size(0)) & (y.size(1) == w.size(0)) & (bias.size(0) == w.size(0))
    X, W, Y = x.tiles(128, 64), w.tiles(256, 64), y.tiles(128, 256)
    (i, j), acc = tg.grid(Y), tg.zeros((128, 256))
    for k in range(X.count(1)):
        acc += tg.load(X[i, k]) @ tg.load(W[j, k]).T
    tg.store(Y[i, j], gelu(acc + tg.load(bias.tile(256, j))))


@tg.kernel
def linear_int4(x, packed, scales, y):
    """y = x @ w.T, where each byte of `packed` (N,K/2) holds two weights plus 8, the first in its low half."""
    X, W, Y = x.tiles(64, 128), packed.tiles(128, 64), y.tiles(64, 128)
    i, j = tg.grid(Y)
    acc = tg.zeros((128, 64))
    for k in range(X.count(1)):
        pairs = tg.load(W[j, k]).fill(0x88)[..., None]
        weights = ((pairs >> (4 * tg.arange(2)).to(tg.u8) & 15).to(tg.f32) - 8).reshape(128, 128).to(x.dtype)
        acc += weights @ tg.load(X[i, k]).T
    tg.store(Y[i, j], acc.T * tg.load(scales.tile(128, j)))


@tg.kernel
def grouped(x, w, starts, y):
    """The rows of x from starts[g] up to starts[g + 1] are multiplied by w[g]."""
    g, j = tg.grid(w.size(0), tg.ceil_div(y.size(1), 128))
    start = starts[g]
    count, W = starts[g + 1] - start, w[g].tiles(64, 128)
    X, Y = x.narrow(0, start, count).tiles(128, 64), y.narrow(0, start, count).tiles(128, 128)
    for i in range(X.count(0)):
        acc = tg.zeros((128, 128))
        for k in range(X.count(1)):
            acc += tg.load(X[i, k]) @ tg.load(W[k, j])
        tg.store(Y[i, j], acc)
