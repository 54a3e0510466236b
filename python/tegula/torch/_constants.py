"""A kernel's constants as plain data, which a graph can hold."""

import dataclasses
import importlib
import pkgutil
from typing import Any

import torch

from .._calls import Launchable, by_key, unique_key
from .._native import Error

# What graphs refer to by key, which therefore stays alive.
_objects: dict[str, Any] = {}
_keys: dict[int, str] = {}


def _is_found_by_name(key: str, value: object) -> bool:
    try:
        return key not in _objects and pkgutil.resolve_name(key) is value
    except (ImportError, AttributeError, ValueError):
        return False


def key_of(value: Any) -> str:
    """For a kernel, a function, a class or an enum's member, it is a name that another process can look up."""
    if id(value) not in _keys:
        if isinstance(value, Launchable):
            key = value._key
        elif isinstance(value, torch.dtype):
            key = str(value).replace(".", ":")
        else:
            name = getattr(value, "__qualname__", None) or f"{type(value).__qualname__}.{getattr(value, 'name', '')}"
            key = f"{getattr(value, '__module__', '')}:{name}"
            key = key if _is_found_by_name(key, value) else unique_key(f"{key} (a local one)")
        _objects[key], _keys[id(value)] = value, key
    return _keys[id(value)]


def object_for(key: str) -> Any:
    if key in _objects:
        return _objects[key]
    try:
        if key not in by_key:
            importlib.import_module(key.partition(":")[0])
        return by_key[key] if key in by_key else pkgutil.resolve_name(key)
    except (ImportError, AttributeError, ValueError):
        raise Error(f"this graph needs {key}, which this process has not defined; import or load it first") from None


def encoded(value: Any, name: Any = key_of) -> Any:
    """As lists, numbers and strings. `name` gives the key of anything else."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is tuple:
        return ["tuple", [encoded(item, name) for item in value]]
    if isinstance(value, tuple):
        return ["record", name(type(value)), [[field, encoded(getattr(value, field), name)] for field in value._fields]]  # type: ignore[attr-defined]
    if hasattr(type(value), "__dataclass_fields__"):
        fields = [field.name for field in dataclasses.fields(value)]
        return ["record", name(type(value)), [[field, encoded(getattr(value, field), name)] for field in fields]]
    return ["object", name(value)]


def decoded(data: Any) -> Any:
    if not isinstance(data, list):
        return specialised(data)
    if data[0] == "tuple":
        return tuple(map(decoded, data[1]))
    kind = object_for(data[1])
    if data[0] == "object":
        return kind
    fields = {field: decoded(value) for field, value in data[2]}
    if issubclass(kind, tuple):
        return kind(**fields)
    # Its constructor may take other arguments than its fields.
    record = object.__new__(kind)
    for field, value in fields.items():
        object.__setattr__(record, field, value)
    return record


def specialised(value: Any) -> Any:
    if plain := {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(value)):
        return plain(value)
    return tuple(map(specialised, value)) if type(value) in (tuple, torch.Size) else value
