"""A signed distance and a colour at every point of the unit ball. The distance gives the density, as in VolSDF."""

import itertools
from types import ModuleType

import torch
from torch import Tensor, nn

LEVELS, FEATURES = 8, 4
WIDTHS = (LEVELS * FEATURES, 64, 64, 4)
EIKONAL_WEIGHT = 0.01


class Surface(nn.Module):
    """`ops` is the module `kernels` or `twin`. Only the network computes in `dtype`.

    Each level of the grid has a table of `rows` rows, and the last has `finest` cells in a unit of length.
    """

    scales: Tensor

    def __init__(self, ops: ModuleType, finest: float, rows: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.ops, self.dtype = ops, dtype
        self.register_buffer("scales", finest * torch.logspace(-4, 0, LEVELS, base=2))
        self.table = nn.Parameter(1e-4 * torch.randn(LEVELS, rows, FEATURES))
        self.weights = nn.ParameterList(torch.randn(m, n) / n**0.5 for n, m in itertools.pairwise(WIDTHS))
        self.log_sharpness = nn.Parameter(torch.tensor(4.0))

    def field(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """For (rays, samples, 3) points: the distances, which start as a sphere's, and the logits of the colours."""
        features = self.ops.hash_grid(points.flatten(0, 1), self.table, self.scales, self.dtype)
        outputs = self.ops.mlp(features, [weight.to(self.dtype) for weight in self.weights])
        offsets, logits = outputs.unflatten(0, points.shape[:2]).split([1, 3], 2)
        return points.norm(dim=2) - 0.7 + offsets.squeeze(2), logits

    def forward(self, points: Tensor) -> Tensor:
        """The RGBA of each ray."""
        distances, logits = self.field(points)
        pixels: Tensor = self.ops.composite(distances, logits, self.log_sharpness.exp())
        return pixels

    def eikonal(self, points: Tensor) -> Tensor:
        """A true distance has a slope of 1. Training on this error takes second derivatives of the grid and network."""
        points = points.detach().requires_grad_()
        distances, _ = self.field(points)
        (slopes,) = torch.autograd.grad(distances.sum(), points, create_graph=True)
        error: Tensor = (slopes.norm(dim=2) - 1).square().mean()
        return error

    def loss(self, points: Tensor, pixels: Tensor) -> Tensor:
        """The eikonal term takes the points of one ray in 64."""
        return nn.functional.mse_loss(self(points), pixels) + EIKONAL_WEIGHT * self.eikonal(points[::64])
