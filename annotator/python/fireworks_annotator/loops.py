"""Outlines a loop: makes a function of it, from the variables that it needs to those that it assigns.

A simple statement with a comprehension in it counts as a loop too.
"""

import ast
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any

from . import places, syntax, variables, vocabulary
from .compiler import BROKE, FINISHED, RETURNED, Outcome, imported_name
from .places import Place
from .variables import Variables

_SIMPLE = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.Return
# What these do to the function's variables, or to its frame, cannot be handed back as values.
_UNMOVABLE: dict[type[ast.AST], str] = {
    **dict.fromkeys((ast.Import, ast.ImportFrom), "imports a module"),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), "defines a function"),
    **dict.fromkeys((ast.Global, ast.Nonlocal), "declares a variable"),
    **dict.fromkeys((ast.Await, ast.AsyncFor, ast.AsyncWith), "awaits"),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "yields"),
    ast.ClassDef: "defines a class",
}


@dataclass(eq=False)
class Loop:
    statement: ast.stmt
    # Its parameters are `variables`, then `heads`, then `places`. It returns an Outcome with `outputs`.
    function: ast.FunctionDef
    variables: list[str]
    # The parts of a `for` loop's iterable that the interpreter evaluates, once, before either runs the loop.
    heads: list[ast.expr]
    places: list[Place]
    outputs: list[str]
    # The origins of the modules and functions that it takes from an import inside the function.
    imports: dict[str, str]
    assigned_globals: set[str]
    # Whether it reads, or assigns, a variable or place that another thread could assign.
    reads_shared: bool
    writes_shared: bool

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys(place.root for place in self.places))


def nested(parent: ast.AST) -> Iterator[ast.stmt]:
    """The outermost loops inside a function or statement."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.For | ast.While):
            yield node
        elif isinstance(node, _SIMPLE):
            if any(isinstance(part, ast.comprehension) for part in variables.own_nodes(node)):
                yield node
        elif not isinstance(node, ast.expr | syntax.Function | ast.ClassDef):
            yield from nested(node)


def unmovable(statement: ast.stmt) -> Iterator[tuple[str, int]]:
    """What keeps a loop from being outlined, with its line."""
    for node in ast.walk(_without_else(statement)):
        reason = _UNMOVABLE.get(type(node))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
            reason = "deletes a variable"
        elif isinstance(node, ast.comprehension) and node.is_async:
            reason = "awaits"
        if reason:
            yield reason, getattr(node, "lineno", statement.lineno)


def head_choices(statement: ast.stmt) -> list[list[ast.expr]]:
    """The parts of the iterable that could be left to the interpreter, the best choice first."""
    if not isinstance(statement, ast.For):
        return [[]]
    match statement.iter:
        case ast.Call(ast.Name(name), arguments, []) if name == "range" or f"builtins.{name}" in vocabulary.ITERATORS:
            if not any(isinstance(argument, ast.Starred) for argument in arguments):
                heads = [argument for argument in arguments if not _is_literal(argument)]
                nodes = (node for head in heads for node in ast.walk(head))
                # A bound is one number, whatever it takes to find it.
                if name == "range" and any(
                    isinstance(node, ast.Attribute | ast.Subscript | ast.Call) for node in nodes
                ):
                    return [heads, []]
                return [[], heads]
    return [[], [statement.iter]]


def _is_literal(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def rebuilt(node: Any, change: Callable[[ast.AST, Any], ast.AST]) -> Any:
    """A copy of a tree. `change` is given each node and its copy, parts first, and says what to use for it."""
    if isinstance(node, list):
        return [rebuilt(item, change) for item in node]
    if not isinstance(node, ast.AST):
        return node
    twin = type(node)(**{name: rebuilt(value, change) for name, value in ast.iter_fields(node)})
    return ast.copy_location(change(node, ast.copy_location(twin, node)), node)


def _without_else(statement: ast.stmt) -> ast.stmt:
    """The interpreter runs a loop's `else`, which may print, or leave a loop further out."""
    if not isinstance(statement, ast.For | ast.While):
        return statement
    fields: dict[str, Any] = {**dict(ast.iter_fields(statement)), "orelse": []}
    return ast.copy_location(type(statement)(**fields), statement)


def outline(statement: ast.stmt, heads: list[ast.expr], seen: Variables, class_name: str, data: Container[str]) -> Loop:
    """`data` has the globals that may hold places."""
    head_names = {head: f"<head {number}>" for number, head in enumerate(heads)}

    def spell(node: ast.AST, twin: Any) -> ast.AST:
        for field in {ast.Name: ["id"], ast.Attribute: ["attr"], ast.arg: ["arg"]}.get(type(node), []):
            setattr(twin, field, variables.mangled(getattr(twin, field), class_name))
        return ast.Name(head_names[node], ast.Load()) if node in head_names else twin

    body = rebuilt(_without_else(statement), spell)
    assigned = {name for name, _ in variables.bindings([body])}
    rebound = {node.id for node in ast.walk(body) if isinstance(node, ast.Name) and places.is_assigned(node)}
    rebound |= {node.arg for node in ast.walk(body) if isinstance(node, ast.arg)}
    steady = variables.reads(body) - rebound - assigned
    imports = {name: seen.imports[name] for name in sorted(steady) if name in seen.imports}
    found = places.find(body, {name for name in steady - imports.keys() if name in seen.since or name in data})
    stored = {str(place) for node, place in found.items() if places.is_assigned(node)}
    outputs = sorted(assigned | stored)

    def leave(ending: int, value: ast.expr | None = None) -> ast.Return:
        outcome = Outcome([ast.Constant(ending), value or ast.Constant(None)], ast.Load())
        outcome.outputs = outputs
        return ast.Return(outcome)

    def substitute(node: ast.AST, twin: ast.AST) -> ast.AST:
        if node in found:
            return ast.Name(str(found[node]), ast.Store() if places.is_assigned(node) else ast.Load())
        if isinstance(node, ast.Name) and node.id in imports:
            return ast.Name(imported_name(node.id), ast.Load())
        return leave(RETURNED, twin.value) if isinstance(twin, ast.Return) else twin

    body = rebuilt(body, substitute)
    needed = variables.read_first([body], set()) & seen.since.keys()
    # One that only this loop and later code assign has no value yet, at least the first time.
    given = sorted(name for name in needed if name not in assigned or seen.since[name] < statement.lineno)
    used = sorted(set(found.values()), key=str)
    if breaks := any(isinstance(node, ast.Break) for node in ast.walk(body)):
        body.orelse = [leave(FINISHED)]
    # The function's other variables are declared, so that none of them can be taken for a global.
    others = [ast.Name(name, ast.Store()) for name in seen.since]
    declarations = [ast.AnnAssign(name, ast.Constant(None), None, 1) for name in others]
    function: Any = ast.parse("def loop(): pass").body[0]
    function.args.args = [ast.arg(name) for name in (*given, *head_names.values(), *map(str, used))]
    function.body = [body, leave(BROKE if breaks else FINISHED), *declarations]
    ast.fix_missing_locations(ast.copy_location(function, statement))
    return Loop(
        statement,
        function,
        given,
        heads,
        used,
        outputs,
        imports,
        assigned & seen.declared_global,
        reads_shared=bool(used or seen.shared.intersection(given)),
        writes_shared=bool(stored or seen.shared & assigned),
    )
