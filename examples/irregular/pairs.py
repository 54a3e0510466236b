"""Two kernels that visit all pairs of points."""

import math

import tegula.language as tg


@tg.kernel
def nbody(bodies, out, m: int, n: int):
    """Gravity. bodies is (N,4), with the mass last, and out is (N,3)."""
    i = tg.grid(tg.ceil_div(bodies.size(0), m), fast_math=True)
    mine, total = tg.load(bodies.tile((m, 3), (i, 0))).fill(0)[:, None], tg.zeros((m, 1, 3))
    for j in range(tg.ceil_div(bodies.size(0), n)):
        others = tg.load(bodies.tile((n, 4), (j, 0))).fill(0)
        d = others[:, :3] - mine
        inverse = tg.rsqrt(tg.sum(d * d, axis=2, keepdims=True) + 1e-2)
        total += tg.sum(d * (others[:, 3:] * inverse * inverse * inverse), axis=1, keepdims=True)
    tg.store(out.tile((m, 3), (i, 0)), total.squeeze(1))


@tg.kernel
def nearest(a, b, out, m: int, n: int):
    """The squared distance from each of a (N,3) to the nearest of b (M,3), as in the Chamfer distance."""
    i = tg.grid(out.tiles(m))
    mine, best = tg.load(a.tile((m, 3), (i, 0)))[:, None], tg.full((m, 1, 1), math.inf)
    for j in range(tg.ceil_div(b.size(0), n)):
        d = tg.load(b.tile((n, 3), (j, 0))) - mine
        best = tg.minimum(best, tg.sum(d * d, axis=2, keepdims=True).min(axis=1, keepdims=True))
    tg.store(out.tile(m, i), best.reshape(m))
