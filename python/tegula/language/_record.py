"""The one way from Python into the C++ recorder, which has all of the language's rules."""

import os
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from .. import _native
from .._errors import authors_line, refuse
from .._exchange import python_number
from ._types import DType


class Traced:
    """An object in the kernel that is being traced. It never changes."""

    _classes: ClassVar[dict[str, type["Traced"]]] = {}
    # NumPy would otherwise take it for an element of an array.
    __array_ufunc__ = None

    def __init__(self, handle: _native.Handle) -> None:
        if not isinstance(handle, _native.Handle):
            raise TypeError(f"a {type(self).__name__} comes from a kernel's arguments or from tg's functions")
        self._handle = handle

    def __init_subclass__(cls) -> None:
        Traced._classes[cls.__name__] = cls

    def _in_f64(self) -> "Traced":
        """What it is when it meets an f64."""
        return self


class Lost:
    """What a name holds after a loop or a branch on the device that could not carry it. Any use is an error."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        refuse(self._reason)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self.refuse()

    __bool__ = __call__ = __index__ = __float__ = __len__ = __iter__ = __getitem__ = __setitem__ = refuse
    __neg__ = __abs__ = __invert__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = refuse
    __add__ = __sub__ = __mul__ = __matmul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = refuse
    __radd__ = __rsub__ = __rmul__ = __rmatmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = refuse
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = refuse
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = refuse
    __hash__ = object.__hash__


def record(name: str, *arguments: object, keeps_types: bool = False) -> Any:
    """Calls the recorder's function of this name, at the author's line."""
    file, line = authors_line()
    values = _for_recorder(arguments, not keeps_types and _has_f64(arguments))
    return from_recorder(_native.record(name, os.fsencode(file), line, values))


def from_recorder(value: Any) -> Any:
    if isinstance(value, list):
        return [from_recorder(item) for item in value]
    if not isinstance(value, _native.Handle):
        return value
    traced = object.__new__(Traced._classes[value.kind])
    traced._handle = value
    return traced


def callback(function: Callable[..., object]) -> Callable[..., object]:
    """The function as the recorder calls it."""
    return lambda *handles: _for_recorder(function(*map(from_recorder, handles)), False)


def _has_f64(value: object) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_has_f64, value))
    return value is DType.f64 or (isinstance(value, Traced) and value._handle.dtype == DType.f64.value)


def _for_recorder(value: object, meets_f64: bool) -> Any:
    if isinstance(value, Traced):
        return (value._in_f64() if meets_f64 else value)._handle
    if isinstance(value, tuple | list | range):
        return [_for_recorder(item, meets_f64) for item in value]
    if isinstance(value, Lost):
        value.refuse()
    if hasattr(value, "__dlpack__"):
        refuse(f"a kernel cannot capture a {type(value).__name__}; pass it as an argument")
    return value.value if isinstance(value, DType) else python_number(value)


def as_tuple(value: Any) -> tuple[Any, ...]:
    """For a shape or an index, where one item may stand alone."""
    return tuple(value) if isinstance(value, tuple | list | range) else (value,)


def spread(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """For a function that is called as f(a, b) or as f((a, b))."""
    return as_tuple(values[0]) if len(values) == 1 else values
