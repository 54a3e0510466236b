"""Puts a kernel's call into Dynamo's graph. Only `torch.compile` and strict `torch.export` import this."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._calls import Launchable
from . import _constants

_assume_constant_result: Callable[[Callable[..., Any]], Any] = torch.compiler.assume_constant_result
_allow_in_graph: Callable[[Callable[..., Any]], Any] = torch.compiler.allow_in_graph


@_assume_constant_result
def _key_of(value: object, identity: int) -> str:
    return _constants.key_of(value)


def _guarded_key(value: object) -> str:
    # Dynamo guards on an object's identity once its `id` is read.
    key: str = _key_of(value, id(value))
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
