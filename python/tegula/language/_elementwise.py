"""Elementwise functions. Shapes broadcast as in NumPy, and a Python number takes the other operand's type."""

from __future__ import annotations

from typing import overload

from ._tile import Operand, Tile, compute


@overload
def ceil_div(a: int, b: int) -> int: ...
@overload
def ceil_div(a: Tile, b: Tile | int) -> Tile: ...
@overload
def ceil_div(a: int, b: Tile) -> Tile: ...
def ceil_div(a: Tile | int, b: Tile | int) -> Tile | int:
    """The quotient rounded up. Two Python integers give a Python integer."""
    return -(-a // b) if isinstance(a, int) and isinstance(b, int) else compute("ceil_div", a, b)


def minimum(a: Operand, b: Operand) -> Tile:
    """The smaller of each pair. It propagates NaN."""
    return compute("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Tile:
    """The larger of each pair. It propagates NaN."""
    return compute("maximum", a, b)


def clamp(x: Operand, low: Operand, high: Operand) -> Tile:
    """minimum(maximum(x, low), high)"""
    return compute("clamp", x, low, high)


def where(condition: Operand, then: Operand, otherwise: Operand) -> Tile:
    """Chooses for each element. Both sides are always computed."""
    return compute("where", condition, then, otherwise)


def lerp(a: Operand, b: Operand, t: Operand) -> Tile:
    """(1 - t) * a + t * b, which is exact at both ends."""
    return compute("lerp", a, b, t)


def fma(a: Operand, b: Operand, c: Operand) -> Tile:
    """a * b + c, with no rounding of the product."""
    return compute("fma", a, b, c)


def trunc_div(a: Operand, b: Operand) -> Tile:
    """C++'s `/`: integers round towards 0. It costs less than `//` where a sign is not known."""
    return compute("trunc_div", a, b)


def trunc_mod(a: Operand, b: Operand) -> Tile:
    """C++'s `%`: the remainder that has the sign of `a`."""
    return compute("trunc_mod", a, b)


def multiply_high(a: Operand, b: Operand) -> Tile:
    """The upper half of the product of two integers, whose lower half is a * b."""
    return compute("multiply_high", a, b)


def abs(x: Operand) -> Tile:
    """The magnitude."""
    return compute("abs", x)


def floor(x: Operand) -> Tile:
    """Rounds down, in the operand's type."""
    return compute("floor", x)


def ceil(x: Operand) -> Tile:
    """Rounds up, in the operand's type."""
    return compute("ceil", x)


def round(x: Operand) -> Tile:
    """To the nearest, ties to even."""
    return compute("round", x)


def isnan(x: Operand) -> Tile:
    """Whether each element is NaN."""
    return compute("isnan", x)


def isfinite(x: Operand) -> Tile:
    """Whether each element is neither infinite nor NaN."""
    return compute("isfinite", x)


def sign(x: Operand) -> Tile:
    """-1, 0 or 1, in the operand's type. NaN stays NaN."""
    return compute("sign", x)


def popcount(x: Operand) -> Tile:
    """How many bits of an integer are 1."""
    return compute("popcount", x)


def exp(x: Operand) -> Tile:
    """e to the power x. Like the functions below, it takes integers as f32."""
    return compute("exp", x)


def exp2(x: Operand) -> Tile:
    """2 to the power x."""
    return compute("exp2", x)


def expm1(x: Operand) -> Tile:
    """exp(x) - 1, which stays precise near 0."""
    return compute("expm1", x)


def log(x: Operand) -> Tile:
    """The natural logarithm."""
    return compute("log", x)


def log2(x: Operand) -> Tile:
    """The logarithm to base 2."""
    return compute("log2", x)


def log1p(x: Operand) -> Tile:
    """log(1 + x), which stays precise near 0."""
    return compute("log1p", x)


def pow(x: Operand, exponent: Operand) -> Tile:
    """x to a power."""
    return compute("pow", x, exponent)


def sqrt(x: Operand) -> Tile:
    """The square root."""
    return compute("sqrt", x)


def rsqrt(x: Operand) -> Tile:
    """1 / sqrt(x)"""
    return compute("rsqrt", x)


def sigmoid(x: Operand) -> Tile:
    """1 / (1 + exp(-x))"""
    return compute("sigmoid", x)


def tanh(x: Operand) -> Tile:
    """The hyperbolic tangent."""
    return compute("tanh", x)


def erf(x: Operand) -> Tile:
    """The error function."""
    return compute("erf", x)


def sin(x: Operand) -> Tile:
    """The sine of radians."""
    return compute("sin", x)


def cos(x: Operand) -> Tile:
    """The cosine of radians."""
    return compute("cos", x)


def tan(x: Operand) -> Tile:
    """The tangent of radians."""
    return compute("tan", x)


def asin(x: Operand) -> Tile:
    """The inverse of sin."""
    return compute("asin", x)


def acos(x: Operand) -> Tile:
    """The inverse of cos."""
    return compute("acos", x)


def atan2(y: Operand, x: Operand) -> Tile:
    """The angle of the point (x, y), from -pi to pi."""
    return compute("atan2", y, x)


def random_bits(seed: Operand, counter: Operand) -> Tile:
    """A u32 from Philox-4x32-10. With each element's index as its counter, it does not depend on tiles."""
    return compute("random_bits", seed, counter)


def random_uniform(seed: Operand, counter: Operand) -> Tile:
    """An f32 in [0, 1), from the same generator."""
    return compute("random_uniform", seed, counter)


def random_normal(seed: Operand, counter: Operand) -> Tile:
    """An f32 with mean 0 and variance 1, from the same generator."""
    return compute("random_normal", seed, counter)
