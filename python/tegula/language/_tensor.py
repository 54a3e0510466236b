"""Memory as a kernel sees it: tensors, their tiles and windows, and pointers."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

from .._errors import refuse
from ._record import Traced, as_tuple, record, spread
from ._tile import Operand, Shape, Tile, _tile, compute, expanded
from ._types import DType

Scalar: TypeAlias = "Tile | int"
Index: TypeAlias = "Scalar | Sequence[Scalar]"


class Sizes(tuple[Tile, ...]):
    """A tensor's sizes. Comparing two gives a bool scalar, so `assert x.shape == y.shape` works."""

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, tuple | list) or len(other) != len(self):
            return False
        return functools.reduce(operator.and_, map(operator.eq, self, other)) if self else True

    def __ne__(self, other: object) -> Any:
        return (self == other) ^ True

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return Sizes(part) if isinstance(index, slice) else part

    __hash__ = tuple.__hash__


class Tensor(Traced):
    """A view of an argument's memory. Its type and rank are constants, and its sizes and strides are i64 scalars.

    Indices may lie outside, and what is outside is absent.
    """

    @property
    def dtype(self) -> DType:
        return DType(self._handle.dtype)

    @property
    def ndim(self) -> int:
        return len(self._handle.shape)

    @property
    def shape(self) -> Sizes:
        return Sizes(self.size(axis) for axis in range(self.ndim))

    @property
    def T(self) -> Tensor:
        """With its last two axes swapped."""
        return self.permute(*range(self.ndim - 2), -1, -2)

    def size(self, axis: int) -> Tile:
        """An i64 scalar."""
        return _tile("size", self, axis)

    def stride(self, axis: int) -> Tile:
        """An i64 scalar, in elements. Along an axis of size 1 it can be anything."""
        return _tile("stride", self, axis)

    def constant_size(self, axis: int) -> int:
        """The size as a Python integer. The kernel is compiled anew for each value."""
        return int(record("constant_size", self, axis))

    def misalignment(self) -> Tile:
        """How many elements the first one lies past a 16-byte boundary."""
        return _tile("misalignment", self)

    def narrow(self, axis: int, start: Scalar, length: Scalar) -> Tensor:
        """`length` elements along an axis. Unlike a slice, it may reach past either end."""
        return _tensor("narrow", self, axis, start, length)

    def permute(self, *axes: Shape) -> Tensor:
        """With its axes in this order."""
        return _tensor("a tensor's permute", self, spread(axes))

    def unsqueeze(self, axis: int) -> Tensor:
        """With a new axis of size 1."""
        return _tensor("a tensor's unsqueeze", self, axis)

    def reshape(self, *sizes: Index) -> Tensor:
        """The same elements in row-major order. One size may be -1. The axes that change must be packed."""
        return _tensor("a tensor's reshape", self, spread(sizes))

    def tiles(self, *shape: Shape) -> Tiles:
        """The tensor cut into tiles of this shape."""
        record("tiles", self, spread(shape))
        return Tiles(self, spread(shape))

    def tile(self, shape: Shape, index: Index) -> Window:
        """`tiles(shape)[index]`"""
        return _window("tile", self, as_tuple(shape), as_tuple(index))

    def window(self, shape: Shape, origin: Index) -> Window:
        """A tile whose first element is at `origin`."""
        return _window("window", self, as_tuple(shape), as_tuple(origin))

    def at(self, *indices: Index) -> Window:
        """The elements at index tiles, one for each axis, which broadcast: a gather or a scatter."""
        return _window("at", self, spread(indices))

    def data(self) -> Pointer:
        """The address of the first element."""
        return Pointer(self, _tile("data", self))

    def __getitem__(self, index: Any) -> Any:
        """Scalars, slices, None and `...` give a view, as in NumPy.

        A scalar for every axis loads that element, which must be inside. Tiles of indices load as `at` does.
        """
        part = self._part(index)
        return load(part) if isinstance(part, Window) else part

    def __setitem__(self, index: Any, value: Operand) -> None:
        """Stores to one element, or to those at tiles of indices."""
        store(self._part(index), value)

    def _part(self, index: Any) -> Any:
        items = expanded(index, self.ndim)
        if any(isinstance(item, Tile) and item.shape for item in items):
            if any(item is None or isinstance(item, slice) for item in items):
                refuse("tiles of indices do not mix with slices or None; give one for each axis, by tg.arange")
            return self.at([self._from_start(axis, item) for axis, item in enumerate(items)])
        if not items and not self.ndim:
            return whole(self)
        if len(items) == self.ndim and not any(item is None or isinstance(item, slice) for item in items):
            return _window("an element", self, [self._from_start(axis, item) for axis, item in enumerate(items)])
        view, axis = self, 0
        for item in items:
            if item is None or isinstance(item, slice):
                view = view.unsqueeze(axis) if item is None else view._sliced(axis, item)
                axis += 1
            else:
                first = view.permute(axis, *(each for each in range(view.ndim) if each != axis))
                view = _tensor("a tensor's index", first, view._from_start(axis, item))
        return view

    def _from_start(self, axis: int, position: Any) -> Any:
        """A negative Python integer counts from the end. A negative tile is outside."""
        return self.size(axis) + position if isinstance(position, int) and position < 0 else position

    def _sliced(self, axis: int, part: slice) -> Tensor:
        if part.step is not None:
            refuse("a tensor's slice has no step; reshape the tensor, or use at()")
        if part.start is None and part.stop is None:
            return self
        size = self.size(axis)
        start = 0 if part.start is None else compute("maximum", self._from_start(axis, part.start), 0)
        stop = size if part.stop is None else compute("minimum", self._from_start(axis, part.stop), size)
        return self.narrow(axis, start, stop - start)

    def __iter__(self) -> NoReturn:
        refuse("a tensor cannot be iterated; loop over range(x.size(0))")

    def __add__(self, other: object) -> NoReturn:
        refuse("a tensor has no arithmetic; load a tile of it, or add offsets to x.data()")

    __sub__ = __mul__ = __matmul__ = __radd__ = __rmul__ = __add__

    def __repr__(self) -> str:
        return f"<tensor of {self.dtype} and rank {self.ndim}>"


