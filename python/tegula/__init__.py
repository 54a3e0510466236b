"""Tegula's operations on NumPy, CuPy, JAX and PyTorch arrays, and `load` for kernels of your own.

Each function returns an array of its first argument's kind. They record no gradients: `tegula.torch` does.
"""

from typing import Any, Literal, TypeVar, overload

from . import _exchange, _native
from ._load import Kernels, load
from ._native import Error, Kernel

__all__ = [
    "Error",
    "Kernel",
    "Kernels",
    "add",
    "attention",
    "cross_entropy",
    "cumsum",
    "grid_sample",
    "layer_norm",
    "load",
    "matmul",
    "rms_norm",
    "softmax",
    "transpose",
    "trilinear",
]

_Array = TypeVar("_Array")

_exchange.find_nvrtc()


def add(a: _Array, b: _Array) -> _Array:
    """a + b, of one element type, with broadcasting."""
    return _native.direct.add(a, b)


def transpose(x: _Array) -> _Array:
    """Swaps the last two axes, into a dense result."""
    return _native.direct.transpose(x)


def trilinear(feats: _Array, points: _Array) -> _Array:
    """Interpolates corners (N,8,F) at points (N,3) in [-1,1]."""
    return _native.direct.trilinear(feats, points)


def softmax(x: _Array) -> _Array:
    """Over the last axis."""
    return _native.direct.softmax(x)


def cumsum(x: _Array) -> _Array:
    """Over the last axis, in x's type."""
    return _native.direct.cumsum(x, False)


def rms_norm(x: _Array, weight: _Array | None = None, bias: _Array | None = None, eps: float = 1e-5) -> _Array:
    """Over the last axis."""
    return _native.direct.norm(x, weight, bias, eps, False)


def layer_norm(x: _Array, weight: _Array | None = None, bias: _Array | None = None, eps: float = 1e-5) -> _Array:
    """Over the last axis."""
    return _native.direct.norm(x, weight, bias, eps, True)


def matmul(a: _Array, b: _Array, *, tf32: bool = False) -> _Array:
    """(...,M,K) @ (...,K,N)."""
    return _native.direct.matmul(a, b, bool(tf32))


@overload
def attention(q: _Array, k: _Array, v: _Array, *, return_lse: Literal[False] = ..., **options: Any) -> _Array: ...
@overload
def attention(
    q: _Array, k: _Array, v: _Array, *, return_lse: Literal[True], **options: Any
) -> tuple[_Array, _Array]: ...
def attention(  # type: ignore[misc]
    q: _Array,
    k: _Array,
    v: _Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    from_bottom_right: bool = False,
    mask: _Array | None = None,
    dropout: float = 0.0,
    seeds: _Array | None = None,
    query_starts: _Array | None = None,
    key_starts: _Array | None = None,
    return_lse: bool = False,
) -> _Array | tuple[_Array, _Array]:
    """softmax(q @ k.mT * scale) @ v, for q (B,H,L,D), k (B,G,S,D) and v (B,G,S,E), where G divides H.

    The options are those of C++'s `AttentionOptions`. With `return_lse`, the log-sum-exp (B,H,L) is a second result.
    """
    if (
        mask is None
        and query_starts is None
        and key_starts is None
        and not (from_bottom_right or dropout or return_lse)
    ):
        return _native.direct.attention(q, k, v, bool(causal), scale)
    out, lse, _ = _native.direct.attention_forward(
        q, k, v, mask, seeds, query_starts, key_starts, bool(causal), bool(from_bottom_right), scale, dropout
    )
    return (out, lse) if return_lse else out


def cross_entropy(logits: _Array, targets: _Array, *, ignore_index: int = -100, label_smoothing: float = 0.0) -> _Array:
    """The loss of each row of `logits` (N,C) for the classes `targets` (N), in float32 or float64."""
    return _native.direct.cross_entropy(logits, targets, ignore_index, label_smoothing)[0]


def grid_sample(
    x: _Array, points: _Array, padding_mode: str = "zeros", align_corners: bool = False, *, mode: str = "bilinear"
) -> _Array:
    """Interpolates x (N,C,[D,]H,W) at points (N,P,2 or 3), which gives (N,C,P)."""
    padding = _exchange.padding_number(padding_mode)
    return _native.direct.grid_sample(x, points, padding, bool(align_corners), _exchange.mode_number(mode))
