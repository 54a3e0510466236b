"""Warp roles, written by hand. The compiler does the same by itself for a loop of dots. They need sm_90 or later."""

from collections.abc import Callable

from ._flow.expressions import convert
from ._record import Traced, record
from ._tensor import Window
from ._tile import Tile


class Ring(Traced):
    """A queue of stages in shared memory, each of which holds one or more tiles. It is declared after `grid`."""

    def __init__(self, stages: int) -> None:
        super().__init__(record("Ring", stages)._handle)

    def put(self, *windows: Window) -> None:
        """For the producer. Waits for an empty stage, and starts to fill it. Absent elements become zeros."""
        record("put", self, windows)

    def take(self) -> tuple[Tile, ...]:
        """For the consumers. Waits for the oldest full stage, and gives its tiles."""
        return tuple(record("take", self))

    def release(self) -> None:
        """For the consumers. Gives the oldest taken stage back, once the dots that read it have ended."""
        record("release", self)


def roles(producer: Callable[[], None], consumers: Callable[[], None]) -> None:
    """Runs the two functions at once, in different warps. The producer may only index, loop, branch and put."""
    record("roles", convert(producer), convert(consumers))
