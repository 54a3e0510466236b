"""Works out the shapes of a gradient's scratch arrays in a graph whose sizes are symbolic."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "divide": lambda a, b: a // b if a >= 0 else -(-a // b),
    "floor_div": operator.floordiv,
    "ceil_div": lambda a, b: (a + b - 1) // b,
}


def with_symbolic_sizes(shapes: list[list[int]], formulas: list[list[Any]], arguments: list[Any]) -> list[list[int]]:
    """`shapes` are those at the example's sizes, and `formulas` give their first axes. `arguments` has each tensor's
    shape, and each other argument's value."""
    numbers = [number for each in arguments for number in (each if isinstance(each, torch.Size) else [each])]
    symbols = [number for number in numbers if isinstance(number, torch.SymInt)]
    if not symbols:
        return shapes
    if not all(_is_simple(formula) for own in formulas for formula in own):
        # Reading them makes the graph specialise on the example's sizes.
        for symbol in symbols:
            int(symbol)
        return shapes
    return [
        [*(torch.sym_max(_value_of(formula, arguments), 0) for formula in own), *shape[len(own) :]]
        for shape, own in zip(shapes, formulas, strict=True)
    ]


def _is_simple(formula: Any) -> bool:
    return all(map(_is_simple, formula)) if isinstance(formula, tuple) else formula is not None


def _value_of(formula: Any, arguments: Sequence[Any]) -> Any:
    match formula:
        case ("scalar", argument):
            return arguments[argument]
        case ("size", argument, axis):
            return arguments[argument][axis]
        case (name, a, b):
            return _OPERATIONS[name](_value_of(a, arguments), _value_of(b, arguments))
    return formula
