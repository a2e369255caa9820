"""Questions about syntax trees that both the analysis and the compiler ask."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

Function = ast.FunctionDef | ast.AsyncFunctionDef

# The library functions that can stop an iterator early, or wait in an endless one.
_STOPPERS = frozenset(
    {"all", "any", "next", "takewhile", "dropwhile", "filter", "filterfalse", "count", "cycle", "repeat"}
)


@contextmanager
def quietly() -> Iterator[None]:
    """For a second parse or compile of the user's code, whose warnings the first one shows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def parameters(function: Function) -> list[str]:
    arguments = function.args
    return [argument.arg for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]


def stored(node: ast.AST) -> set[str]:
    """The names that `node` binds in its own scope. A comprehension's targets are in another."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Load) else {node.id}
    children = [node.iter, *node.ifs] if isinstance(node, ast.comprehension) else ast.iter_child_nodes(node)
    return {name for child in children for name in stored(child)}


def local_names(function: Function) -> set[str]:
    return set(parameters(function)).union(*map(stored, function.body))


def dotted(node: ast.expr) -> list[str]:
    """`a.b.c` as its three names, or nothing for any other expression."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return [*owner, node.attr]
    return []


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and the parts of it that compiled code runs, in source order. Raising is left to the interpreter."""
    yield node
    children: list[ast.AST]
    if isinstance(node, ast.Raise):
        children = []
    elif isinstance(node, ast.Assert):
        children = [node.test]
    elif isinstance(node, ast.AnnAssign):
        children = [node.target, *([node.value] if node.value else [])]
    elif isinstance(node, ast.Try):
        children = [*node.body, *node.orelse, *node.finalbody]
    elif isinstance(node, ast.FunctionDef):
        children = [*node.args.defaults, *filter(None, node.args.kw_defaults), *node.body]
    else:
        children = list(ast.iter_child_nodes(node))
    for child in children:
        yield from executed(child)


def body_nodes(function: Function) -> Iterator[ast.AST]:
    for statement in function.body:
        yield from executed(statement)


def may_wait(function: Function) -> bool:
    """Whether a value could decide when one of its loops ends, as a flag that says to stop does."""
    return any(
        isinstance(node, ast.While | ast.Break | ast.Raise | ast.Assert)
        or (isinstance(node, ast.For) and any(isinstance(inner, ast.Return) for inner in ast.walk(node)))
        or (isinstance(node, ast.Call) and not _STOPPERS.isdisjoint(dotted(node.func)[-1:]))
        for node in body_nodes(function)
    )


def first_line(function: Function) -> int:
    """The line that Python records in the function's code object."""
    return min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])
