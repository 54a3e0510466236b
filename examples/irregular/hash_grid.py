"""Multiresolution hash-grid encoding. x is (N,3) in [0,1], table (L,T,2), scales (L) and features (N,L,2)."""

import tegula.language as tg
from tegula.language import Tile

PRIMES = (1, 2654435761, 805459861)
POINTS = 128


def corners_of(x: Tile, scale: Tile, rows: int) -> tuple[Tile, Tile]:
    """The table's row and the trilinear weight of each point's eight corners."""
    side = tg.ceil(scale).to(tg.u32) + 2
    hashed, dense, weight = tg.zeros((), tg.u32), tg.zeros((), tg.u32), tg.full((), 1)
    for axis in (2, 1, 0):
        p, up = x[:, axis : axis + 1] * scale + 0.5, (tg.arange(8) >> axis & 1).to(tg.u32)
        cell = tg.floor(p).to(tg.u32) + up
        hashed ^= cell * PRIMES[axis]
        dense = dense * side + cell
        weight *= tg.where(up == 1, p - tg.floor(p), 1 - (p - tg.floor(p)))
    return tg.where(tg.pow(side.to(tg.f32), 3) <= rows, dense, hashed) % rows, weight


@tg.kernel
def hash_grid(x, table, scales, features):
    assert (x.size(1) == 3) & (table.size(2) == 2) & (features.size(0) == x.size(0)) & (features.size(2) == 2)
    level, i = tg.grid(table.size(0), tg.ceil_div(x.size(0), POINTS))
    row, weight = corners_of(tg.load(x.tile((POINTS, 3), (i, 0))), tg.load(scales.at(level)), table.constant_size(1))
    corners = table[level][row[..., None], tg.arange(2)]
    tg.store(features.tile((POINTS, 1, 2), (i, level, 0)), tg.sum(corners * weight[..., None], axis=1, keepdims=True))
