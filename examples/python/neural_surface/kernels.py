"""The model's three steps, as forward kernels. The compiler derives their first and second derivatives."""

import torch
from torch import Tensor

import tegula.language as tg

PRIMES = (1, 2654435761, 805459861)


@tg.kernel
def hash_grid_kernel(points, table, scales, features, n=16):
    levels, rows, width = (table.constant_size(axis) for axis in range(3))
    i = tg.grid(tg.ceil_div(points.size(0), n))
    position = tg.load(points.tile((n, 3), (i, 0)))[:, None] * tg.load(tg.whole(scales))[:, None]
    # These become (n, levels, 8), with an element for each corner of each point's cell.
    row, weight = tg.zeros((), tg.u32), tg.full((), 1)
    for axis, prime in enumerate(PRIMES):
        x, up = position[:, :, axis : axis + 1], tg.arange(8) >> axis & 1
        row ^= (tg.floor(x).to(tg.i32) + up).to(tg.u32) * prime
        weight *= tg.where(up == 1, x - tg.floor(x), 1 - (x - tg.floor(x)))
    corners = table[tg.arange(levels)[:, None, None], row[..., None] % rows, tg.arange(width)]
    tg.store(features.tile((n, levels, width), (i, 0, 0)), tg.sum(weight[..., None] * corners, axis=2))


@tg.kernel
def mlp_kernel(x, weights, y, n=64):
    X, Y = x.tiles(n, x.constant_size(1)), y.tiles(n, y.constant_size(1))
    i = tg.grid(X.count(0), fast_math=True)
    a = tg.load(X[i, 0])
    for weight in weights[:-1]:
        z = a @ tg.load(tg.whole(weight)).T
        a = (z * tg.sigmoid(z)).to(x.dtype)
    Y[i, 0] = a @ tg.load(tg.whole(weights[-1])).T


@tg.kernel
def composite_kernel(distances, logits, sharpness, pixels):
    ray = tg.grid(pixels.size(0), fast_math=True)
    density = sharpness[()] * tg.sigmoid(-sharpness[()] * tg.load(tg.whole(distances[ray])))
    depth = density * (2 / len(density))
    weight = tg.exp(depth - tg.cumsum(depth)) * (1 - tg.exp(-depth))
    # The fourth column is absent. Filled with ones, it sums to the opacity.
    colour = tg.sigmoid(tg.load(logits[ray].tile((len(depth), 4), (0, 0))).to(depth.dtype)).fill(1)
    tg.store(pixels[ray].tile(4, 0), tg.sum(weight[:, None] * colour, axis=0))


def hash_grid(points: Tensor, table: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
    """For each level of `table`, blends the rows that the corners of a point's cell hash to."""
    features = points.new_empty(len(points), len(table), table.shape[2], dtype=dtype)
    hash_grid_kernel(points, table, scales, features)
    return features.flatten(1)


def mlp(x: Tensor, weights: list[Tensor]) -> Tensor:
    """With SiLU between the layers, and no biases."""
    y = x.new_empty(len(x), len(weights[-1]))
    mlp_kernel(x, weights, y)
    return y


def composite(distances: Tensor, logits: Tensor, sharpness: Tensor) -> Tensor:
    """The RGBA of each ray, whose samples cover a length of 2. The density rises where the distance falls through 0."""
    pixels = distances.new_empty(len(distances), 4)
    composite_kernel(distances, logits, sharpness, pixels)
    return pixels
