"""Tiles, with Python's operators and indexing."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

from .._errors import refuse
from ._record import Traced, as_tuple, record, spread
from ._types import DType, as_dtype

Operand: TypeAlias = "Tile | float"
Shape: TypeAlias = "int | Sequence[int]"
Axes: TypeAlias = "int | Sequence[int] | None"


def _operator(name: str, is_reflected: bool = False) -> Callable[[Tile, Operand], Tile]:
    def method(self: Tile, other: Operand) -> Tile:
        if other is None or isinstance(other, str) or hasattr(other, "_is_pointer"):
            return NotImplemented  # type: ignore[no-any-return]
        return compute(name, other, self) if is_reflected else compute(name, self, other)

    return method


def _reduction(name: str) -> Any:
    def method(self: Tile, axis: Axes = None, keepdims: bool = False) -> Tile:
        return reduced(name, self, axis, keepdims)

    method.__name__, method.__qualname__ = name, f"Tile.{name}"
    method.__doc__ = f"As `tg.{name}`."
    return method


class Tile(Traced):
    """A block of elements with a static shape. With no axes, it is a scalar.

    Elements that were loaded from past a tensor's edge are *absent*. So is whatever is computed from them; reductions
    and stores skip them. As an annotation of a kernel's parameter, it makes an integer or a bool a run-time scalar.
    """

    # Of a float argument, and of scalars that are made from those: gives the value in f64. The tile itself is f32.
    _widen: Callable[[], Tile] | None = None
    _wide: Tile | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._handle.shape)

    @property
    def ndim(self) -> int:
        return len(self._handle.shape)

    @property
    def dtype(self) -> DType:
        return DType(self._handle.dtype)

    @property
    def T(self) -> Tile:
        """With its last two axes swapped."""
        return _tile("transpose", self)

    def to(self, dtype: DType) -> Tile:
        """Converts each element. Floats round to the nearest, and saturate into integers; integers wrap."""
        return _tile("to", self, as_dtype(dtype))

    def bitcast(self, dtype: DType) -> Tile:
        """The same bits as another type of the same size."""
        return _tile("bitcast", self, as_dtype(dtype))

    def fill(self, scalar: Operand) -> Tile:
        """Makes every element present, with this scalar in place of the absent ones."""
        return _tile("fill", self, scalar)

    def reshape(self, *shape: Shape) -> Tile:
        """One extent may be -1."""
        return _tile("reshape", self, spread(shape))

    def permute(self, *axes: Shape) -> Tile:
        """With its axes in this order."""
        return _tile("permute", self, spread(axes))

    def broadcast_to(self, *shape: Shape) -> Tile:
        """Repeated along new axes, and along those of extent 1."""
        return _tile("broadcast_to", self, spread(shape))

    def squeeze(self, axis: int) -> Tile:
        """Without this axis of extent 1."""
        return _tile("squeeze", self, axis)

    def unsqueeze(self, axis: int) -> Tile:
        """With a new axis of extent 1."""
        return _tile("unsqueeze", self, axis)

    sum, max, min, prod, any, all = map(_reduction, ("sum", "max", "min", "prod", "any", "all"))

    def __getitem__(self, index: Any) -> Tile:
        """Takes constant integers, slices with no step, None and `...`, as NumPy does."""
        tile, axis = self, 0
        for item in expanded(index, self.ndim):
            if item is None:
                tile = tile.unsqueeze(axis)
            elif isinstance(item, slice):
                tile = tile._sliced(axis, item)
            elif isinstance(item, Tile):
                refuse("a tile takes constant indices; tg.take_along takes a tile of them")
            else:
                start = item + tile.shape[axis] if item < 0 else item
                tile = _tile("slice", tile, axis, start, start + 1).squeeze(axis)
                continue
            axis += 1
        return tile

    def _sliced(self, axis: int, part: slice) -> Tile:
        if any(isinstance(end, Tile) for end in (part.start, part.stop)) or part.step not in (None, 1):
            refuse("a tile's slice has constant ends and no step; reshape it, or use tg.take_along")
        start, stop, _ = part.indices(self.shape[axis])
        return self if (start, stop) == (0, self.shape[axis]) else _tile("slice", self, axis, start, stop)

    def __setitem__(self, index: object, value: object) -> NoReturn:
        refuse("a tile's elements cannot be assigned; make a new tile with tg.where or tg.join")

    def __iter__(self) -> Iterator[Tile]:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        if not self.shape:
            refuse("a scalar has no length, and cannot be unpacked")
        return self.shape[0]

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __rpow__ = _operator("pow", True)

    def __pow__(self, exponent: Operand) -> Tile:
        """A small constant power is a product, which is faster, and keeps an integer's type."""
        if not isinstance(exponent, numbers.Integral) or not 1 <= int(exponent) <= 8:
            return compute("pow", self, exponent)
        return self if exponent == 1 else self ** (int(exponent) - 1) * self

    def __matmul__(self, other: Tile) -> Tile:
        return _tile("dot", self, other, False)

    def __neg__(self) -> Tile:
        return compute("unary -", self)

    def __pos__(self) -> Tile:
        return self

    def __invert__(self) -> Tile:
        return compute("~", self)

    def __abs__(self) -> Tile:
        return compute("abs", self)

    def __bool__(self) -> NoReturn:
        from ._flow.source import why_not_rewritten

        refuse(f"a tile is neither true nor false while the kernel is traced; {why_not_rewritten()}")

    def __index__(self) -> NoReturn:
        from ._flow.source import why_not_rewritten

        refuse(
            "a tile is no Python integer, since its value is known only on the device; x.constant_size(axis) gives a "
            f"size as one, and to() converts a tile; if this is a loop's bound, {why_not_rewritten()}"
        )

    def __hash__(self) -> NoReturn:
        refuse("a tile cannot be a key of a dictionary or a set, since its value is known only on the device")

    def __float__(self) -> NoReturn:
        refuse("a tile is no Python float, since its value is known only on the device; use to(), or tg.sqrt and such")

    def __repr__(self) -> str:
        return f"<tile {self.dtype}{list(self.shape) or ''}>"

    def _in_f64(self) -> Tile:
        if self._widen is not None and (self._wide is None or record("has escaped", self._wide)):
            self._wide = self._widen()
        return self._wide if self._wide is not None else self


