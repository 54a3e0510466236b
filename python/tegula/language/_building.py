"""Making tiles, taking them apart, and multiplying them."""

from __future__ import annotations

from collections.abc import Sequence

from ._record import as_tuple, record
from ._tile import Operand, Shape, Tile, _tile
from ._types import DType, as_dtype


def full(shape: Shape, scalar: Operand, dtype: DType = DType.f32) -> Tile:
    """A tile of one value. The shape () gives a scalar."""
    return _tile("full", as_tuple(shape), scalar, as_dtype(dtype))


def zeros(shape: Shape, dtype: DType = DType.f32) -> Tile:
    """A tile of zeros. The shape () gives a scalar."""
    return _tile("zeros", as_tuple(shape), as_dtype(dtype))


def arange(start: int, stop: int | None = None) -> Tile:
    """The numbers that Python's `range` gives, as i64. Their count is a constant, and need not be a power of two."""
    if stop is None:
        return _tile("arange", start)
    return _tile("arange", stop - start) + start if start else _tile("arange", stop)


def transpose(tile: Tile) -> Tile:
    """Swaps the last two axes, as `tile.T` does."""
    return _tile("transpose", tile)


def join(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """The tiles end to end along an axis."""
    return _tile("join", tiles, axis)


def split(tile: Tile, parts: int, axis: int = 0) -> tuple[Tile, ...]:
    """`parts` equal slices along an axis."""
    return tuple(record("split", tile, parts, axis))


def dot(a: Tile, b: Tile, acc: Tile | None = None, *, tf32: bool = False) -> Tile:
    """`a @ b`, plus `acc` if given. The product of (M,K) and (K,N) skips each k at which either is absent.

    Floats of 8, 16 and 32 bits give f32, f64 gives f64, and i8 gives i32. Any axes before those two are a batch.
    `tf32` lets f32 operands use the tensor cores, which keep only their top 10 bits of fraction.
    """
    product = _tile("dot", a, b, tf32)
    return product if acc is None else acc + product


def unpack_int4(packed: Tile, dtype: DType, zero: int = 0) -> Tile:
    """Two integers from each byte, the low half first, minus `zero`. They are signed if the bytes are i8."""
    return _tile("unpack_int4", packed, as_dtype(dtype), zero)


def unpack_e2m1(packed: Tile, scales: Tile | None = None) -> Tile:
    """Two floats of 4 bits from each byte, as bf16. `scales` are e8m0, each for an equal share of the last axis."""
    return _tile("unpack_e2m1", packed) if scales is None else _tile("unpack_e2m1 with scales", packed, scales)
