"""Casts arguments as autocast does for PyTorch's function of the same name."""

from collections.abc import Sequence

import torch
from torch import Tensor

WIDENS_RMS_NORM = torch.__version__ >= "2.12"


def _is_eligible(x: Tensor) -> bool:
    return x.is_floating_point() and x.dtype is not torch.float64


def _active_device(x: Tensor) -> str | None:
    device = "cuda" if x.is_cuda else "cpu" if x.is_cpu else None
    return device if device is not None and torch.is_autocast_enabled(device) else None


def is_active_for(x: Tensor) -> bool:
    return _active_device(x) is not None


def for_sums(x: Tensor) -> Tensor:
    """Sums along rows run in float32 on a GPU."""
    return x.float() if x.is_cuda and torch.is_autocast_enabled("cuda") and _is_eligible(x) else x


def for_products(*tensors: Tensor) -> Sequence[Tensor]:
    """Products run in 16 bits."""
    device = _active_device(tensors[0])
    if device is None:
        return tensors
    return [x.to(torch.get_autocast_dtype(device)) if _is_eligible(x) else x for x in tensors]


def for_sampling(x: Tensor, grid: Tensor) -> Sequence[Tensor]:
    """Sampling runs in float32 on the CPU, and on a GPU if either argument has that type."""
    device = _active_device(x)
    if device is None or (device == "cuda" and torch.float32 not in (x.dtype, grid.dtype)):
        return x, grid
    return [each.float() if _is_eligible(each) else each for each in (x, grid)]