def _tile(name: str, *arguments: object) -> Tile:
    tile: Tile = record(name, *arguments)
    return tile


def adaptable(narrow: Tile, widen: Callable[[], Tile]) -> Tile:
    """An f32 scalar that is worked out in f64 instead, wherever it meets an f64."""
    narrow._widen = widen
    return narrow


def narrowed(wide: Tile) -> Tile:
    """An f64 scalar as a float argument is: f32, but for where it meets an f64."""
    return adaptable(wide.to(DType.f32), lambda: wide)


def compute(name: str, *operands: object) -> Tile:
    """An elementwise operation."""
    result = _tile(name, *operands)
    floats = [x for x in operands if isinstance(x, Tile) and x.dtype.is_float]
    if result.shape or result.dtype is not DType.f32 or not floats or not all(x._widen for x in floats):
        return result
    return adaptable(result, lambda: _tile(name, *(x._in_f64() if isinstance(x, Tile) else x for x in operands)))


def reduced(name: str, tile: Tile, axis: Axes, keepdims: bool) -> Tile:
    if axis is None:
        scalar = _tile(f"whole {name}", tile)
        return scalar.reshape((1,) * tile.ndim) if keepdims else scalar
    for each in as_tuple(axis):
        tile = _tile(name, tile, each)
    for each in () if keepdims else sorted({each % tile.ndim for each in as_tuple(axis)}, reverse=True):
        tile = tile.squeeze(each)
    return tile


def expanded(index: Any, rank: int) -> list[Any]:
    """An index's items, with `...` written out."""
    items = list(index) if isinstance(index, tuple) else [index]
    named = sum(item is not None and not isinstance(item, EllipsisType) for item in items)
    if named > rank:
        refuse(f"{named} indices are too many at rank {rank}")
    for place, item in enumerate(items):
        if item is ...:
            return [*items[:place], *[slice(None)] * (rank - named), *items[place + 1 :]]
    return items
