"""Faster and less precise functions: one or two instructions each on a GPU. docs/language.md lists the errors."""

from __future__ import annotations

from ._tile import Operand, Tile, compute

__all__ = ["cos", "divide", "exp", "exp2", "log", "log2", "rsqrt", "sin", "sqrt", "tanh"]


def exp(x: Operand) -> Tile:
    """e to the power x."""
    return compute("fast.exp", x)


def exp2(x: Operand) -> Tile:
    """2 to the power x."""
    return compute("fast.exp2", x)


def log(x: Operand) -> Tile:
    """The natural logarithm."""
    return compute("fast.log", x)


def log2(x: Operand) -> Tile:
    """The logarithm to base 2."""
    return compute("fast.log2", x)


def sqrt(x: Operand) -> Tile:
    """The square root."""
    return compute("fast.sqrt", x)


def rsqrt(x: Operand) -> Tile:
    """1 / sqrt(x)"""
    return compute("fast.rsqrt", x)


def sin(x: Operand) -> Tile:
    """The sine of radians."""
    return compute("fast.sin", x)


def cos(x: Operand) -> Tile:
    """The cosine of radians."""
    return compute("fast.cos", x)


def tanh(x: Operand) -> Tile:
    """The hyperbolic tangent."""
    return compute("fast.tanh", x)


def divide(a: Operand, b: Operand) -> Tile:
    """a times the reciprocal of b."""
    return compute("fast.divide", a, b)
