"""Finds the part of a statement that holds its comprehension, such as the sum in `print(sum(x * x for x in xs))`.

The hooked code evaluates a part before the rest of its statement, so nothing that comes first may depend on when.
"""

import ast
from collections.abc import Container, Iterator
from dataclasses import dataclass

from . import syntax
from .variables import Variables

VARIABLE = "__fireworks_part__"


@dataclass(frozen=True)
class Part:
    statement: ast.stmt
    value: ast.expr
    # The names that the statement looks up first, which may fail.
    earlier: tuple[ast.expr, ...]

    def assignment(self) -> ast.stmt:
        assignment = ast.Assign([ast.Name(VARIABLE, ast.Store())], self.value)
        return ast.fix_missing_locations(ast.copy_location(assignment, self.statement))


def find(statement: ast.stmt, seen: Variables, imports: Container[str]) -> Iterator[Part]:
    """The largest part comes first."""
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr | ast.Return) or not statement.value:
        return
    if any(isinstance(node, ast.NamedExpr) for node in ast.walk(statement)):
        return
    node: ast.expr | None = statement.value
    earlier: list[ast.expr] = []
    while node:
        if not isinstance(node, ast.GeneratorExp | ast.FormattedValue):
            yield Part(statement, node, tuple(earlier))
        whole, node = node, None
        for operand in _operands(whole):
            if any(isinstance(inner, ast.comprehension) for inner in ast.walk(operand)):
                node = operand
                break
            if not _is_steady(operand, seen, imports, is_called=isinstance(whole, ast.Call) and operand is whole.func):
                break
            earlier += [operand] * bool(syntax.dotted(operand))


def _operands(node: ast.expr) -> list[ast.expr]:
    """What is certain to be evaluated before the node does anything itself, in order."""
    found: list[ast.expr | None]
    match node:
        case ast.Call(function, arguments, keywords):
            found = [function, *arguments, *(keyword.value if keyword.arg else None for keyword in keywords)]
        case ast.Dict(keys, values):
            found = [one for pair in zip(keys, values, strict=True) for one in pair]
        case ast.Tuple(items) | ast.List(items) | ast.JoinedStr(items):
            found = [*items]
        case ast.BinOp(left, _, right):
            found = [left, right]
        case ast.FormattedValue(value) | ast.Subscript(value) | ast.Attribute(value):
            found = [value]
        case _:
            found = []
    # Unpacking does something.
    stop = next((at for at, one in enumerate(found) if one is None or isinstance(one, ast.Starred)), len(found))
    return [one for one in found[:stop] if one]


def _is_steady(node: ast.expr, seen: Variables, imports: Container[str], *, is_called: bool) -> bool:
    if isinstance(node.value if isinstance(node, ast.Attribute) else node, ast.Constant):
        return True
    match syntax.dotted(node):
        case [name] if name in seen.since:
            return name not in seen.shared
        case [name] if name not in seen.shared:
            return is_called
        case [module, _]:
            return is_called and (module in seen.imports or (module in imports and module not in seen.since))
    return False
