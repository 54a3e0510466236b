"""What a rewritten loop or branch does while it is traced. With no tile to decide it, it does what Python would."""

import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..._errors import authors_line, place, refuse
from .._building import full
from .._control import Range
from .._record import Lost, Traced, record
from .._tile import Tile, adaptable, compute, narrowed
from .._types import DType
from .jumps import RESULT, is_flag
from .state import UNBOUND, Builder, Mismatch, Part, described, is_same, paired, snapshot

# Each variable that a region mentions, with the line that most likely changes it.
Lines = tuple[tuple[str, int], ...]


class Variable(Traced):
    """One of the recorder's, which a loop carries."""


def truth(tile: Tile) -> Tile:
    return tile if tile.dtype is DType.boolean else tile != 0


def _variables(frame: types.FrameType, names: Iterable[str]) -> dict[str, object]:
    code, own = frame.f_code, frame.f_locals
    local_names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    return {name: (own if name in local_names else frame.f_globals).get(name, UNBOUND) for name in names}


def _can_replace(value: object, tile: Tile) -> bool:
    if isinstance(value, Tile):
        return (value.dtype, value.shape) == (tile.dtype, tile.shape)
    if isinstance(value, float):
        return tile.dtype.is_float
    return isinstance(value, bool) or (isinstance(value, int) and tile.dtype is not DType.boolean)


def select(condition: Tile, then: Any, otherwise: Any) -> Tile:
    """`where`, in which two Python numbers keep Python's range and precision."""
    if then is True and otherwise is False:
        return condition
    if then is False and otherwise is True:
        return ~condition
    if isinstance(then, float | int) and isinstance(otherwise, float | int):
        if isinstance(then, float) or isinstance(otherwise, float):
            narrow = compute("where", condition, then, otherwise)
            return adaptable(narrow, lambda: compute("where", condition, full((), then, DType.f64), otherwise))
        then = then if isinstance(then, bool) else full((), then, DType.i64)
    return compute("where", condition, then, otherwise)


def _keeps_f64(value: object) -> bool:
    """Whether it comes from float arguments alone, and may yet meet an f64. It then crosses a region's edge as f64."""
    return isinstance(value, Tile) and value._widen is not None and bool(record("has f64 tensors"))


def _as_result(side: Part, other: Part) -> Part:
    """A side that has not returned yet will do so later. Until then, anything of the other side's form will do."""
    if side.value is not UNBOUND:
        return side
    parts = other.parts and {key: _as_result(side, part) for key, part in other.parts.items()}
    return Part(False if isinstance(other.value, Tile) else other.value, other.path, parts, other.alias)


class Sides:
    """A branch on the device. It is given the variables at its start, and at the end of each side."""

    def __init__(self, condition: Tile, variables: Mapping[str, object], assigned: Iterable[str]) -> None:
        self._condition, self._assigned = truth(condition), set(assigned)
        self._where = place(*authors_line())
        # An object is known by the first path that reaches it, so the paths that cannot change come first.
        self._order = sorted(variables, key=lambda name: (name in self._assigned, isinstance(variables[name], Lost)))
        self._before = self._snapshot(variables)
        record("if", self._condition)

    def _snapshot(self, variables: Mapping[str, object]) -> dict[str, Part]:
        return snapshot({name: variables[name] for name in self._order})

    def switch(self, variables: Mapping[str, object]) -> dict[str, Any]:
        self._then = self._snapshot(variables)
        leaves = (leaf.value for root in self._then.values() for leaf in root.leaves(True))
        self._wide = {id(value): value._in_f64() for value in leaves if _keeps_f64(value)}
        record("else")
        return {name: Builder({}).build(part) for name, part in self._before.items()}

    def join(self, variables: Mapping[str, object], lines: Mapping[str, int]) -> dict[str, Any]:
        otherwise = self._snapshot(variables)
        if RESULT in otherwise:
            self._then[RESULT] = _as_result(self._then[RESULT], otherwise[RESULT])
            otherwise[RESULT] = _as_result(otherwise[RESULT], self._then[RESULT])
        new: dict[Part, Any] = {}
        tiles, numbers, widened = [], [], set()
        for name, root in otherwise.items():
            try:
                pairs = [pair for pair in paired(self._then[name], root) if not is_same(*pair)]
            except Mismatch as mismatch:
                reason = f"{mismatch} under the `if` at {self._where}, which runs on the device"
                if name not in self._assigned:
                    refuse(reason, lines.get(name))
                new[root], pairs = Lost(reason), []
            for first, second in pairs:
                a, b = first.value, second.value
                if (id(a) in self._wide or _keeps_f64(b)) and self._are_floats(a, b):
                    second.value = b._in_f64() if isinstance(b, Tile) else b
                    tiles.append((self._wide.get(id(a), a), second))
                    widened.add(second)
                elif (isinstance(a, Tile) and _can_replace(b, a)) or (isinstance(b, Tile) and _can_replace(a, b)):
                    tiles.append((a, second))
                elif isinstance(a, int | float) and isinstance(b, int | float):
                    numbers.append((a, second))
                else:
                    new[second] = self._lost(second.path, a, b)
        results = record("close branch", [a for a, _ in tiles], [part.value for _, part in tiles], keeps_types=True)
        new |= {part: result for (_, part), result in zip(tiles, results, strict=True)}
        new |= {part: narrowed(new[part]) for part in widened}
        new |= {part: select(self._condition, a, part.value) for a, part in numbers}
        builder = Builder(new)
        return {name: builder.build(part, self._then[name]) for name, part in otherwise.items()}

    def _are_floats(self, then: object, otherwise: object) -> bool:
        """Whether both would take the type of what they meet."""
        is_first = id(then) in self._wide or isinstance(then, int | float)
        return is_first and (_keeps_f64(otherwise) or isinstance(otherwise, int | float))

    def _lost(self, path: str, then: object, otherwise: object) -> Lost:
        if path == RESULT and (isinstance(then, Lost) or isinstance(otherwise, Lost)):
            return then if isinstance(then, Lost) else otherwise  # type: ignore[return-value]
        name = "the result" if path == RESULT else path
        return Lost(
            f"{name} is {described(then)} on one side of the `if` at {self._where}, and {described(otherwise)} on the "
            "other; it runs on the device, which can choose only between tiles of one type and shape"
        )


