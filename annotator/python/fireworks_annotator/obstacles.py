"""Finds what keeps a list of statements, such as a function's body or a loop, from being compiled.

This is a filter and a report. Exactness does not rest on it: the compiler checks the real objects again.
"""

import ast
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from . import syntax, vocabulary

_CONSTRUCTS: dict[type[ast.AST], str] = {
    ast.Try: "has a try statement",
    ast.With: "has a with statement",
    ast.Match: "has a match statement",
    ast.Delete: "has a del statement",
    ast.Import: "imports a module",
    ast.ImportFrom: "imports a module",
    ast.FunctionDef: "defines a function",
    ast.AsyncFunctionDef: "defines a function",
    ast.Lambda: "defines a function",
    ast.ClassDef: "defines a class",
    ast.Yield: "is a generator",
    ast.YieldFrom: "is a generator",
    ast.Dict: "uses a dict",
    ast.DictComp: "uses a dict",
    ast.Set: "uses a set",
    ast.SetComp: "uses a set",
    ast.JoinedStr: "formats a string",
    ast.Starred: "unpacks with *",
}


@dataclass(frozen=True)
class Scope:
    """What the names in the statements stand for."""

    # The variables of the function that holds the statements.
    local: set[str]
    # The global names that an import binds.
    imports: Container[str]
    # Told of each call to a global or dotted name, with its line. Gives the action's function that is called, or else
    # the name's full spelling, such as `builtins.len`.
    callee: Callable[[list[str], int], syntax.Function | str]


def find(statements: list[ast.stmt], scope: Scope) -> Iterator[tuple[str, int]]:
    """Each obstacle, with its line."""
    nodes = [node for statement in statements for node in syntax.executed(statement)]
    local = scope.local.union(*(syntax.stored(node.target) for node in nodes if isinstance(node, ast.comprehension)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        reason = _CONSTRUCTS.get(type(node))
        if isinstance(node, ast.Global) and (written := scope.local.intersection(node.names)):
            reason = f"assigns to the global {min(written)}"
        elif isinstance(node, ast.Call):
            reason = _call(scope, node, local)
        elif isinstance(node, ast.Subscript):
            reason = _subscript(node, local)
        elif isinstance(node, ast.Attribute) and node not in called:
            reason = _attribute(scope, node, local)
        elif isinstance(node, ast.Constant) and isinstance(node.value, complex):
            reason = "uses a complex number"
        elif isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value >= 2**63:
            reason = "uses an integer beyond 64 bits"
        if reason:
            yield reason, getattr(node, "lineno", statements[0].lineno)
    # A `yield` makes a generator even from a part that compiled code leaves out, such as an assertion's message.
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Yield | ast.YieldFrom):
                yield _CONSTRUCTS[type(node)], node.lineno


def _call(scope: Scope, call: ast.Call, local: set[str]) -> str | None:
    names = syntax.dotted(call.func)
    if isinstance(call.func, ast.Attribute) and (not names or names[0] in local or names[0] not in scope.imports):
        target = call.func.attr
        if target not in vocabulary.METHODS:
            return f"calls the method {target}, which is not compiled"
        if target in vocabulary.MUTATORS and (owner := _global_owner(call.func.value, local)):
            return f"changes the global {owner}"
    elif not names or names[0] in local:
        return "calls a function that is only known at run time"
    else:
        found = scope.callee(names, call.lineno)
        if not isinstance(found, str):
            return f"calls {found.name}, which is decorated" if found.decorator_list else None
        target = found
        if target not in vocabulary.FUNCTIONS:
            return f"calls {'.'.join(names)}, which is not compiled"
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg != vocabulary.KEYWORDS.get(target):
            return f"passes {keyword.arg or '**'} to {target.removeprefix('builtins.')}"
    return None


def _global_owner(node: ast.expr, local: set[str]) -> str | None:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) and node.id not in local else None


def _subscript(node: ast.Subscript, local: set[str]) -> str | None:
    if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
        return "uses a dict"
    if isinstance(node.ctx, ast.Store):
        if owner := _global_owner(node, local):
            return f"changes the global {owner}"
        if isinstance(node.slice, ast.Slice):
            return "assigns to a slice"
    return None


def _attribute(scope: Scope, node: ast.Attribute, local: set[str]) -> str | None:
    if not isinstance(node.ctx, ast.Load):
        return f"assigns to the attribute {node.attr}"
    names = syntax.dotted(node)
    if node.attr in vocabulary.ATTRIBUTES or (names and names[0] not in local and names[0] in scope.imports):
        return None
    return f"reads the attribute {node.attr}"
