"""A call's arguments as the compiler numbers them, with each tensor of a list counted by itself."""

from collections.abc import Mapping
from typing import Any, TypeGuard

# An argument's parameter, and its place if that takes a list.
Slot = tuple[str, int | None]


def is_list_of_tensors(value: object) -> TypeGuard[list[Any]]:
    """Any other list or tuple is a constant."""
    return isinstance(value, list | tuple) and (value == [] or any(hasattr(item, "__dlpack__") for item in value))


def by_slot(arguments: Mapping[str, Any]) -> dict[Slot, Any]:
    return {
        (name, place): item
        for name, value in arguments.items()
        for place, item in (enumerate(value) if is_list_of_tensors(value) else [(None, value)])
    }


def with_slots(arguments: Mapping[str, Any], values: Mapping[Slot, Any]) -> dict[str, Any]:
    """A copy of the arguments, with these values in their slots."""
    lists = {name for name, place in values if place is not None}
    copy = {name: list(value) if name in lists else value for name, value in arguments.items()}
    for (name, place), value in values.items():
        if place is None:
            copy[name] = value
        else:
            copy[name][place] = value
    return copy


def name_of(slot: Slot) -> str:
    name, place = slot
    return name if place is None else f"{name}[{place}]"
