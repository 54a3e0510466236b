"""Tegula's operations on NumPy, CuPy, JAX and PyTorch arrays, and `load` for kernels of your own.

Each function returns an array of its first argument's kind. They record no gradients: `tegula.torch` does.
"""

from typing import TypeVar

from . import _exchange, _native
from ._load import Kernels, load
from ._native import Error, Kernel

__all__ = [
    "Error",
    "Kernel",
    "Kernels",
    "add",
    "attention",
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


def attention(q: _Array, k: _Array, v: _Array, *, causal: bool = False, scale: float | None = None) -> _Array:
    """softmax(q @ k.mT * scale) @ v, for q (B,H,L,D), k (B,G,S,D) and v (B,G,S,E), where G divides H."""
    return _native.direct.attention(q, k, v, bool(causal), scale)


def grid_sample(
    x: _Array, points: _Array, padding_mode: str = "zeros", align_corners: bool = False, *, mode: str = "bilinear"
) -> _Array:
    """Interpolates x (N,C,[D,]H,W) at points (N,P,2 or 3), which gives (N,C,P)."""
    padding = _exchange.padding_number(padding_mode)
    return _native.direct.grid_sample(x, points, padding, bool(align_corners), _exchange.mode_number(mode))
