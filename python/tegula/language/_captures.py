"""Keys for a kernel's constants, and for the values that it reads from outside its arguments."""

import dataclasses
import dis
import enum
import functools
import operator
import sys
import types
from collections.abc import Hashable, Mapping
from typing import Any

from .._calls import Guard, Launchable
from .._native import Layout

_LIBRARIES = sys.stdlib_module_names | {"tegula", "torch", "numpy"}


def is_authors(definition: Any) -> bool:
    """Whether a function, a class or a module may be part of a kernel, and is not one of a library."""
    module = definition.__name__ if isinstance(definition, types.ModuleType) else definition.__module__
    return str(module).partition(".")[0] not in _LIBRARIES


def slots_of(value: object) -> list[str]:
    """The attributes that it holds outside its `__dict__`."""
    if isinstance(value, type | types.ModuleType):
        return []
    members = (each for kind in type(value).__mro__ for each in vars(kind).values())
    return [x.__name__ for x in members if isinstance(x, types.MemberDescriptorType) and hasattr(value, x.__name__)]


class _Identity:
    """Is equal only for one object, which it keeps alive."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def is_frozen(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value)) and value.__dataclass_params__.frozen


def key_for(value: Any) -> Hashable:
    """Unlike Python's ==, it tells 1 from 1.0 and True. Raises a TypeError that names what is no constant."""
    if isinstance(value, float):
        return float, value.hex()
    if isinstance(value, int | str | bytes | range | frozenset | enum.Enum | type | Layout | None):
        return type(value), value
    if isinstance(value, tuple):
        return type(value), *map(key_for, value)
    if is_frozen(value):
        return type(value), *(key_for(getattr(value, field.name)) for field in dataclasses.fields(value))
    if isinstance(value, types.FunctionType):
        # A lambda is a new object each time. What it captures is looked at separately.
        return _Identity(value.__code__ if is_authors(value) else value)
    if isinstance(value, types.MethodType):
        return key_for((value.__func__, type(value.__self__)))
    if isinstance(value, functools.partial):
        return key_for((type(value), value.func, value.args, *value.keywords.items()))
    if isinstance(value, Launchable | types.BuiltinFunctionType) or type(value).__name__.lower().endswith("dtype"):
        return _Identity(value)
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == () and not hasattr(value, "__dlpack__"):
        return key_for(value.item())
    raise TypeError(type(value).__name__)


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that the code reads, and the names that may be attributes."""
    read = [each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    read += [name for names, _ in inner for name in names]
    # Other names are put there by tools that rewrite code, as pytest does its assertions.
    read = [name for name in read if name.isidentifier()]
    # A string may be for `getattr`.
    attributes = frozenset({*code.co_names, *(each for each in code.co_consts if isinstance(each, str))})
    return tuple(dict.fromkeys(read)), attributes.union(*(names for _, names in inner))


class Captures:
    """The globals, closures' variables and attributes that some functions can reach, by the names in their code."""

    def __init__(self, roots: Mapping[str, object]) -> None:
        self._attributes: set[str] = set()
        # A function that is met late may name attributes of an object that was met early.
        while True:
            count = len(self._attributes)
            self.guards: list[Guard] = []
            self.keys: dict[tuple[str, int], Hashable] = {}
            self._met: set[int] = set()
            for path, root in roots.items():
                self._look_into(root, path)
            if len(self._attributes) == count:
                break

    def _capture(self, read: Any, path: str) -> None:
        try:
            value = read()
        except (KeyError, ValueError):
            return  # It is a builtin, or has no value yet.
        self.guards.append((read, value))
        self._note(value, path)

    def _note(self, value: object, path: str) -> None:
        try:
            key = key_for(value)
        except TypeError:
            key = (type(value), len(value)) if isinstance(value, tuple | list | dict | set) else _Identity(value)
        self.keys[path, len(self.keys)] = key
        self._look_into(value, path)

    def _look_into(self, value: Any, path: str) -> None:
        if isinstance(value, int | float | str | bytes | None) or id(value) in self._met:
            return
        self._met.add(id(value))
        if hasattr(type(value), "__dlpack__"):
            self._look_into_array(value, path)
        elif isinstance(value, Launchable):
            self._look_into(getattr(value, "__wrapped__", None), path)
        elif isinstance(value, staticmethod | classmethod | property):
            self._look_into(value.fget if isinstance(value, property) else value.__func__, path)
        elif isinstance(value, types.MethodType | functools.partial):
            parts = (
                (value.func, value.args, value.keywords)
                if isinstance(value, functools.partial)
                else (value.__func__, value.__self__)
            )
            for part in parts:
                self._look_into(part, path)
        elif isinstance(value, types.FunctionType):
            self._look_into_function(value)
        elif isinstance(value, tuple | list | set | dict):
            self._look_into_container(value, path)
        elif not isinstance(value, type | types.ModuleType) or is_authors(value):
            self._look_into_object(value, path)

    def _look_into_array(self, array: Any, path: str) -> None:
        """A kernel cannot load from it, but may read its elements while it is traced."""
        if type(array).__module__ == "numpy":
            self._capture(array.tobytes, path)
        elif hasattr(array, "is_inference") and not array.is_inference():
            self._capture(functools.partial(getattr, array, "_version"), path)

    def _look_into_function(self, function: types.FunctionType) -> None:
        if not is_authors(function):
            return
        global_names, attributes = _names_in(function.__code__)
        self._attributes |= attributes
        for name in global_names:
            self._capture(functools.partial(operator.getitem, function.__globals__, name), name)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._capture(functools.partial(getattr, cell, "cell_contents"), name)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._note(default, f"a default of {function.__name__}")

    def _look_into_container(self, container: Any, path: str) -> None:
        for view in (container, container.values()) if isinstance(container, dict) else (container,):
            if not isinstance(container, tuple):
                self.guards.append((functools.partial(tuple, view), tuple(view)))
            for item in view:
                self._note(item, path)

    def _look_into_object(self, value: object, path: str) -> None:
        own = getattr(value, "__dict__", {})
        for name in list(own):
            is_operator = str(name).startswith("__") and isinstance(own[name], types.FunctionType)
            if name in self._attributes or is_operator:
                self._capture(functools.partial(operator.getitem, own, name), f"{path}.{name}")
        # A PyTorch module keeps most of its attributes apart.
        held = [name for group in ("_modules", "_parameters", "_buffers") for name in own.get(group, ())]
        for name in sorted(self._attributes.intersection([*slots_of(value), *held])):
            self._capture(functools.partial(getattr, value, name), f"{path}.{name}")
        for kind in value.__mro__[1:] if isinstance(value, type) else [type(value)]:
            self._look_into(kind, kind.__name__)


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_is_same, a, b))
    return type(a) in (int, str, bytes) and a == b


def still_hold(guards: list[Guard]) -> bool:
    try:
        values = [(read(), expected) for read, expected in guards]
    except (KeyError, ValueError, AttributeError):
        return False
    return all(_is_same(a, b) for a, b in values)
