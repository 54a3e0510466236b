"""What a rewritten call or expression does while it is traced."""

import builtins
import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

from ..._calls import Launchable
from ..._errors import refuse
from .. import _control
from .._building import full
from .._captures import is_authors
from .._record import Lost, record
from .._tile import Tile, compute
from .._types import DType
from .jumps import RESULT
from .regions import Branch, Loop, Sides, select, truth
from .rewriting import RUNTIME
from .source import rewritten
from .state import UNBOUND

# Rewritten code sees this module.
__all__ = ["Branch", "Loop", "check", "choose", "convert", "fail", "is_in", "known", "logical", "negate"]


def _range(*bounds: Any) -> Any:
    return _control.range(*bounds) if any(isinstance(bound, Tile) for bound in bounds) else range(*bounds)


def _extreme(python: Callable[..., Any], name: str) -> Callable[..., Any]:
    def function(*values: Any, **options: Any) -> Any:
        if len(values) == 1 and isinstance(values[0], Tile):
            refuse(f"Python's {python.__name__} compares its arguments; tg.{python.__name__} reduces a tile")
        items = list(values[0] if len(values) == 1 else values)
        if "key" in options or not any(isinstance(item, Tile) for item in items):
            return python(items, **options)
        return functools.reduce(functools.partial(compute, name), items)

    return function


def _next(*arguments: Any) -> Any:
    if record("depth") > 0:
        refuse("next() would run just once, while this loop or branch on the device is traced")
    return next(*arguments)


_BUILTINS = {id(range): _range, id(next): _next}
_BUILTINS |= {id(min): _extreme(builtins.min, "minimum"), id(max): _extreme(builtins.max, "maximum")}


def _construct(kind: Any, /, *arguments: object, **keywords: object) -> object:
    made = object.__new__(kind)
    convert(kind.__init__)(made, *arguments, **keywords)
    return made


def convert(function: Any) -> Any:
    """The form of a callable that takes tiles in its loops and branches."""
    if isinstance(function, Launchable):
        return convert(function._as_helper())
    if isinstance(function, types.MethodType):
        return types.MethodType(convert(function.__func__), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(convert(function.func), *function.args, **function.keywords)
    if type(function) is type and is_authors(function) and function.__new__ is object.__new__:  # type: ignore[comparison-overlap]
        return functools.partial(_construct, function)
    if is_authors(type(function)) and callable(function):
        return convert(function.__call__)
    if not isinstance(function, types.FunctionType):
        return _BUILTINS.get(id(function), function)
    if not is_authors(function) or RUNTIME in function.__code__.co_freevars or not (code := rewritten(function)):
        return function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells[RUNTIME] = types.CellType(sys.modules[__name__])
    closure = tuple(cells[name] for name in code.co_freevars)
    converted = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    converted.__kwdefaults__, converted.__qualname__ = function.__kwdefaults__, function.__qualname__
    return converted


def known(value: object) -> object:
    if isinstance(value, Lost):
        value.refuse()
    return value


def negate(value: object) -> object:
    return ~truth(value) if isinstance(value, Tile) else not value


def choose(condition: object, then: Callable[[], Any], otherwise: Callable[[], Any], has_effects: bool) -> Any:
    """`a if condition else b`. If a side may touch memory, and the condition is a scalar, only that side runs."""
    if not isinstance(condition, Tile):
        return then() if condition else otherwise()
    if condition.shape:
        return compute("where", truth(condition), then(), otherwise())
    if not has_effects:
        a, b = then(), otherwise()
        if isinstance(a, Tile | int | float) and isinstance(b, Tile | int | float):
            return select(truth(condition), a, b)
    functions = {"then": then, "otherwise": otherwise}
    sides = Sides(condition, {**functions, RESULT: UNBOUND}, [RESULT])
    sides.switch({**functions, RESULT: then()})
    return known(sides.join({**functions, RESULT: otherwise()}, {})[RESULT])


def logical(is_and: bool, first: object, second: Callable[[], Any], has_effects: bool, is_condition: bool) -> Any:
    """`and` or `or`. As in Python, it gives one of its operands."""
    if not isinstance(first, Tile):
        return second() if bool(first) == is_and else first

    def rest() -> Any:
        value = second()
        if not is_condition:
            return value
        return truth(value) if isinstance(value, Tile) else bool(value)

    left = truth(first) if is_condition else first
    if has_effects and not left.shape:
        settled = not is_and if left.dtype is DType.boolean else left
        return choose(left, rest, lambda: settled, True) if is_and else choose(left, lambda: settled, rest, True)
    right = rest()
    if left.dtype is DType.boolean and (isinstance(right, bool) or getattr(right, "dtype", None) is DType.boolean):
        return compute("&" if is_and else "|", left, right)
    return compute("where", truth(left), *((right, left) if is_and else (left, right)))


def is_in(item: object, items: Any) -> object:
    if isinstance(item, DType) and isinstance(items, set | frozenset):
        items = list(items)  # PyTorch's dtypes have other hashes.
    if not isinstance(item, Tile) and not (isinstance(items, tuple | list) and any(isinstance(x, Tile) for x in items)):
        return item in items
    return functools.reduce(operator.or_, (item == each for each in items), False)


def fail(reason: object) -> None:
    """`raise`, under an `if` on the device."""
    record("assert_that", full((), False, DType.boolean), str(reason) or type(reason).__name__)


def check(condition: object, message: Callable[[], object]) -> None:
    """`assert`"""
    if isinstance(condition, Tile):
        record("assert", truth(condition), str(message()))
    elif not condition:
        raise AssertionError(message())
