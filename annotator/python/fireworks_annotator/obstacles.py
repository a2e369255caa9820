"""Finds what keeps a list of statements, such as a function's body or a loop, from being compiled.

This is a filter and a report. Exactness does not rest on it: the compiler checks the real objects again.
"""

import ast
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from . import syntax, vocabulary

_CONSTRUCTS: dict[type[ast.AST], str] = {
    ast.With: "has a with statement",
    ast.Match: "has a match statement",
    ast.Import: "imports a module",
    ast.ImportFrom: "imports a module",
    ast.AsyncFunctionDef: "defines a coroutine",
    ast.ClassDef: "defines a class",
}


@dataclass(frozen=True)
class Scope:
    """What the names in the statements stand for."""

    # The variables of the function that holds the statements.
    local: set[str]
    # The global names that an import binds.
    imports: Container[str]
    # Told of each use of a global or dotted name, with its line. Gives the action's function that it means, or else
    # the name's full spelling, such as `builtins.len`.
    callee: Callable[[list[str], int], syntax.Function | str]


def find(statements: list[ast.stmt], scope: Scope) -> Iterator[tuple[str, int]]:
    """Each obstacle, with its line."""
    nodes = [node for statement in statements for node in syntax.executed(statement)]
    local = scope.local.union(*map(_bound_inside, nodes))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    classes = {part for node in nodes for named in _classes_checked(node) for part in ast.walk(named)}
    for node in nodes:
        reason = None if node in classes else _obstacle(scope, node, parents.get(node), local)
        if reason:
            yield reason, getattr(node, "lineno", statements[0].lineno)


def _bound_inside(node: ast.AST) -> set[str]:
    """The names that a comprehension or a nested function binds."""
    if isinstance(node, ast.comprehension):
        return syntax.stored(node.target)
    if isinstance(node, ast.FunctionDef):
        return {node.name, *syntax.local_names(node)}
    return {node.arg} if isinstance(node, ast.arg) else set()


def _classes_checked(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(ast.Name("isinstance"), [_, named]):
            return [named]
        case ast.Compare(ast.Call(ast.Name("type")), _, named):
            return named
    return []


def _obstacle(scope: Scope, node: ast.AST, parent: ast.AST | None, local: set[str]) -> str | None:
    is_called = isinstance(parent, ast.Call) and parent.func is node
    match node:
        case ast.Global(names) if written := scope.local.intersection(names):
            return f"assigns to the global {min(written)}"
        case ast.Call():
            return _call(scope, node, parent, local)
        case ast.Attribute() if not is_called:
            return _attribute(scope, node, parent, local)
        case ast.Name(name, ast.Del()):
            return "deletes a variable"
        case ast.Name(name, ast.Load()) if (
            name not in local and not is_called and not isinstance(parent, ast.Attribute)
        ):
            found = scope.callee([name], node.lineno)
            return None if isinstance(found, str) or not found.decorator_list else f"uses {name}, which is decorated"
        case ast.Constant(complex()):
            return "uses a complex number"
        case ast.Constant(int(number)) if number >= 2**63:
            return "uses an integer beyond 64 bits"
        case ast.Try() if node.finalbody:
            return "has a finally clause"
        case ast.Try() if any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node)):
            return "yields inside a try statement"
        case ast.Yield() | ast.YieldFrom() if not isinstance(parent, ast.Expr):
            return "uses the result of a yield"
        case ast.FunctionDef() | ast.Lambda() if node.args.vararg or node.args.kwarg:
            return "defines a function that takes *args or **kwargs"
        case ast.FunctionDef() if node.decorator_list:
            return "defines a function that is decorated"
        case ast.GeneratorExp() if _is_kept(parent):
            return "keeps a generator for later"
    return _CONSTRUCTS.get(type(node))


def _is_kept(parent: ast.AST | None) -> bool:
    if isinstance(parent, ast.Assign) and len(parent.targets) == 1:
        return isinstance(parent.targets[0], ast.Name)
    return isinstance(parent, ast.Return | ast.AnnAssign)


def _call(scope: Scope, call: ast.Call, parent: ast.AST | None, local: set[str]) -> str | None:
    names = syntax.dotted(call.func)
    if any(keyword.arg is None for keyword in call.keywords):
        return "unpacks with **"
    if isinstance(call.func, ast.Attribute) and (not names or names[0] in local or names[0] not in scope.imports):
        target = call.func.attr
        if target not in vocabulary.METHODS and names not in (["dict", "fromkeys"], ["chain", "from_iterable"]):
            return f"calls the method {target}, which is not compiled"
    elif not names or names[0] in local:
        return None
    else:
        found = scope.callee(names, call.lineno)
        if not isinstance(found, str):
            return f"calls {found.name}, which is decorated" if found.decorator_list else None
        # The module `string` holds strings, whose methods are compiled.
        target, is_method = found, found.startswith("string.") and names[-1] in vocabulary.TEXT_METHODS
        if target not in vocabulary.FUNCTIONS and not is_method:
            return f"calls {'.'.join(names)}, which is not compiled"
        if target in vocabulary.ITERATORS and _is_kept(parent):
            return f"keeps the result of {names[-1]} for later"
        if target == "builtins.type" and not isinstance(parent, ast.Compare):
            return "calls type other than to compare the result"
    for keyword in call.keywords:
        if keyword.arg not in vocabulary.KEYWORDS.get(target, ()):
            return f"passes {keyword.arg} to {target.removeprefix('builtins.')}"
    return None


def _attribute(scope: Scope, node: ast.Attribute, parent: ast.AST | None, local: set[str]) -> str | None:
    if not isinstance(node.ctx, ast.Load):
        return f"assigns to the attribute {node.attr}"
    names = syntax.dotted(node)
    if node.attr in vocabulary.ATTRIBUTES or (names and names[0] not in local and names[0] in scope.imports):
        return None
    # A method may be saved, or passed to a function.
    if node.attr in vocabulary.METHODS and isinstance(parent, ast.Assign | ast.Tuple | ast.Call | ast.keyword):
        return None
    return f"reads the attribute {node.attr}"
