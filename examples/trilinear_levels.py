"""Trilinear interpolation with tiles, with offsets and with threads. feats (N,8,F), points (N,3), out (N,F)."""

from collections.abc import Callable

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def trilinear_tiles(feats, points, out):
    i, j = tg.grid(out.tiles(4, 128))
    t = (tg.load(points[:, :, None].tile((4, 3, 1), (i, 0, 0))) + 1) / 2
    f = tg.load(feats.tile((4, 8, 128), (i, 0, j)))
    for axis in range(3):
        low, high = tg.split(f, 2, axis=1)
        f = tg.lerp(low, high, t[:, axis : axis + 1])
    tg.store(out.tile((4, 128), (i, j)), f.squeeze(1))


def blend(coordinate: Callable[[int], Tile], corner: Callable[[int], Tile]) -> Tile:
    f = [corner(c) for c in range(8)]
    for axis, half in enumerate((4, 2, 1)):
        t = (coordinate(axis) + 1) / 2
        f = [tg.lerp(f[c], f[c + half], t) for c in range(half)]
    return f[0]


@tg.kernel
def trilinear_offsets(feats, points, out):
    count, features = out.shape
    i, j = tg.grid(tg.ceil_div(count, 4), tg.ceil_div(features, 128))
    n, f = (i * 4 + tg.arange(4))[:, None], j * 128 + tg.arange(128)
    inside, P, F = (n < count) & (f < features), points.data() + n * 3, feats.data()
    value = blend(lambda a: tg.load(P + a, n < count), lambda c: tg.load(F + (n * 8 + c) * features + f, inside))
    tg.store(out.data() + n * features + f, value, mask=inside)


@tg.kernel
def trilinear_threads(feats, points, out):
    i, j = tg.grid(out.tiles(16, 16), threads=256)
    with tg.threads() as t:
        y, x = t.coordinates(16, 16)
        n, f = i * 16 + y, j * 16 + x
        if (n >= out.size(0)) | (f >= out.size(1)):
            return
        out[n, f] = blend(lambda axis: points[n, axis], lambda c: feats[n, c, f])
