"""Which variables some statements read and assign."""

import ast
from collections.abc import Iterable, Iterator

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and those under them, but nothing inside a function or a class."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from in_scope([node.iter, *node.ifs])
        elif not isinstance(node, _FUNCTIONS | ast.ClassDef):
            yield from in_scope(ast.iter_child_nodes(node))


def assigned(nodes: Iterable[ast.AST]) -> dict[str, int]:
    """Each with the line of its last assignment."""
    lines = {}
    for node in in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            lines[node.id] = node.lineno
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.MatchAs | ast.MatchStar) and node.name:
            lines[node.name] = node.lineno
    return lines


def mentioned(nodes: Iterable[ast.AST]) -> dict[str, int]:
    """Each with the line that most likely changes what it holds."""
    everything = [each for node in nodes for each in ast.walk(node)]
    lines = {each.id: each.lineno for each in everything if isinstance(each, ast.Name)}
    calls = [each.value.func for each in everything if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    stores = [each for each in everything if isinstance(getattr(each, "ctx", None), ast.Store)]
    for target in (*calls, *stores):
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            lines[target.id] = target.lineno
    return lines


def _read(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    names = {name for child in ast.iter_child_nodes(node) for name in _read(child)}
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    for generator in getattr(node, "generators", ()):
        names -= assigned([generator.target]).keys() - _read(generator.iter)
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        names -= {each.arg for each in node.args.args} - _read(node.args)
    return names


def read_first(statements: Iterable[ast.stmt], written: set[str]) -> set[str]:
    """Those that may be read before they are assigned. It adds those that are certainly assigned to `written`."""
    names: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.If):
            then, otherwise = set(written), set(written)
            names |= _read(statement.test) - written
            names |= read_first(statement.body, then) | read_first(statement.orelse, otherwise)
            written |= then & otherwise
        elif isinstance(statement, ast.For):
            names |= _read(statement.iter) - written
            names |= read_first([*statement.body], written | assigned([statement.target]).keys())
            names |= read_first(statement.orelse, set(written))
        elif isinstance(statement, ast.While):
            names |= _read(statement.test) - written
            names |= read_first(statement.body, set(written)) | read_first(statement.orelse, set(written))
        elif isinstance(statement, ast.With):
            names |= {name for item in statement.items for name in _read(item)} - written
            written |= assigned(statement.items).keys()
            names |= read_first(statement.body, written)
        else:
            names |= _read(statement) - written
            if isinstance(statement, ast.Assign | ast.FunctionDef) or getattr(statement, "value", None):
                written |= assigned([statement]).keys()
    return names
