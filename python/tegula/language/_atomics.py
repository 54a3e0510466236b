"""Updates that any number of threads and blocks may make to one element.

Each takes its value as `store` does, and returns the elements as they were before. They work on integers of 32 and 64
bits, f32 and f64. They order no other access, unless fences go with them.
"""

from __future__ import annotations

from ._record import record
from ._tensor import Pointer, Window, as_window
from ._tile import Operand, Tile, _tile


def atomic_add(target: Window | Pointer, value: Operand, mask: Tile | bool = True) -> Tile:
    """Adds. It also takes f16 and bf16."""
    return _tile("atomic_add", as_window(target, mask), value)


def atomic_min(target: Window | Pointer, value: Operand, mask: Tile | bool = True) -> Tile:
    """Keeps the smaller. It propagates NaN."""
    return _tile("atomic_min", as_window(target, mask), value)


def atomic_max(target: Window | Pointer, value: Operand, mask: Tile | bool = True) -> Tile:
    """Keeps the larger. It propagates NaN."""
    return _tile("atomic_max", as_window(target, mask), value)


def atomic_and(target: Window | Pointer, value: Operand, mask: Tile | bool = True) -> Tile:
    """A bitwise and of integers."""
    return _tile("atomic_and", as_window(target, mask), value)


def atomic_or(target: Window | Pointer, value: Operand, mask: Tile | bool = True) -> Tile:
    """A bitwise or of integers."""
    return _tile("atomic_or", as_window(target, mask), value)


def atomic_xor(target: Window | Pointer, value: Operand, mask: Tile | bool = True) -> Tile:
    """A bitwise exclusive or of integers."""
    return _tile("atomic_xor", as_window(target, mask), value)


def atomic_exchange(target: Window | Pointer, value: Operand, mask: Tile | bool = True) -> Tile:
    """Writes `value`."""
    return _tile("atomic_exchange", as_window(target, mask), value)


def atomic_compare_exchange(target: Window | Pointer, expected: Operand, value: Operand) -> Tile:
    """Writes `value` where the element has the very bits of `expected`."""
    return _tile("atomic_compare_exchange", as_window(target), expected, value)


def atomic_load(source: Window | Pointer) -> Tile:
    """A load that may meet other threads' atomic operations. A loop can wait on it."""
    return _tile("atomic_load", as_window(source))


def atomic_store(target: Window | Pointer, value: Operand) -> None:
    """A store that may meet other threads' atomic operations."""
    record("atomic_store", as_window(target), value)


def release_fence() -> None:
    """To pass data to another block: write it, call this, and then change an element atomically."""
    record("release_fence")


def acquire_fence() -> None:
    """To take data from another block: see its change by an atomic operation, call this, and then read the data."""
    record("acquire_fence")
