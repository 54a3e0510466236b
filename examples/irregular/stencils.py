"""Stencils, with zeros outside the tensor."""

import itertools

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def by_windows(u, weights, out, h: int, w: int):
    """25 shifted loads."""
    i, j = tg.grid(out.tiles(h, w))
    total = tg.zeros((h, w))
    for y, x in itertools.product(range(5), range(5)):
        total += weights[y, x] * tg.load(u.window((h, w), (i * h + y - 2, j * w + x - 2))).fill(0)
    tg.store(out.tile((h, w), (i, j)), total)


@tg.kernel
def by_slices(u, weights, out, h: int, w: int):
    """The same by one load with its halo, and 25 slices."""
    i, j = tg.grid(out.tiles(h, w))
    halo, total = tg.load(u.window((h + 4, w + 4), (i * h - 2, j * w - 2))).fill(0), tg.zeros((h, w))
    for y, x in itertools.product(range(5), range(5)):
        total += weights[y, x] * halo[y : y + h, x : x + w]
    tg.store(out.tile((h, w), (i, j)), total)


@tg.kernel
def heat(u, out, d: int, h: int, w: int):
    """One step of the heat equation in three dimensions."""
    k, i, j = tg.grid(out.tiles(d, h, w))

    def moved(z: int, y: int, x: int) -> Tile:
        return tg.load(u.window((d, h, w), (k * d + z, i * h + y, j * w + x))).fill(0)

    around = moved(-1, 0, 0) + moved(1, 0, 0) + moved(0, -1, 0) + moved(0, 1, 0) + moved(0, 0, -1) + moved(0, 0, 1)
    tg.store(out.tile((d, h, w), (k, i, j)), 0.4 * moved(0, 0, 0) + 0.1 * around)
