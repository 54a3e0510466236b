"""Snapshots of what variables hold, down through lists, dictionaries, closures and the author's own objects."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..._errors import refuse
from .._captures import is_authors, is_frozen, slots_of
from .._online_softmax import OnlineSoftmax
from .._record import Lost, Traced, record
from .._tile import Tile
from .rewriting import RUNTIME

UNBOUND = Lost("this variable has no value here")


class Mismatch(Exception):
    """Two values differ in a way that the device cannot choose between. The text says how."""


@dataclasses.dataclass(eq=False)
class Part:
    value: Any
    # As the author would write it.
    path: str
    # None for a value that has no parts.
    parts: dict[Any, Part] | None = None
    # For an object that the snapshot has met before: the path of that first meeting.
    alias: str | None = None

    def leaves(self, is_changeable: bool) -> Iterator[Part]:
        """The values that could be replaced, given whether this one itself can."""
        if self.parts is None and is_changeable:
            yield self
        for part in (self.parts or {}).values():
            yield from part.leaves(is_changeable or _is_mutable(self.value))


def _is_mutable(value: object) -> bool:
    return not is_frozen(value) and not isinstance(value, tuple | types.FunctionType | types.MethodType)


def _is_numpy_array(value: object) -> bool:
    return type(value).__name__ == "ndarray"


def _parts_of(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, Traced | Lost | type):
        return None
    if isinstance(value, list | tuple | collections.deque):
        return dict(enumerate(value))
    if isinstance(value, dict | set):
        return dict(value) if isinstance(value, dict) else {item: item for item in value}
    if isinstance(value, types.CellType):
        with contextlib.suppress(ValueError):
            return {"cell_contents": value.cell_contents}
        return {"cell_contents": UNBOUND}
    if isinstance(value, types.FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return {name: cell for name, cell in cells if name != RUNTIME}
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return {"__self__": value.__self__}
    if _is_numpy_array(value):
        return {"data": value.tobytes()}
    is_record = dataclasses.is_dataclass(value) or type(value).__name__.endswith("Namespace")
    if is_record or is_authors(type(value)) or isinstance(value, OnlineSoftmax):
        return {name: getattr(value, name) for name in slots_of(value)} | getattr(value, "__dict__", {})
    return None


def _path_of(owner: Part, key: object) -> str:
    if isinstance(owner.value, types.CellType | types.MethodType | types.BuiltinMethodType):
        return owner.path
    if isinstance(owner.value, types.FunctionType):
        return str(key)
    is_container = isinstance(owner.value, list | tuple | collections.deque | dict | set)
    return f"{owner.path}[{key!r}]" if is_container else f"{owner.path}.{key}"


def snapshot(variables: Mapping[str, object], marks_escapes: bool = True) -> dict[str, Part]:
    met: dict[int, str] = {}

    def take(value: object, path: str) -> Part:
        if marks_escapes and isinstance(value, Tile) and record("has escaped", value):
            return Part(Lost(f"{path} was made inside a loop, a branch or threads() that has ended"), path)
        if id(value) in met:
            return Part(value, path, alias=met[id(value)])
        part, inside = Part(value, path), _parts_of(value)
        if inside is not None:
            if _is_mutable(value):
                met[id(value)] = path
            part.parts = {key: take(item, _path_of(part, key)) for key, item in inside.items()}
        return part

    return {name: take(value, name) for name, value in variables.items()}


def described(value: object) -> str:
    if isinstance(value, Tile):
        return f"a tile of {value.dtype}{list(value.shape) or ''}"
    if isinstance(value, Lost):
        return "without a value"
    return repr(value) if isinstance(value, int | float | str | None) else f"a {type(value).__name__}"


def paired(first: Part, second: Part) -> list[tuple[Part, Part]]:
    """The values with no parts of two snapshots, side by side. Their structures must be the same."""
    if first.alias is not None and first.alias == second.alias:
        return []
    if first.parts is None or second.parts is None or type(first.value) is not type(second.value):
        return [(first, second)]
    if isinstance(first.value, types.FunctionType) and first.value is not second.value:
        return [(first, second)]
    if list(first.parts) != list(second.parts):
        sizes = f"{len(first.parts)} to {len(second.parts)} items"
        raise Mismatch(
            f"{first.path} changes from {sizes}"
            if isinstance(first.value, list)
            else f"{first.path} gains or loses items"
        )
    return [pair for key in first.parts for pair in paired(first.parts[key], second.parts[key])]


def is_same(first: Part, second: Part) -> bool:
    a, b = first.value, second.value
    if first.parts is not None or second.parts is not None:
        return False
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str | bytes | range) and repr(a) == repr(b))


def _filled(target: Any, items: dict[Any, Any]) -> Any:
    if isinstance(target, tuple):
        return getattr(type(target), "_make", type(target))(items.values())
    if isinstance(target, list | collections.deque):
        target.clear()
        target.extend(items.values())
    elif isinstance(target, dict | set):
        target.clear()
        target.update(items)
    elif not isinstance(target, types.FunctionType | types.MethodType | types.BuiltinMethodType):
        for name in (_parts_of(target) or {}).keys() - items.keys():
            object.__delattr__(target, name)
        for name, item in items.items():
            object.__setattr__(target, name, item)
    return target


class Builder:
    """Gives a snapshot's values back, with `new` in place of some. It changes mutable objects in place."""

    def __init__(self, new: Mapping[Part, object]) -> None:
        self._new = new
        self._copies: dict[int, object] = {}

    def build(self, part: Part, twin: Part | None = None) -> Any:
        """Where `twin` has another object, the variable was rebound. Others may still refer to either, so it copies."""
        if part in self._new:
            return self._new[part]
        if part.parts is None:
            return self._copies.get(id(part.value), part.value)
        target = part.value
        if twin is not None and twin.value is not target and _is_mutable(target):
            target = self._copies[id(part.value)] = copy.copy(target)
        twins = (twin.parts if twin is not None else None) or {}
        items = {key: self.build(each, twins.get(key)) for key, each in part.parts.items()}
        now = _parts_of(target) or {}
        if list(now) == list(items) and all(now[key] is items[key] for key in now):
            return target
        if _is_numpy_array(target):
            if now != items:
                refuse(f"{part.path} changes under a loop or a branch on the device, which carries only tiles")
            return target
        return _filled(target if _is_mutable(target) else copy.copy(target), items)
