"""The threads level: code that each thread runs for itself, as in CUDA or CuTe."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from .._native import Layout
from ._record import Traced, as_tuple, record, spread
from ._tensor import Index, Scalar, Tensor, Window, _tensor, _window
from ._tile import Operand, Shape, Tile, _tile, compute
from ._types import DType, as_dtype


class Thread(Traced):
    """One thread of the block. Its indices are i64 scalars."""

    @property
    def index(self) -> Tile:
        return _tile("a thread's index", self)

    @property
    def lane(self) -> Tile:
        return compute("trunc_mod", self.index, 32)

    @property
    def warp(self) -> Tile:
        return compute("trunc_div", self.index, 32)

    def coordinates(self, *shape: Shape) -> tuple[Tile, ...]:
        """Its place when the block is laid out in this shape, with the last axis fastest."""
        return tuple(record("index", self, spread(shape)))


@contextlib.contextmanager
def threads() -> Iterator[Thread]:
    """`with tg.threads() as t:` runs its body in every thread of the block, whose size `grid` must state.

    Inside, each tile is one thread's own, and loops and branches may differ between threads. The barriers inside are
    the author's, and those around it are inferred.
    """
    yield record("threads")
    record("close threads")


def shared(shape: Shape, dtype: DType = DType.f32) -> Tensor:
    """A row-major array in the block's shared memory, not yet written."""
    return _tensor("shared", as_tuple(shape), as_dtype(dtype))


def local_array(shape: Shape, dtype: DType = DType.f32) -> Tensor:
    """Inside `threads`: an array of this thread's own, not yet written. Unlike a tile, it takes run-time indices."""
    return _tensor("local_array", as_tuple(shape), as_dtype(dtype))


def constant_array(values: Sequence[float], shape: Shape, dtype: DType = DType.f32) -> Tensor:
    """A row-major array in constant memory, which is fastest when a warp's threads all read one element."""
    return _tensor("constant_array", list(values), as_tuple(shape), as_dtype(dtype))


def pin(tile: Tile, threads: Layout | str, values: Layout | str) -> Tile:
    """The same tile, held as `TiledCopy(threads, values)` would share it out. Its neighbours follow where they can."""
    return _tile("pin", tile, threads, values)


def ptx(instruction: str, result: DType, *operands: Operand) -> Tile:
    """Runs a PTX instruction for each element: `ptx("popc.b32 %0, %1;", tg.i32, bits)`. Only a GPU can run it."""
    return _tile("ptx", instruction, as_dtype(result), operands)


def barrier() -> None:
    """Inside `threads`: waits for every thread of the block, all of which must reach it."""
    record("barrier")


def shuffle(value: Tile, lane: Scalar) -> Tile:
    """Inside `threads`: `value` as another lane of this warp holds it. Every lane must reach it."""
    return _tile("shuffle", value, lane)


def ballot(condition: Tile) -> Tile:
    """Inside `threads`: a u32 with a bit for each lane in which `condition` holds. Every lane must reach it."""
    return _tile("ballot", condition)


@dataclasses.dataclass(frozen=True)
class TiledCopy:
    """Shares out a window among threads, as CuTe's TiledCopy does.

    `threads` maps a position to a thread, and each thread takes a block of `values`' shape there. The pattern repeats
    until it covers the window.
    """

    threads: Layout | str
    values: Layout | str

    def partition(self, window: Window, thread: Scalar) -> Window:
        """That thread's elements, in their order in the window."""
        return _window("TiledCopy", self.threads, self.values, thread, window)


def local_tile(tensor: Tensor, shape: Shape, index: Index) -> Tensor:
    """The tile at `index` as a tensor of its own, with constant sizes."""
    return _tensor("local_tile", tensor, as_tuple(shape), as_tuple(index))


def local_partition(window: Window, threads: Layout | str, thread: Scalar) -> Window:
    """One element for this thread in each repeat of `threads` over the window."""
    return _window("local_partition", window, threads, thread)


def copy(source: Window, target: Window) -> None:
    """A load and a store, in vectors of up to 16 bytes."""
    record("copy", source, target)