class Window(Traced):
    """A tile of a tensor's elements: what `load` reads and `store` writes."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._handle.shape)

    @property
    def dtype(self) -> DType:
        return DType(self._handle.dtype)

    def __add__(self, other: object) -> NoReturn:
        refuse("a window has no arithmetic; tg.load gives its elements")

    __sub__ = __mul__ = __truediv__ = __matmul__ = __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __add__


@dataclasses.dataclass(frozen=True)
class Tiles:
    """A tensor cut into tiles. `X[i, j]` is a window, and the last along each axis may overhang the edge."""

    tensor: Tensor
    shape: tuple[int, ...]

    def count(self, axis: int) -> Tile:
        """How many tiles there are along an axis."""
        return _tile("count", self.tensor, self.shape, axis)

    def __getitem__(self, index: Index) -> Window:
        return self.tensor.tile(self.shape, index)

    def __setitem__(self, index: Index, value: Operand) -> None:
        store(self[index], value)

    def __iter__(self) -> NoReturn:
        refuse("tiles cannot be iterated; loop over range(X.count(0))")


@dataclasses.dataclass(frozen=True)
class Pointer:
    """A tile of addresses in one argument: `x.data() + offsets`, counted in elements. Nothing keeps them inside it."""

    tensor: Tensor
    offsets: Tile
    _is_pointer = True

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    def __add__(self, offsets: Scalar) -> Pointer:
        return Pointer(self.tensor, _tile("a pointer's +", self._parts, offsets))

    __radd__ = __add__

    def __sub__(self, offsets: Scalar) -> Pointer:
        return Pointer(self.tensor, _tile("a pointer's -", self._parts, offsets))

    def where(self, mask: Tile | bool) -> Window:
        """The addresses where `mask` holds, for an atomic operation. The others are absent."""
        return _window("a pointer's where", self._parts, mask)

    def view(self, sizes: Index, strides: Index) -> Tensor:
        """The tensor whose first element is at this one address."""
        return _tensor("view", self._parts, as_tuple(sizes), as_tuple(strides))

    @property
    def _parts(self) -> tuple[Tensor, Tile]:
        return self.tensor, self.offsets


def _tensor(name: str, *arguments: object) -> Tensor:
    tensor: Tensor = record(name, *arguments)
    return tensor


def _window(name: str, *arguments: object) -> Window:
    window: Window = record(name, *arguments)
    return window


def whole(tensor: Tensor) -> Window:
    """All of a tensor as one tile. It reads each extent with `constant_size`."""
    return _window("whole", tensor)


def as_window(target: Window | Pointer, mask: Tile | bool = True) -> Window:
    if isinstance(target, Pointer):
        return target.where(mask)
    if mask is not True:
        refuse("a mask goes with a pointer; a window needs none, since what is past a tensor's edge is absent")
    return target


def load(source: Window | Pointer, mask: Tile | bool = True, other: Operand = False) -> Tile:
    """A window's elements. Those past an edge are absent. For a pointer, those outside `mask` hold `other`."""
    if isinstance(source, Pointer):
        return _tile("a pointer's load", source._parts, mask, other)
    if other is not False:
        refuse("`other` goes with a pointer's mask; for a window, write tg.load(window).fill(other)")
    return _tile("load", as_window(source, mask))


def store(target: Window | Pointer, value: Operand, mask: Tile | bool = True) -> None:
    """Broadcasts `value`, converts it to the tensor's type, and skips what is absent. A pointer takes a mask."""
    record("store", as_window(target, mask), value)
