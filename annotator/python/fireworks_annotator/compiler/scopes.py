"""Which function each name belongs to, where functions are nested."""

import ast
from collections.abc import Iterator
from functools import cache

from .. import syntax

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Nested = syntax.Function | ast.Lambda


@cache
def as_definition(node: Nested) -> syntax.Function:
    """A lambda as the `def` that means the same."""
    if not isinstance(node, ast.Lambda):
        return node
    made = ast.parse("def f(): pass").body[0]
    assert isinstance(made, ast.FunctionDef)
    made.name, made.args, made.body = "<lambda>", node.args, [ast.copy_location(ast.Return(node.body), node)]
    return ast.copy_location(made, node)


def defaults(node: Nested) -> dict[str, ast.expr]:
    """The default of each parameter that has one, in the order of evaluation."""
    declared = node.args
    positional = [*declared.posonlyargs, *declared.args]
    pairs = zip(
        [*positional[len(positional) - len(declared.defaults) :], *declared.kwonlyargs],
        [*declared.defaults, *declared.kw_defaults],
        strict=True,
    )
    return {parameter.arg: default for parameter, default in pairs if default}


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and its parts, without the bodies of nested functions and the targets of comprehensions."""
    yield node
    children: list[ast.AST]
    if isinstance(node, Nested):
        children = [*defaults(node).values()]
    elif isinstance(node, ast.comprehension):
        children = [node.iter, *node.ifs]
    else:
        children = list(ast.iter_child_nodes(node))
    for child in children:
        yield from _walk(child)


@cache
def _own_nodes(function: syntax.Function) -> list[ast.AST]:
    return [node for statement in function.body for node in _walk(statement)]


def _declared(function: syntax.Function, kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in _own_nodes(function) if isinstance(node, kind) for name in node.names}


def _binds(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return name
        case ast.alias(name, renamed):
            return renamed or name.partition(".")[0]
        case ast.MatchMapping():
            return node.rest
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
    return None


@cache
def local_names(function: syntax.Function) -> frozenset[str]:
    bound = {*syntax.parameters(function), *filter(None, map(_binds, _own_nodes(function)))}
    return frozenset(bound - _declared(function, ast.Global) - _declared(function, ast.Nonlocal))


def targets(node: Comprehension) -> set[str]:
    return {name for clause in node.generators for name in syntax.stored(clause.target)}


def _mentioned(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, Nested):
        return set(free_names(as_definition(node))).union(*map(_mentioned, defaults(node).values()))
    found = set[str]().union(*map(_mentioned, ast.iter_child_nodes(node)))
    return found - targets(node) | _mentioned(node.generators[0].iter) if isinstance(node, Comprehension) else found


@cache
def free_names(function: syntax.Function) -> frozenset[str]:
    """The names that mean a variable of an enclosing function, if that has one."""
    found = set[str]().union(*map(_mentioned, function.body))
    return frozenset(found - local_names(function) - _declared(function, ast.Global))


@cache
def shared_names(function: syntax.Function) -> frozenset[str]:
    """Its variables that the functions inside it use."""
    inner = [free_names(as_definition(node)) for node in _own_nodes(function) if isinstance(node, Nested)]
    return local_names(function) & frozenset[str]().union(*inner)


@cache
def is_generator(function: syntax.Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(function))


def stack_cost(node: ast.AST) -> int:
    """No less than the recursion depth that CPython adds for the comprehensions in `node`."""
    own = 4 if isinstance(node, ast.GeneratorExp) else int(isinstance(node, Comprehension))
    return own + max(map(stack_cost, ast.iter_child_nodes(node)), default=0)
