"""Reductions, scans and sorting. All skip absent elements.

A reduction drops its axis, unless `keepdims` is set. With no axis it gives a scalar.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ._flow.expressions import convert
from ._record import callback, record
from ._tile import Axes, Operand, Tile, _tile, reduced

_Tiles = TypeVar("_Tiles", bound=Tile | tuple[Tile, ...])


def sum(tile: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """It accumulates and returns at least f32 for floats, and 64 bits for integers."""
    return reduced("sum", tile, axis, keepdims)


def prod(tile: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """The product, in the type that `sum` gives."""
    return reduced("prod", tile, axis, keepdims)


def max(tile: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """The largest element. It propagates NaN, and over no elements gives the type's lowest value."""
    return reduced("max", tile, axis, keepdims)


def min(tile: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """The smallest element. It propagates NaN, and over no elements gives the type's highest value."""
    return reduced("min", tile, axis, keepdims)


def any(tile: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """Whether any element is not zero."""
    return reduced("any", tile, axis, keepdims)


def all(tile: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
    """Whether no element is zero."""
    return reduced("all", tile, axis, keepdims)


def argmax(tile: Tile, axis: int, keepdims: bool = False) -> Tile:
    """The i64 index of the first largest element, or of the first NaN. Over no elements it is the extent."""
    return reduced("argmax", tile, axis, keepdims)


def argmin(tile: Tile, axis: int, keepdims: bool = False) -> Tile:
    """The same for the first smallest element."""
    return reduced("argmin", tile, axis, keepdims)


def _combined(name: str, tiles: Any, axis: int, identity: Any, combine: Any, *options: object) -> Any:
    combine = convert(combine)
    if not isinstance(tiles, tuple | list):
        return record(name, tiles, axis, identity, callback(combine), *options)
    several = callback(lambda a, b: combine(tuple(a), tuple(b)))
    return tuple(record(f"{name} several", tiles, axis, identity, several, *options))


def reduce(
    tiles: _Tiles,
    axis: int,
    identity: Operand | Sequence[Operand],
    combine: Callable[[_Tiles, _Tiles], _Tiles],
    keepdims: bool = False,
) -> _Tiles:
    """Reduces a tile, or a tuple of tiles of one shape, with your own associative and commutative function.

    Absent elements count as `identity`, which is a tuple if `tiles` is.
    """
    kept = _combined("reduce", tiles, axis, identity, combine)
    if not keepdims:
        kept = kept.squeeze(axis) if isinstance(kept, Tile) else tuple(tile.squeeze(axis) for tile in kept)
    result: _Tiles = kept
    return result


def scan(
    tiles: _Tiles,
    axis: int,
    identity: Operand | Sequence[Operand],
    combine: Callable[[_Tiles, _Tiles], _Tiles],
    reverse: bool = False,
) -> _Tiles:
    """Scans a tile, or a tuple of tiles of one shape, with your own associative function.

    That takes the earlier element first. It is traced once, on scalars, and may do only elementwise arithmetic.
    """
    result: _Tiles = _combined("scan", tiles, axis, identity, combine, reverse)
    return result


def cumsum(tile: Tile, axis: int = -1, reverse: bool = False) -> Tile:
    """Each element plus those before it, or with `reverse` those after it, in the type that `sum` gives."""
    return _tile("cumsum", tile, axis, reverse)


def cumprod(tile: Tile, axis: int = -1, reverse: bool = False) -> Tile:
    """The same for the product."""
    return _tile("cumprod", tile, axis, reverse)


def cummax(tile: Tile, axis: int = -1, reverse: bool = False) -> Tile:
    """The largest element so far."""
    return _tile("cummax", tile, axis, reverse)


def cummin(tile: Tile, axis: int = -1, reverse: bool = False) -> Tile:
    """The smallest element so far."""
    return _tile("cummin", tile, axis, reverse)


def sort(tile: Tile, axis: int = -1, descending: bool = False) -> Tile:
    """NaN counts as the largest value. Absent elements go to the end, and stay absent."""
    return _tile("sort", tile, axis, descending)


def argsort(tile: Tile, axis: int = -1, descending: bool = False) -> Tile:
    """The i64 positions that `sort` takes its elements from. Equal elements keep their order."""
    return _tile("argsort", tile, axis, descending)


class TopK(NamedTuple):
    values: Tile
    indices: Tile


def top_k(tile: Tile, k: int, axis: int = -1) -> TopK:
    """The first `k` elements of a descending `sort` and `argsort`."""
    return TopK(*record("top_k", tile, axis, k))


def take_along(tile: Tile, indices: Tile, axis: int = -1) -> Tile:
    """As NumPy's `take_along_axis`. A tile of one axis takes indices of any shape. An index outside gives absence."""
    return _tile("take_along", tile, indices, axis)
