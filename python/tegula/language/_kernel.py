"""`@tg.kernel`: which arguments are constants, and tracing the function for each set of them."""

import collections
import dataclasses
import enum
import functools
import inspect
import operator
import os
import types
import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from .. import _native
from .._calls import Launchable, Variant
from .._errors import place
from ._captures import Captures, key_for, still_hold
from ._control import grid, tuned_options
from ._flow.expressions import convert
from ._flow.source import rewritten
from ._record import from_recorder
from ._tile import Tile, narrowed
from ._types import DType

# How many values of one argument a kernel is traced for before it warns.
_MANY_VALUES = 10


def _is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or isinstance(value, _native.MetaArray)


def _is_tile(annotation: object) -> bool:
    """Under `from __future__ import annotations` it is a string."""
    return "Tile" in str(annotation).replace("'", " ").replace(".", " ").split()


def _in_kernel(value: Any) -> Any:
    """A float argument arrives as f64, which it stays only where it meets an f64."""
    return narrowed(value) if isinstance(value, Tile) and value.dtype is DType.f64 else value


class Kernel(Launchable):
    """A function under `@tg.kernel`, with the programs that have been compiled from it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"tg.kernel takes a function, not {function!r}")
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise TypeError(f"{function.__name__} cannot be a kernel, since it has `yield` or `async`")
        signature = inspect.signature(function)
        if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in signature.parameters.values()):
            raise TypeError(
                f"{function.__name__} must name each of its parameters; one of them can take a list of tensors"
            )
        functools.update_wrapper(self, function, updated=())
        super().__init__(function.__name__, f"{function.__module__}:{function.__qualname__}", signature)
        self._function = function
        self._tiles = {name for name, each in signature.parameters.items() if _is_tile(each.annotation)}
        self._variants: dict[Hashable, Variant] = {}
        self._constants: dict[Hashable, dict[str, Any]] = {}
        # For each key of constants: the variant that its captured values last led to, and the constants themselves.
        self._latest: dict[Hashable, tuple[Variant, list[object]]] = {}
        # The native kernels do not own their functions, so that Python can collect the cycle.
        self._tracers: list[Callable[..., None]] = []
        self._values_seen: collections.defaultdict[str, set[Hashable]] = collections.defaultdict(set)
        rewritten(function)  # The source is read now, before its file can change.

    def __reduce__(self) -> str:
        """It is copied and pickled by name, as a function is."""
        return self._function.__qualname__

    def _as_helper(self) -> Callable[..., Any]:
        return self._function

    def _stays_symbolic(self, name: str) -> bool:
        return name in self._tiles

    def _kind_of(self, name: str, value: object) -> str | None:
        """None for a constant."""
        if _is_array(value):
            return "tensor"
        if isinstance(value, float) or (name in self._tiles and isinstance(value, int)):
            return "scalar"
        if isinstance(value, list | tuple) and (value or value == []) and all(map(_is_array, value)):
            return "tensors"
        return "texture" if isinstance(value, _native.Texels) else None

    def _key_of(self, name: str, value: object) -> Hashable:
        try:
            return key_for(value)
        except TypeError as kind:
            raise TypeError(
                f"{self.name}'s argument {name} is or holds a {kind}, which is no constant; pass tensors, numbers, "
                "strings, functions, and tuples or frozen dataclasses that hold no tensors"
            ) from None

    def _variant(self, arguments: dict[str, Any]) -> Variant:
        return self._candidate(arguments, {})

    def _candidate(self, arguments: dict[str, Any], choice: Mapping[str, Any]) -> Variant:
        options = {name: value for name, value in choice.items() if name not in arguments}
        if unknown := options.keys() - (grid.__kwdefaults__ or {}).keys():
            raise TypeError(f"{min(unknown)} is neither a parameter of {self.name} nor an option of tg.grid")
        arguments = {name: choice.get(name, value) for name, value in arguments.items()}
        kinds = {
            name: kind
            for name, value in arguments.items()
            if name not in choice and (kind := self._kind_of(name, value))
        }
        constants = {name: value for name, value in arguments.items() if name not in kinds}
        keys = {name: self._key_of(name, value) for name, value in constants.items()}
        key = (*kinds.items(), *keys.items(), *options.items())
        # Equal functions may have captured different values.
        functions = [
            value for value in constants.values() if not isinstance(value, int | float | str | enum.Enum | None)
        ]
        latest, theirs = self._latest.get(key, (None, []))
        if latest is not None and all(map(operator.is_, functions, theirs)) and still_hold(latest.guards):
            return latest
        captures = Captures({self.name: self._function, **constants})
        whole_key = (key, *captures.keys.items())
        # A later trace takes these constants, since an equal function of an earlier call may have changed since.
        self._constants.setdefault(whole_key, {}).update(constants)
        if whole_key not in self._variants:
            self._variants[whole_key] = self._make_variant(kinds, self._constants[whole_key], options)
            self._count_values({name: key for name, key in keys.items() if name not in choice}, captures)
        variant = dataclasses.replace(self._variants[whole_key], guards=captures.guards)
        self._latest[key] = variant, functions
        return variant

    def _make_variant(self, kinds: dict[str, str], constants: dict[str, Any], options: Mapping[str, object]) -> Variant:
        names, code = tuple(kinds), self._function.__code__

        def trace(handles: list[Any]) -> None:
            given = {name: _in_kernel(value) for name, value in zip(names, from_recorder(handles), strict=True)}
            bound = inspect.BoundArguments(self.__signature__, collections.OrderedDict(given | constants))
            outer = tuned_options.set(options)
            try:
                result = convert(self._function)(*bound.args, **bound.kwargs)
            finally:
                tuned_options.reset(outer)
            if result is not None:
                where = place(code.co_filename, code.co_firstlineno)
                raise _native.Error(f"{where}: a kernel returns nothing; take a tensor for the result, and store to it")
            self._count_sizes([name for name in names for _ in (given[name] if kinds[name] == "tensors" else [0])])

        self._tracers.append(trace)
        file = os.fsencode(code.co_filename)
        return Variant(_native.make_kernel(trace, list(kinds.values()), self.name, file, code.co_firstlineno), names)

    def _count_values(self, constants: dict[str, Hashable], captures: Captures) -> None:
        for name, key in constants.items():
            is_integer = isinstance(key, tuple) and key[0] is int
            advice = "to pass it at run time, annotate it as tg.Tile" if is_integer else "it is a constant"
            self._count(f"its argument {name}", key, advice)
        by_path = collections.defaultdict(list)
        for (path, _), key in captures.keys.items():
            by_path[path].append(key)
        for path, keys in by_path.items():
            self._count(f"{path}, which it captures", tuple(keys), "pass it as an argument")

    def _count_sizes(self, names: list[str]) -> None:
        for argument, axis, size in _native.constant_sizes():
            advice = "it reads that with constant_size() or whole(), so loop over tiles of a fixed shape instead"
            self._count(f"{names[argument]}.size({axis})", size, advice)

    def _count(self, what: str, value: Hashable, advice: str) -> None:
        seen = self._values_seen[what]
        is_new = value not in seen
        seen.add(value)
        if is_new and len(seen) == _MANY_VALUES:
            message = f"{self.name} has been compiled anew for {_MANY_VALUES} values of {what}; {advice}"
            code = self._function.__code__
            warnings.warn_explicit(message, UserWarning, code.co_filename, code.co_firstlineno)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Makes a function a kernel, which is traced and compiled at its first call, and runs where its tensors are.

    Tensors and floats are passed at run time, and so are integers that are annotated as `Tile`. Any other argument is
    a constant, as is each value that the function captures: the kernel is compiled anew for each.
    """
    return Kernel(function)
