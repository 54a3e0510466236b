"""Rewrites a function so that each loop, branch and call asks, while it is traced, whether it has a tile.

    for i in items:              loop = Loop(...)
        total += i               for item in loop.over(items):
                                     if loop.on_device: total, i = loop.values
                                     i = item
                                     total += i
                                 if loop.on_device: total, i = loop.values

The statements stay in their own function, so Python's scoping rules hold unchanged.
"""

import ast
import itertools
from typing import Any

from . import names
from .jumps import RESULT, assignment, load, lower_jumps, placed

# The name by which rewritten code reaches `regions` and `expressions`.
RUNTIME = "__tegula__"


def _attribute(owner: str, name: str) -> ast.expr:
    return ast.Attribute(load(owner), name, ast.Load())


def _call(owner: str, name: str, *arguments: Any) -> ast.Call:
    values = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.Call(_attribute(owner, name), values, [])


def _function(body: ast.expr, *parameters: str) -> ast.expr:
    arguments = ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, [])
    return ast.Lambda(arguments, body)


def _rebind(region: str, assigned: tuple[str, ...], values: ast.expr) -> ast.stmt:
    targets = ast.Tuple([ast.Name(name, ast.Store()) for name in assigned], ast.Store())
    return ast.If(_attribute(region, "on_device"), [ast.Assign([targets], values)], [])


def _may_have_effects(node: ast.expr) -> bool:
    return any(isinstance(each, ast.Call | ast.Subscript) for each in ast.walk(node))


def _needs_its_scope(node: ast.expr) -> bool:
    """Whether it would mean something else inside a lambda."""
    return any(isinstance(each, ast.NamedExpr) or getattr(each, "id", "") == "super" for each in ast.walk(node))


class Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._break_flags: dict[ast.AST, str] = {}
        self._declarations: list[ast.stmt] = []
        # The expressions of which only the truth matters.
        self._conditions: set[ast.AST] = set()
        self._open_tries = 0

    def visit(self, node: ast.AST) -> Any:
        new = super().visit(node)
        if new is node:
            return new
        return [placed(each, node) for each in new] if isinstance(new, list) else placed(new, node)

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(statements, [])
        self.generic_visit(holder)
        return holder.body

    def _condition(self, node: ast.expr) -> Any:
        self._conditions.add(node)
        return self.visit(node)

    def _side(self, branch: str, statements: list[ast.stmt]) -> list[ast.stmt]:
        """On the device, a side that ends by raising must fail only when it is taken."""
        match statements[-1:] if self._open_tries == 0 else None:
            case [ast.Raise(exc=ast.expr() as reason) as last]:
                pass
            case [ast.Assert(test=ast.Constant(value=False | 0)) as last]:
                reason = last.msg or ast.Constant("assert False fails")
            case _:
                return self._block(statements)
        failure = ast.Expr(_call(RUNTIME, "fail", reason))
        return [*self._block(statements[:-1]), placed(ast.If(_attribute(branch, "on_device"), [failure], [last]), last)]

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self._open_tries += 1
        self.generic_visit(node)
        self._open_tries -= 1
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node  # Its methods are rewritten when they are called.

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in names.in_scope(node.body)):
            return node
        self._break_flags |= lower_jumps(node)
        outer, self._declarations = self._declarations, []
        body = self._block(node.body)
        node.body, self._declarations = [*self._declarations, *body], outer
        return node

    def visit_Nonlocal(self, node: ast.Nonlocal | ast.Global) -> ast.AST:
        """It moves to the top, since the new code may assign the name before this place."""
        self._declarations.append(node)
        return ast.Pass()

    visit_Global = visit_Nonlocal

    def visit_Return(self, node: ast.Return) -> ast.AST:
        return ast.Return(_call(RUNTIME, "known", load(RESULT)))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        sides = [*node.body, *node.orelse]
        assigned, lines = tuple(names.assigned(sides)), tuple((names.mentioned(sides) | names.assigned(sides)).items())
        branch = f"__branch_{next(self._numbers)}__"
        return [
            assignment(branch, _call(RUNTIME, "Branch", self._condition(node.test), assigned, lines)),
            ast.If(_attribute(branch, "takes_then"), self._side(branch, node.body), []),
            _rebind(branch, assigned, _call(branch, "switch")),
            ast.If(_attribute(branch, "takes_else"), self._side(branch, node.orelse) or [ast.Pass()], []),
            _rebind(branch, assigned, _call(branch, "join")),
        ]

    def _loop(self, node: ast.For | ast.While, repeated: list[ast.stmt]) -> tuple[str, ast.stmt, tuple[str, ...]]:
        """Returns the name of its Loop, the statement that makes that, and the variables that it assigns."""
        assigned = names.assigned(repeated)
        lines = tuple((names.mentioned(repeated) | assigned).items())
        read_first = tuple(names.read_first(repeated, set()))
        loop = f"__loop_{next(self._numbers)}__"
        made = _call(RUNTIME, "Loop", tuple(assigned), lines, read_first, self._break_flags.get(node))
        return loop, assignment(loop, made), tuple(assigned)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        item = f"__next_{next(self._numbers)}__"
        body = [placed(ast.Assign([node.target], load(item)), node), *node.body]
        loop, start, assigned = self._loop(node, body)
        body = [_rebind(loop, assigned, _attribute(loop, "values")), *self._block(body)]
        statement = ast.For(ast.Name(item, ast.Store()), _call(loop, "over", self.visit(node.iter)), body, [])
        return [start, statement, _rebind(loop, assigned, _attribute(loop, "values")), *self._block(node.orelse)]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        loop, start, assigned = self._loop(node, [*node.body, placed(ast.Expr(node.test), node)])
        body = [_rebind(loop, assigned, _attribute(loop, "values")), *self._block(node.body)]
        statement = ast.While(_call(loop, "goes_on", self._condition(node.test)), body, [])
        return [start, statement, _rebind(loop, assigned, _attribute(loop, "values")), *self._block(node.orelse)]

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        message = self.visit(node.msg) if node.msg else ast.Constant(f"assert {ast.unparse(node.test)} fails")
        return ast.Expr(_call(RUNTIME, "check", self._condition(node.test), _function(message)))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = placed(_call(RUNTIME, "convert", node.func), node.func)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _call(RUNTIME, "negate", self._condition(node.operand))
        return self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if _needs_its_scope(node):
            return self.generic_visit(node)
        if node in self._conditions:
            self._conditions.update(node.values)
        result: ast.AST = self.visit(node.values[0])
        for value in node.values[1:]:
            has_effects, is_and = _may_have_effects(value), isinstance(node.op, ast.And)
            second = _function(self.visit(value))
            result = _call(RUNTIME, "logical", is_and, result, second, has_effects, node in self._conditions)
        return result

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _needs_its_scope(node):
            return self.generic_visit(node)
        has_effects = _may_have_effects(node.body) or _may_have_effects(node.orelse)
        self._conditions.add(node.test)
        self.generic_visit(node)
        return _call(RUNTIME, "choose", node.test, _function(node.body), _function(node.orelse), has_effects)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 and not _needs_its_scope(node):
            # a < b < c is a < b and b < c, in which b is evaluated once.
            left, middle = (f"__operand_{next(self._numbers)}__" for _ in range(2))
            first = ast.Compare(load(left), node.ops[:1], [load(middle)])
            both = ast.BoolOp(ast.And(), [first, ast.Compare(load(middle), node.ops[1:], node.comparators[1:])])
            chain = _function(self.visit(placed(both, node)), left, middle)
            return ast.Call(chain, [self.visit(node.left), self.visit(node.comparators[0])], [])
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn):
            found = _call(RUNTIME, "is_in", node.left, node.comparators[0])
            return found if isinstance(node.ops[0], ast.In) else _call(RUNTIME, "negate", found)
        if isinstance(node.ops[0], ast.Is | ast.IsNot):
            node.left = placed(_call(RUNTIME, "known", node.left), node)
        return node
