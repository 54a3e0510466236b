"""Turns `break`, `continue` and `return` into flags, since the device's branches and loops have one exit.

A jump sets flags, and what follows it goes under `if not flag`. Under a branch on the device a flag becomes a tile, as
any other bool does, and so that `if` runs on the device too.
"""

import ast
import itertools
from typing import TypeVar

from .names import in_scope

RESULT = "__result__"
_RETURNED = "__flag_returned__"
_Node = TypeVar("_Node", bound=ast.AST)


def is_flag(name: str) -> bool:
    return name.startswith("__flag_")


def placed(node: _Node, model: ast.AST) -> _Node:
    """Gives new code the start of the model's first line, which is where errors will point."""
    for each in ast.walk(node):
        if "lineno" in each._attributes and not hasattr(each, "lineno"):
            each.lineno = each.end_lineno = model.lineno  # type: ignore[attr-defined]
            each.col_offset = each.end_col_offset = model.col_offset  # type: ignore[attr-defined]
    return node


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assignment(name: str, value: ast.expr | bool | None) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value if isinstance(value, ast.expr) else ast.Constant(value))


def _unless(flag: str, body: list[ast.stmt]) -> ast.stmt:
    return placed(ast.If(ast.UnaryOp(ast.Not(), load(flag)), body, []), body[0])


def _has_return(statements: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Return) for node in in_scope(statements))


def _jumps_in(node: ast.AST) -> set[type]:
    """The kinds of jump that leave the node."""
    if isinstance(node, ast.Break | ast.Continue | ast.Return):
        return {type(node)}
    if isinstance(node, ast.expr | ast.FunctionDef | ast.ClassDef):
        return set()
    if isinstance(node, ast.For | ast.While):
        after = {kind for each in node.orelse for kind in _jumps_in(each)}
        return after | {ast.Return} if _has_return(node.body) else after
    return {kind for child in ast.iter_child_nodes(node) for kind in _jumps_in(child)}


def _always_jumps(statements: list[ast.stmt]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, ast.Break | ast.Continue | ast.Return)


class _Lowering:
    def __init__(self, gives_result: bool) -> None:
        self._gives_result = gives_result
        self._numbers = itertools.count()
        # For each open loop: the flag that ends its iteration, and the one that ends the loop.
        self._loops: list[tuple[str, str]] = []
        self.break_flags: dict[ast.AST, str] = {}

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        for place, statement in enumerate(statements):
            if _jumps_in(statement):
                lowered = self._with_rest(statement, statements[place + 1 :])
                return [*statements[:place], *(placed(each, statement) for each in lowered)]
            if any(isinstance(node, ast.Break | ast.Continue) for node in in_scope([statement])):
                lowered = [placed(each, statement) for each in self._statement(statement)]
                return [*statements[:place], *lowered, *self.block(statements[place + 1 :])]
        return statements

    def _with_rest(self, statement: ast.stmt, rest: list[ast.stmt]) -> list[ast.stmt]:
        if not rest or _always_jumps([statement]):
            return self._statement(statement)
        # The rest goes on the side that does not jump. That needs no flag, and lets both sides give a result.
        if isinstance(statement, ast.If) and _always_jumps(statement.body):
            negated = ast.UnaryOp(ast.Not(), statement.test)
            return self._statement(ast.If(negated, [*statement.orelse, *rest], statement.body))
        if isinstance(statement, ast.If) and _always_jumps(statement.orelse):
            return self._statement(ast.If(statement.test, [*statement.body, *rest], statement.orelse))
        return [*self._statement(statement), self._unless_jumped(rest)]

    def _unless_jumped(self, statements: list[ast.stmt]) -> ast.stmt:
        return _unless(self._loops[-1][0] if self._loops else _RETURNED, self.block(statements))

    def _statement(self, statement: ast.stmt) -> list[ast.stmt]:
        if isinstance(statement, ast.Return):
            flags = [_RETURNED, *itertools.chain(*self._loops)]
            result = [assignment(RESULT, statement.value)] if self._gives_result else []
            return [*result, *(assignment(flag, True) for flag in flags)]
        if isinstance(statement, ast.Break | ast.Continue):
            flags = [*self._loops[-1][: 2 if isinstance(statement, ast.Break) else 1]]
            return [assignment(flag, True) for flag in flags]
        if isinstance(statement, ast.For | ast.While):
            return self._loop(statement)
        if isinstance(statement, ast.Try) and statement.orelse and any(map(_jumps_in, statement.body)):
            otherwise, statement.orelse = statement.orelse, []
            self._blocks_of(statement)
            statement.orelse = [self._unless_jumped(otherwise)]
        else:
            self._blocks_of(statement)
        return [statement]

    def _blocks_of(self, statement: ast.stmt) -> None:
        for node in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            for field in ("body", "orelse", "finalbody"):
                if hasattr(node, field):
                    setattr(node, field, self.block(getattr(node, field)))

    def _loop(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        number = next(self._numbers)
        jumped, broke = f"__flag_jumped_{number}__", f"__flag_broke_{number}__"
        jumps = {kind for each in loop.body for kind in _jumps_in(each)}
        self._loops.append((jumped, broke))
        loop.body = [assignment(jumped, False), *self.block(loop.body)] if jumps else self.block(loop.body)
        self._loops.pop()
        otherwise, loop.orelse = self.block(loop.orelse), []
        if jumps <= {ast.Continue}:
            return [loop, *otherwise]
        self.break_flags[loop] = broke
        if isinstance(loop, ast.While):
            loop.test = ast.BoolOp(ast.And(), [ast.UnaryOp(ast.Not(), load(broke)), loop.test])
        else:
            # A loop that Python unrolls goes on after a break on the device. Its target must then keep its value.
            item = f"__item_{number}__"
            loop.body = [_unless(broke, [placed(ast.Assign([loop.target], load(item)), loop), *loop.body])]
            loop.target = ast.Name(item, ast.Store())
        return [assignment(broke, False), loop, *([_unless(broke, otherwise)] if otherwise else [])]


def lower_jumps(function: ast.FunctionDef) -> dict[ast.AST, str]:
    """Returns the flag that ends each loop that has one."""
    returns = [node for node in in_scope(function.body) if isinstance(node, ast.Return)]
    gives_result = any(node.value and ast.unparse(node.value) != "None" for node in returns)
    start = [assignment(_RETURNED, False)] if returns else []
    falls_off = [placed(ast.Return(None), function.body[-1])] if gives_result else []
    lowering = _Lowering(gives_result)
    body = lowering.block([*function.body, *falls_off])
    end = [placed(ast.Return(load(RESULT)), returns[-1])] if gives_result else []
    function.body = [placed(each, function) for each in (*start, *body, *end)]
    return lowering.break_flags
