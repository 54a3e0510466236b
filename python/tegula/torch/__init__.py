"""Differentiable operations on PyTorch tensors. Where PyTorch has the function, these take its arguments."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .. import _exchange, _native
from . import _autocast, _batching, _kernels, _operators, _promotion  # noqa: F401 (two of them only register)
from ._attention import attention
from ._operators import functions as _functions

__all__ = [
    "add",
    "attention",
    "cross_entropy",
    "cumsum",
    "grid_sample",
    "layer_norm",
    "matmul",
    "rms_norm",
    "softmax",
    "transpose",
    "trilinear",
]

_eager = _native.eager
_is_any_autocast_enabled = torch._C._is_any_autocast_enabled
_add_again: Callable[..., Tensor | None] = _native.again.add
_trilinear_again: Callable[..., Tensor | None] = _native.again.trilinear


def _refuse(function: str, option: str) -> NotImplementedError:
    return NotImplementedError(f"tegula.torch.{function} does not support {option}")


def _along(name: str, x: Tensor, dim: int, *options: bool) -> Tensor:
    operation: Callable[..., Tensor] = getattr(_functions(), name)
    if x.ndim == 0:
        return operation(x.unsqueeze(dim), *options).squeeze(0)
    if dim in (-1, x.ndim - 1):
        return operation(x, *options)
    # Subclasses, such as DTensor, have rules only for the last axis.
    if type(x) in (Tensor, torch.nn.Parameter) and -x.ndim <= dim < x.ndim and x.is_contiguous():
        dim %= x.ndim
        along_columns: Callable[..., Tensor] = getattr(_functions(), f"{name}_of_columns")
        return along_columns(x.flatten(dim + 1), *options).view(x.shape)
    return operation(x.movedim(dim, -1), *options).movedim(-1, dim)


def add(input: Tensor | float, other: Tensor | float, *, alpha: float = 1, out: None = None) -> Tensor:
    """As `torch.add`."""
    if out is not None:
        raise _refuse("add", "out")
    if alpha == 1 and not is_dynamo_compiling() and (known := _add_again(input, other)) is not None:
        return known
    a, b = _promotion.in_common_type(input, other)
    if alpha == 1:
        return _functions().add(a, b)
    # The product is kept in at least float32, so that it neither overflows nor is rounded before the sum.
    scaled = _promotion.scaled(b, alpha)
    return _functions().add(a.to(scaled.dtype), scaled).to(a.dtype)


def transpose(input: Tensor) -> Tensor:
    """Swaps the last two axes, into a dense result."""
    result: Tensor = _operators.transpose(input) if is_dynamo_compiling() else _eager.transpose(input)
    return result


def trilinear(feats: Tensor, points: Tensor) -> Tensor:
    """Interpolates between the corners `feats` (N,8,F) of a cube, at `points` (N,3) in [-1,1].

    With (u,v,w) = (point + 1) / 2, corner 4i + 2j + k has the weight (i ? u : 1-u)(j ? v : 1-v)(k ? w : 1-w).
    `points` has the type of `feats`; either may be float32 where the other has 16 bits.
    """
    if not is_dynamo_compiling() and (known := _trilinear_again(feats, points)) is not None:
        return known
    if feats.dtype is torch.float32 and points.dtype in (torch.float16, torch.bfloat16):
        points = points.float()
    return _functions().trilinear(feats, points)


def softmax(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.softmax`."""
    # The usual call is spelt out, since each further Python call would add a twentieth to its time.
    if dim == -1 and dtype is None and not is_dynamo_compiling() and not _is_any_autocast_enabled() and input.ndim > 0:
        return _eager.softmax(input)
    return _along("softmax", _autocast.for_sums(input) if dtype is None else input.to(dtype), dim)


def cumsum(input: Tensor, dim: int, *, dtype: torch.dtype | None = None, out: None = None) -> Tensor:
    """As `torch.cumsum`."""
    if out is not None:
        raise _refuse("cumsum", "out")
    if dtype is None and not input.is_floating_point() and not input.is_complex():
        dtype = torch.int64
    if dim == -1 and dtype is None and not is_dynamo_compiling() and not _is_any_autocast_enabled() and input.ndim > 0:
        return _eager.cumsum(input, False)
    return _along("cumsum", _autocast.for_sums(input) if dtype is None else input.to(dtype), dim, False)


