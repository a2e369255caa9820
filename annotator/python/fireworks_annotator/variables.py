"""Which names in a function are variables, and which of them a piece of it needs from the code before."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from . import syntax

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and its parts, without the bodies of the functions and classes that it defines."""
    yield node
    body = node.body if isinstance(node, _DEFINITIONS) else [node.body] if isinstance(node, ast.Lambda) else []
    for child in ast.iter_child_nodes(node):
        if child not in body and not (isinstance(node, ast.comprehension) and child is node.target):
            yield from own_nodes(child)


def bindings(statements: Iterable[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
    """Each name that the statements bind in their own scope, with the node that does."""
    for statement in statements:
        for node in own_nodes(statement):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                yield node.id, node
            elif isinstance(node, ast.Import | ast.ImportFrom):
                yield from ((name, node) for name, _ in origins(node))
            elif isinstance(node, _DEFINITIONS | ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
                yield node.name, node
            elif isinstance(node, ast.MatchMapping) and node.rest:
                yield node.rest, node


def origins(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, and its dotted origin, with a leading dot for each level of a relative import."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, "." * node.level + (f"{node.module}." if node.module else "") + alias.name
        else:
            package = alias.name.partition(".")[0]
            yield alias.asname or package, alias.name if alias.asname else package


def type_parameters(definition: ast.AST) -> list[str]:
    return [parameter.name for parameter in getattr(definition, "type_params", ())]


def mangled(name: str, class_name: str) -> str:
    """What `name` means inside a class, where Python renames those that are private."""
    owner = class_name.lstrip("_")
    return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name


@dataclass
class Variables:
    """The variables that a function can see: its own, and those of the functions around it."""

    # The first line on which each may be assigned, which is 0 if that may be before the call.
    since: dict[str, int] = field(default_factory=dict)
    # Those that another call, and so another thread, may assign too.
    shared: set[str] = field(default_factory=set)
    # The names in `global` statements. They count as variables where they are assigned.
    declared_global: set[str] = field(default_factory=set)
    # The origins of those that only an import binds.
    imports: dict[str, str] = field(default_factory=dict)

    def inside(self, function: syntax.Function, class_name: str) -> "Variables":
        """The variables of `function`, which is defined where these are seen."""

        def declared(kind: type[ast.Global | ast.Nonlocal], nodes: Iterable[ast.AST]) -> set[str]:
            return {mangled(name, class_name) for node in nodes if isinstance(node, kind) for name in node.names}

        nodes = [node for statement in function.body for node in own_nodes(statement)]
        inner = Variables(declared_global=declared(ast.Global, nodes))
        outer = self.since.keys() - self.declared_global - inner.declared_global
        given = [node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]
        bound: dict[str, list[ast.AST]] = {}
        for name, node in (*((argument.arg, argument) for argument in given), *bindings(function.body)):
            bound.setdefault(mangled(name, class_name), []).append(node)
        foreign = inner.declared_global | declared(ast.Nonlocal, nodes)
        inner.since = dict.fromkeys([*outer, *["__class__"] * bool(class_name)], 0)
        inner.since.update(dict.fromkeys(type_parameters(function), 0))
        inner.imports = {name: origin for name, origin in self.imports.items() if name in outer - bound.keys()}
        for name, (first, *others) in bound.items():
            inner.since[name] = 0 if name in foreign or first in given else getattr(first, "lineno", 0)
            if isinstance(first, ast.Import | ast.ImportFrom) and not others and name not in foreign:
                inner.imports.update((key, origin) for key, origin in origins(first) if key == name)
        inner.shared = foreign | (outer - bound.keys()) | declared(ast.Nonlocal, ast.walk(function))
        return inner


def mentioned(node: ast.AST) -> Iterator[str]:
    return (part.id for part in ast.walk(node) if isinstance(part, ast.Name))


def reads(node: ast.AST) -> set[str]:
    """The names that compiled code may read in `node`, apart from those of its comprehensions and lambdas."""
    found: set[str] = set()
    hidden: set[ast.AST] = set()
    for part in syntax.executed(node):
        if isinstance(part, COMPREHENSIONS | ast.Lambda):
            hidden.update(_own_names(part))
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
            found.add(part.target.id)
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load) and part not in hidden:
            found.add(part.id)
    return found


def _own_names(node: COMPREHENSIONS | ast.Lambda) -> set[ast.AST]:
    if isinstance(node, ast.Lambda):
        own = {part.arg for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg)}
        outside: ast.AST = node.args
    else:
        own = {name for clause in node.generators for name, _ in bindings([clause.target])}
        outside = node.generators[0].iter
    inside = set(ast.walk(node)) - set(ast.walk(outside))
    return {part for part in inside if isinstance(part, ast.Name) and part.id in own}


def read_first(statements: list[ast.stmt], assigned: set[str]) -> set[str]:
    """The names that may be read before they are assigned. `assigned` gains those that are assigned for certain.

    A mistake here costs speed and nothing else: compiled code gives up when it reads a variable that it was not given.
    """
    found: set[str] = set()
    for node in statements:
        if isinstance(node, ast.If):
            found |= reads(node.test) - assigned
            branches = [(block, set(assigned)) for block in (node.body, node.orelse)]
            found = found.union(*(read_first(*branch) for branch in branches))
            jumps = ast.Break | ast.Continue | ast.Return | ast.Raise
            onward = [names for block, names in branches if not (block and isinstance(block[-1], jumps))]
            assigned |= set.intersection(*onward) if onward else set()
        elif isinstance(node, ast.For | ast.While):
            head = [node.iter, node.target] if isinstance(node, ast.For) else [node.test]
            found |= set().union(*map(reads, head)) - assigned
            found |= read_first(node.body, assigned | {name for name, _ in bindings(head)})
            found |= read_first(node.orelse, set(assigned))
        else:
            found |= reads(node) - assigned
            assigned.update(name for name, _ in bindings([node]))
    return found
