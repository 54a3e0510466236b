"""Puts a kernel's call into Dynamo's graph. Only `torch.compile` and strict `torch.export` import this."""

import enum
import operator
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._calls import Launchable
from . import _constants

_assume_constant_result: Callable[[Callable[..., Any]], Any] = torch.compiler.assume_constant_result
_allow_in_graph: Callable[[Callable[..., Any]], Any] = torch.compiler.allow_in_graph


@_assume_constant_result
def _key_of(value: object, read: object) -> str:
    return _constants.key_of(value)


def _pinned(value: Any) -> object:
    """What tells a captured value from others. Formatting a number makes Dynamo specialise on it."""
    if isinstance(value, tuple):
        return [_pinned(item) for item in value]
    if isinstance(value, int):
        return operator.index(value)
    if value is None or isinstance(value, (float, str)):
        return f"{value}"
    return _guarded_key(value)


def _guarded_key(value: object) -> str:
    if isinstance(value, Launchable):
        return value._key
    # Dynamo guards on what it reads: an object's `id`, or a closure's values. On a dtype or an enum it does so anyway.
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        read = [value.__code__.co_name, *(_pinned(each) for each in cells)]
    else:
        read = [] if isinstance(value, (torch.dtype, enum.Enum)) else [id(value)]
    key: str = _key_of(value, read)
    return key


def _packed(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, list | tuple) and len(value) > 0 and isinstance(value[0], Tensor):
        return ["tensors", list(value)]
    return _constants.encoded(tuple(value) if isinstance(value, torch.Size) else value, _guarded_key)


def _unpacked(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    return list(data[1]) if data[0] == "tensors" else _constants.decoded(data)


@_allow_in_graph
def _call_kernel(key: str, positional: list[Any], named: dict[str, Any]) -> None:
    """Dynamo does not look inside. AOTAutograd runs it on fake tensors, and records the operator that it reaches."""
    _constants.object_for(key)(*map(_unpacked, positional), **{name: _unpacked(data) for name, data in named.items()})


def add_to_graph(kernel: Launchable, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
    _call_kernel(
        _guarded_key(kernel), [_packed(x) for x in positional], {name: _packed(x) for name, x in named.items()}
    )