def _norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float, centres: bool
) -> Tensor:
    shape = tuple(shape)
    for name, given in (
        ("input", x.shape[-len(shape) :]),
        ("weight", None if weight is None else weight.shape),
        ("bias", None if bias is None else bias.shape),
    ):
        if given is not None and given != shape:
            raise _native.Error(f"normalized_shape is {list(shape)}, but {name} has {list(given)}")
    norm: Callable[..., Tensor] = _functions().norm
    if len(shape) == 1:
        return norm(x, weight, bias, eps, centres)
    weight, bias = (None if each is None else each.flatten() for each in (weight, bias))
    return norm(x.flatten(-len(shape)), weight, bias, eps, centres).view(x.shape)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.layer_norm`."""
    return _norm(_autocast.for_sums(input), normalized_shape, weight, bias, eps, True)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """As `torch.nn.functional.rms_norm`."""
    if _autocast.WIDENS_RMS_NORM:
        input = _autocast.for_sums(input)
    if eps is None:
        eps = torch.finfo(torch.float64 if input.dtype is torch.float64 else torch.float32).eps
    return _norm(input, normalized_shape, weight, None, eps, False)


def matmul(input: Tensor, other: Tensor, *, out: None = None) -> Tensor:
    """As `torch.matmul`. float32 uses TF32 only if PyTorch's own setting for that asks for it."""
    if out is not None:
        raise _refuse("matmul", "out")
    input, other = _autocast.for_products(input, other)
    a, b = input.unsqueeze(0) if input.ndim == 1 else input, other.unsqueeze(1) if other.ndim == 1 else other
    result: Tensor = _functions().matmul(a, b, a.is_cuda and a.dtype is torch.float32 and _uses_tf32())
    result = result.squeeze(-2) if input.ndim == 1 else result
    return result.squeeze(-1) if other.ndim == 1 else result


def _allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _uses_tf32() -> bool:
    if not is_dynamo_compiling():
        return _allows_tf32()
    from ._traced import allows_tf32

    return bool(allows_tf32())


def _is_usual_loss(logits: Tensor, targets: Tensor) -> bool:
    """Whether nothing in PyTorch watches the call, and its rows are so few that the host's time matters."""
    if is_dynamo_compiling() or type(logits) is not Tensor or type(targets) is not Tensor:
        return False
    rows = logits.shape[:-1]
    is_small = len(rows) == 1 and rows[0] <= 1 << 16 and targets.shape == rows and targets.dtype is torch.int64
    return is_small and not _is_any_autocast_enabled() and _native.is_thread_plain()


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """As `torch.nn.functional.cross_entropy`, for targets that are the classes' numbers."""
    if size_average is not None or reduce is not None:
        raise _refuse("cross_entropy", "size_average and reduce; pass reduction")
    if target.is_floating_point():
        raise _refuse("cross_entropy", "probabilities as its target")
    if weight is not None and label_smoothing != 0:
        raise _refuse("cross_entropy", "weight together with label_smoothing")
    if reduction == "mean" and weight is None and _is_usual_loss(input, target):
        return _eager._mean_cross_entropy(input, target, ignore_index, float(label_smoothing))[0]
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"reduction must be 'none', 'sum' or 'mean', not {reduction!r}")
    logits = input.movedim(1, -1) if input.ndim > 2 else input
    if input.ndim == 0 or target.shape != logits.shape[:-1]:
        raise _native.Error(
            f"input and target must be (N,C,...) and (N,...), but are {list(input.shape)} and {list(target.shape)}"
        )
    if weight is not None and weight.shape != logits.shape[-1:]:
        raise _native.Error(f"weight is {list(weight.shape)}, but there are {logits.shape[-1]} classes")
    target = target.long()
    rows, classes = (logits, target) if input.ndim == 2 else (logits.unsqueeze(0).flatten(0, -2), target.flatten())
    losses = _functions().cross_entropy(rows, classes, ignore_index, float(label_smoothing))[0]
    # Under autocast PyTorch would first copy the logits to float32. The kernel works in that type anyway.
    dtype = losses.dtype if _autocast.is_active_for(input) else input.dtype
    weights = None
    if weight is not None:
        is_counted = classes != ignore_index
        weights = weight[classes * is_counted].to(losses.dtype) * is_counted
        losses = losses * weights
    if reduction == "none":
        return losses.view(target.shape).to(dtype)
    if reduction == "sum":
        return losses.sum().to(dtype)
    return (losses.sum() / (classes != ignore_index if weights is None else weights).sum()).to(dtype)


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """As `torch.nn.functional.grid_sample`, but `grid` may always be float32. It is fastest on channels-last input."""
    if grid.ndim != input.ndim or input.ndim not in (4, 5):
        raise _native.Error(f"input and grid must both have 4 or 5 axes, but have {input.ndim} and {grid.ndim}")
    if mode == "bicubic" and input.ndim == 5:
        raise _refuse("grid_sample", "mode='bicubic' for a volume")
    input, points = _autocast.for_sampling(input, grid.flatten(1, -2))
    result: Tensor = _functions().grid_sample(
        input, points, _exchange.padding_number(padding_mode), bool(align_corners), _exchange.mode_number(mode)
    )
    return result.view(*result.shape[:2], *grid.shape[1:-1])
