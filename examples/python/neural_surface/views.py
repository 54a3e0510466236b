"""Reads a volume, and renders the views that the model learns from. All of it is plain PyTorch."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

TISSUE, LIGHT = (1.0, 0.76, 0.66), (0.6, 0.3, 0.74)


def read_volume(path: Path | None) -> Tensor:
    """Intensities from 0 to 1. The default is the MRI of the brain that nilearn ships: the ICBM 152 template of 2009,
    by Fonov and others at the Montreal Neurological Institute."""
    if path is None:
        from nilearn.datasets import load_mni152_template

        voxels = load_mni152_template().get_fdata()
    else:
        with path.open("rb") as file:
            voxels = np.lib.format.read_array(file)
    if voxels.ndim != 3 or min(voxels.shape) < 2:
        raise ValueError(f"it needs three axes of at least 2 voxels, but its shape is {voxels.shape}")
    if voxels.dtype.kind not in "biuf":
        raise ValueError(f"it needs real numbers, but its type is {voxels.dtype}")
    volume = torch.from_numpy(voxels.astype(np.float32, order="C"))
    if not volume.isfinite().all():
        raise ValueError("some of its voxels are not finite")
    if volume.min() == volume.max():
        raise ValueError("all of its voxels are equal")
    return (volume - volume.min()) / (volume.max() - volume.min())


def rays_towards(eye: Tensor, size: int) -> Tensor:
    """(size * size, 2, 3): the middle and the direction of each pixel's ray. The rays are parallel, and z is up."""
    forward = -functional.normalize(eye, dim=0)
    right = functional.normalize(torch.linalg.cross(forward, eye.new_tensor([0, 0, 1])), dim=0)
    ticks = torch.linspace(-1, 1, size, device=eye.device)
    middles = torch.cartesian_prod(ticks, ticks) @ torch.stack([torch.linalg.cross(forward, right), right])
    return torch.stack([middles, forward.expand_as(middles)], 1)


def eyes_all_round(count: int) -> Tensor:
    """A Fibonacci spiral over the sphere."""
    index = torch.arange(count)
    height, angle = 1 - (2 * index + 1) / count, index * math.pi * (3 - math.sqrt(5))
    radius = (1 - height**2).sqrt()
    return torch.stack([radius * angle.cos(), radius * angle.sin(), height], 1)


def points_along(rays: Tensor, samples: int, jitter: Tensor | float = 0.5) -> Tensor:
    """(rays, samples, 3), evenly spaced across the unit ball."""
    t = (torch.arange(samples, device=rays.device) + jitter) * (2 / samples) - 1
    return torch.addcmul(rays[:, :1], t[..., None], rays[:, 1:])


class Scene:
    """The voxels above `threshold`, as a lit solid that just fits in the unit ball."""

    def __init__(self, volume: Tensor, threshold: float) -> None:
        solid = (volume > threshold).nonzero().float()
        centre, last = (solid.amin(0) + solid.amax(0)) / 2, solid.new_tensor(volume.shape) - 1
        radius = (solid - centre).norm(dim=1).max() + 2
        self.scale, self.shift = 2 * radius / last, 2 * centre / last - 1
        inwards = functional.normalize(torch.stack(torch.gradient(volume), -1), dim=-1)
        brightness = 0.6 - 0.4 * inwards @ volume.new_tensor(LIGHT)
        colour = volume.new_tensor(TISSUE).view(3, 1, 1, 1) * brightness
        density = 200 * ((volume - threshold) / 0.05).clamp(0, 1)
        self.voxels = torch.cat([density[None], colour])[None]

    def render(self, rays: Tensor, samples: int) -> Tensor:
        """The RGBA of each ray."""
        where = (points_along(rays, samples) * self.scale + self.shift).flip(-1)
        values = functional.grid_sample(self.voxels, where[None, None], align_corners=True)[0, :, 0]
        depths = values[0] * (2 / samples)
        weights = (depths - depths.cumsum(1)).exp() * (1 - (-depths).exp())
        return torch.cat([(weights * values[1:]).sum(2), weights.sum(1)[None]]).T
