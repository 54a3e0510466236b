"""Finds a function's source, and compiles its rewritten form."""

import ast
import copy
import functools
import linecache
import sys
import time
import types
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..._errors import authors_frame
from .jumps import placed
from .rewriting import RUNTIME, Rewriter

_IMPORTED_AT = time.time()
# For each file and code: its rewritten code, or why it has none.
_rewritten: dict[tuple[str, types.CodeType], types.CodeType | str] = {}


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    """It, and those of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has given them once already.
        return ast.parse(text)


def _compiles_to(text: str, code: types.CodeType) -> bool:
    return code in codes_in(compile(_parse(text), code.co_filename, "exec", dont_inherit=True))


def _text_of(function: types.FunctionType) -> str:
    """Raises a LookupError that says why there is none."""
    code = function.__code__
    file = code.co_filename
    if file == "<string>":
        # The text of `python -c` stands just before the program's own arguments. But `exec` uses this name too.
        text = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] else ""
        if _compiles_to(text, code):
            return text
    else:
        linecache.checkcache(file)
        if text := "".join(linecache.getlines(file, function.__globals__)):
            may_be_newer = Path(file).is_file() and Path(file).stat().st_mtime > _IMPORTED_AT
            if may_be_newer and not _compiles_to(text, code):
                raise LookupError("its file has changed since it was imported; import it again")
            return text
    raise LookupError("Python has not kept that; define it in a file, a notebook or `python -c`, or use Python 3.13")


def _definitions(node: ast.AST, owner: str = "") -> Iterator[tuple[ast.FunctionDef | ast.Lambda, str]]:
    """Each function, with the name of the class around it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.Lambda):
            yield child, owner
        yield from _definitions(child, child.name if isinstance(child, ast.ClassDef) else owner)


def _defines(node: ast.FunctionDef | ast.Lambda, code: types.CodeType) -> bool:
    line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    parameters = tuple(each.arg for each in (*node.args.posonlyargs, *node.args.args))
    own = (getattr(node, "name", "<lambda>"), line, parameters)
    return own == (code.co_name, code.co_firstlineno, code.co_varnames[: code.co_argcount])


def _rewrite(function: types.FunctionType) -> types.CodeType:
    code = function.__code__
    found = [each for each in _definitions(_parse(_text_of(function))) if _defines(each[0], code)]
    if len(found) != 1:
        raise LookupError("it cannot be told from the other functions in its file; give it a `def` of its own")
    node, owner = copy.deepcopy(found[0])
    body: list[Any] = node.body if isinstance(node, ast.FunctionDef) else [placed(ast.Return(node.body), node)]
    # The outer function makes the captured names free variables again. The class mangles private names as before.
    inner = "def __function__(): pass"
    wrapper = f"def outer({', '.join({*code.co_freevars, RUNTIME})}):\n"
    module = ast.parse(wrapper + (f" class {owner}_:\n  {inner}" if owner else f" {inner}"))
    definition = list(_definitions(module))[-1][0]
    assert isinstance(definition, ast.FunctionDef)
    if owner:
        outer: Any = module.body[0]
        outer.body[0].name = owner
        if owner not in code.co_freevars:
            outer.body.insert(0, placed(ast.Global([owner]), outer))
    definition.args, definition.body = node.args, body
    definition.args.defaults, definition.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    ast.copy_location(definition, node)
    Rewriter().visit(definition)
    compiled = compile(module, code.co_filename, "exec", dont_inherit=True)
    return next(each for each in codes_in(compiled) if each.co_name == "__function__").replace(co_name=code.co_name)


def rewritten(function: types.FunctionType) -> types.CodeType | None:
    """None if the source cannot be had. The function still works then, unless it branches or loops on a tile."""
    key = (function.__code__.co_filename, function.__code__)
    if key not in _rewritten:
        try:
            _rewritten[key] = _rewrite(function)
        except (LookupError, SyntaxError) as reason:
            _rewritten[key] = str(reason)
    code = _rewritten[key]
    return None if isinstance(code, str) else code


def why_not_rewritten() -> str:
    """For an error in the author's current function."""
    code = authors_frame().f_code
    if isinstance(reason := _rewritten.get((code.co_filename, code)), str):
        return f"loops and branches on the device need the source of {code.co_name}, but {reason}"
    return (
        "`for`, `while` and `if` take tiles in a kernel and in the functions and methods that it calls by name, but "
        "not in a comprehension, a generator, a property, an operator or __post_init__"
    )
