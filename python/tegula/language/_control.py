"""The grid, loops on the device, and checks."""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from .._errors import refuse
from ._record import record, spread
from ._tensor import Index, Scalar, Tiles
from ._tile import Tile, _tile, compute

# The tuner's candidate, whose launch options take the place of those that the kernel gives to `grid`.
tuned_options: contextvars.ContextVar[Mapping[str, object]] = contextvars.ContextVar("tuned_options")


class _OnlyIndex(Tile):
    """The index of a grid of one axis. It is a scalar, and also unpacks as a tuple of one."""

    def __iter__(self) -> Iterator[Tile]:
        yield self


def grid(
    *extents: Tiles | Index,
    threads: int = 0,
    blocks: int = 0,
    stages: int = 0,
    paired: bool = False,
    generic_dots: bool = False,
    ping_pong: bool | None = None,
    wgmma: bool = True,
    fast_math: bool = False,
) -> Any:
    """Runs the rest of the kernel once for each tile, or for each index below the extents, in any order.

    It returns the index: a tuple of i64 scalars, or one scalar for one axis. A kernel with no grid runs once.

    The compiler chooses what is left at 0: the `threads` in a block, the `blocks` in a cluster, and the `stages` of
    the pipeline that runs a loop's loads ahead. `fast_math` makes the kernel use the functions of `tg.fast`. The other
    options are for products on sm_90, and docs/products.md explains them.
    """
    options = {"threads": threads, "blocks": blocks, "stages": stages, "paired": paired, "generic_dots": generic_dots}
    options = {**options, "ping_pong": ping_pong, "wgmma": wgmma, "fast_math": fast_math, **tuned_options.get({})}  # type: ignore[dict-item]
    counts = spread(extents)
    if len(counts) == 1 and isinstance(counts[0], Tiles):
        counts = tuple(counts[0].count(axis) for axis, _ in enumerate(counts[0].shape))
    index = record("grid", counts, options)
    return _OnlyIndex(index[0]._handle) if len(index) == 1 else tuple(index)


@dataclasses.dataclass(frozen=True)
class Range:
    """The indices of a `for` loop on the device."""

    start: Scalar
    stop: Scalar
    step: Scalar

    def open(self) -> Tile:
        """Begins the loop, and returns its index."""
        if not isinstance(self.step, Tile):
            return _tile("range", self.start, self.stop, self.step)
        return self.start + _tile("range", 0, self._count(), 1) * self.step

    def _count(self) -> Tile:
        return compute("ceil_div", compute("-", self.stop, self.start), self.step)

    def __reversed__(self) -> Range:
        return Range(self.start + (self._count() - 1) * self.step, self.start - self.step, -self.step)

    def __iter__(self) -> Iterator[Tile]:
        from ._flow.source import why_not_rewritten

        refuse(f"a range on the device goes directly after `for ... in`, and not into a list; {why_not_rewritten()}")


def range(start: Scalar, stop: Scalar | None = None, step: Scalar = 1) -> Range:
    """As Python's `range`, but the loop runs on the device even if its bounds are constants, and is not unrolled."""
    return Range(0, start, step) if stop is None else Range(start, stop, step)


def require(condition: Tile | bool, message: str = "") -> None:
    """Refuses each launch at which the condition is false. It depends on sizes and scalar arguments only.

    The compiler makes use of the sizes that it says are equal. Python's `assert` does the same where it can.
    """
    record("require", condition, message)


def assert_that(condition: Tile, message: str) -> None:
    """Stops the kernel if any present element is false. A GPU then fails all further work in the process."""
    record("assert_that", condition, message)


def print(label: str, tile: Tile) -> None:
    """Writes a line for each present element when the kernel runs. Python's `print` runs once, while it is traced."""
    record("print", label, tile)
