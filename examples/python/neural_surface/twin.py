"""The three functions of kernels.py, in eager PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

# As i32, whose products wrap to the same bits.
PRIMES = (1, 2654435761 - 2**32, 805459861)


def at_corners(x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Makes each axis's pair of values broadcast to a cell's 2 x 2 x 2 corners."""
    return x[None, None, :], y[None, :, None], z[:, None, None]


def hash_grid(points: Tensor, table: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
    """The table's rows must be a power of two."""
    levels, rows, width = table.shape
    position = points.T.contiguous()[..., None] * scales
    floor = position.detach().floor()
    cells = zip(floor.int(), PRIMES, strict=True)
    x, y, z = at_corners(*(torch.stack([cell, cell + 1]) * prime & rows - 1 for cell, prime in cells))
    row = (x ^ y ^ z).long().view(-1, levels, 1).expand(-1, -1, width)
    x, y, z = at_corners(*(torch.stack([1 - up, up]) for up in position - floor))
    # Shorter forms are much slower on a GPU. The gradient of `table[row]` sorts its indices, and a gather from a
    # flattened table takes a whole block of threads for each row of 16 bytes.
    corners = table.transpose(0, 1).gather(0, row).view(8, -1, levels, width)
    return ((x * y * z).view(8, -1, levels, 1) * corners).sum(0).flatten(1).to(dtype)


def mlp(x: Tensor, weights: list[Tensor]) -> Tensor:
    for weight in weights[:-1]:
        x = functional.silu(x @ weight.T)
    return x @ weights[-1].T


def composite(distances: Tensor, logits: Tensor, sharpness: Tensor) -> Tensor:
    depths = 2 / distances.shape[1] * sharpness * torch.sigmoid(-sharpness * distances)
    weights = (depths - depths.cumsum(1)).exp() * (1 - (-depths).exp())
    colours = functional.pad(logits.to(depths.dtype).sigmoid(), (0, 1), value=1)
    return (weights[..., None] * colours).sum(1)