class Branch:
    """An `if` statement."""

    def __init__(self, condition: object, assigned: tuple[str, ...], lines: Lines) -> None:
        self.on_device = isinstance(condition, Tile)
        self.takes_then = self.on_device or bool(condition)
        self.takes_else = self.on_device or not self.takes_then
        if isinstance(condition, Tile):
            self._assigned, self._lines = assigned, dict(lines)
            self._sides = Sides(condition, _variables(sys._getframe(1), self._lines), assigned)

    def switch(self) -> list[object]:
        variables = self._sides.switch(_variables(sys._getframe(1), self._lines))
        return [variables[name] for name in self._assigned]

    def join(self) -> list[object]:
        variables = self._sides.join(_variables(sys._getframe(1), self._lines), self._lines)
        return [variables[name] for name in self._assigned]


def _close_while() -> None:
    """A `while` on the device is a loop that tests at its end, under an `if` for the first test."""
    record("close loop")
    record("else")
    record("close branch", [], [])


class Loop:
    """A `for` or `while` statement. On the device, `values` has what its assigned variables must hold next."""

    def __init__(self, assigned: tuple[str, ...], lines: Lines, read_first: tuple[str, ...], broke: str | None) -> None:
        self._assigned, self._lines, self._read_first, self._broke = assigned, dict(lines), read_first, broke
        self.on_device = False
        self.values: list[object] = []

    def over(self, items: Any) -> Iterator[object]:
        frame = sys._getframe(1)
        if isinstance(items, Range):
            yield self._enter(frame, items.open)
            self._leave(frame, self._has_broken(frame), lambda: record("close loop"))
            return
        for item in items:
            yield item
            if self._has_broken(frame) is True:
                return

    def goes_on(self, condition: Any) -> bool:
        """A `while` moves to the device at the first test that gives a tile. It is then tested once more."""
        if self.on_device:
            is_last = ~truth(condition) if isinstance(condition, Tile) else not condition
            self._leave(sys._getframe(1), is_last, _close_while)
            return False
        if isinstance(condition, Tile):
            self._enter(sys._getframe(1), lambda: (record("if", truth(condition)), record("while")))
            return True
        return bool(condition)

    def _has_broken(self, frame: types.FrameType) -> Any:
        return frame.f_locals[self._broke] if self._broke else False

    def _enter(self, frame: types.FrameType, begin: Callable[[], object]) -> object:
        self.on_device, self._where = True, place(*authors_line())
        self._order = sorted(self._lines, key=lambda name: (name in self._assigned, name not in self._read_first))
        variables = _variables(frame, self._order)
        # An iteration that sets a flag is the last, so each starts with all of them false.
        flags = [name for name in self._assigned if is_flag(name) and not isinstance(variables[name], Lost)]
        self._before = snapshot(variables | dict.fromkeys(flags, False))
        leaves = [leaf for name, root in self._before.items() for leaf in root.leaves(name in self._assigned)]
        # They are carried in the order in which they were made, as C++'s are.
        made = sorted((leaf for leaf in leaves if isinstance(leaf.value, Tile)), key=lambda x: x.value._handle.number)
        tiles = {leaf: leaf.value for leaf in made}
        self._widened = {leaf for leaf, tile in tiles.items() if _keeps_f64(tile)}
        tiles |= {leaf: tiles[leaf]._in_f64() for leaf in tiles if leaf in self._widened}
        self._carried = {leaf: record("declare", tile) for leaf, tile in tiles.items()}
        self._carried |= {self._before[name]: record("declare", full((), False, DType.boolean)) for name in flags}
        index = begin()
        self._first = {leaf: self._read(leaf) for leaf in tiles}
        self._give(self._before, Builder(self._first))
        return index

    def _read(self, leaf: Part) -> Tile:
        tile: Tile = record("read", self._carried[leaf])
        return narrowed(tile) if leaf in self._widened else tile

    def _leave(self, frame: types.FrameType, is_last: Tile | bool, end: Callable[[], object]) -> None:
        after = snapshot(_variables(frame, self._order))
        new: dict[Part, object] = {}
        changed = []
        for name, root in after.items():
            try:
                changed += self._changes(self._before[name], root, new)
            except Mismatch as mismatch:
                new[root] = self._lost(name, str(mismatch))
        for before, now in changed:
            like = before.value if isinstance(before.value, Tile) else full((), False, DType.boolean)
            if before in self._widened:
                tile = full((), now.value, DType.f64)
            else:
                tile = now.value if isinstance(now.value, Tile) else full(like.shape, now.value, like.dtype)
            record("assign", self._carried[before], tile, keeps_types=True)
        if is_last is not False:
            record("break", full((), is_last, DType.boolean))
        end()
        self._restore_replaced_objects()
        new |= {now: self._read(before) for before, now in changed}
        self._give(after, Builder(new), self._before)

    def _changes(self, old: Part, root: Part, new: dict[Part, object]) -> list[tuple[Part, Part]]:
        """The tiles that the body has changed. What it left alone gets its old value back, in `new`."""
        changed = []
        for before, now in paired(old, root):
            a, b = before.value, now.value
            if b is self._first.get(before) and b is not None:
                new[now] = a
            elif is_same(before, now):
                continue
            elif isinstance(a, Lost) and before.path != RESULT:
                advice = "give it a tile before the loop"
                new[now] = Lost(f"{now.path} is first assigned in the loop at {self._where}, on the device; {advice}")
            elif before in self._carried and (is_flag(before.path) or _can_replace(b, a)):
                changed.append((before, now))
            else:
                advice = "give it one type and shape" if isinstance(a, Tile) else "only tiles are carried"
                if isinstance(a, int | float):
                    dtype = "boolean" if isinstance(a, bool) else "f32" if isinstance(a, float) else "i64"
                    advice += f", so start with tg.full((), {a}, tg.{dtype})"
                raise Mismatch(f"{now.path} changes from {described(a)} to {described(b)} ({advice})")
        return changed

    def _lost(self, name: str, change: str) -> Lost:
        """A change that cannot be carried is a mistake only if something would see it."""
        if name == RESULT:
            return Lost(f"the loop at {self._where} runs on the device, and cannot return a value; assign and break")
        reason = f"the loop at {self._where} runs on the device, so its body is traced once, but {change}"
        if name not in self._assigned or name in self._read_first:
            refuse(reason, self._lines[name])
        return Lost(reason)

    def _restore_replaced_objects(self) -> None:
        """A list that the body replaced may have another name, under which it must hold its old tiles again."""
        originals = {id(first): leaf.value for leaf, first in self._first.items()}
        for root in self._before.values():
            if root.parts is not None:
                [now] = snapshot({"": root.value}, marks_escapes=False).values()
                stale = (leaf for leaf in now.leaves(False) if id(leaf.value) in originals)
                Builder({leaf: originals[id(leaf.value)] for leaf in stale}).build(now)

    def _give(self, roots: dict[str, Part], builder: Builder, twins: dict[str, Part] | None = None) -> None:
        variables = {name: builder.build(root, twins[name] if twins else None) for name, root in roots.items()}
        self.values = [variables[name] for name in self._assigned]
