"""Compiles a loop that has been made into a function, which hands its variables back along with its result."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import FunctionType

from .. import syntax
from .function import Function
from .ir import Value
from .names import Binding, Source, resolve

# How a loop has ended.
FINISHED, BROKE, RETURNED = range(3)


class Outcome(ast.Tuple):
    """The ending and the value returned, then a tuple for each output: its value, or nothing if not assigned."""

    outputs: list[str]


def imported_name(name: str) -> str:
    """How an outlined loop spells a variable that an import has bound. No global has such a name."""
    return f"<import {name}>"


@dataclass(eq=False)
class LoopSource(Source):
    """`function` is the one around the loop, or around the function that holds it, and gives the globals."""

    # The values of those variables, which the interpreter stores here before each entry.
    imports: dict[str, object] = field(default_factory=dict)
    assigned_globals: set[str] = field(default_factory=set)
    reads_shared: bool = False
    writes_shared: bool = False
    # How many attributes and entries lead to its places.
    place_steps: int = 0
    # Whether its file uses `is` or `id` on what may be a tuple.
    compares_identity: bool = False


class Outlined(Function):
    def expression(self, node: ast.expr) -> Value:
        if not isinstance(node, Outcome):
            return super().expression(node)
        return self.pack([*map(self.expression, node.elts), *map(self._output, node.outputs)])

    def enter(self, node: syntax.Function, arguments: dict[str, Value], closure: Value | None) -> dict[str, Hashable]:
        names = super().enter(node, arguments, closure)
        for name in arguments if node is self.instance.node else ():
            if names[name] in self.instance.unsure:
                # An argument does not count as assigned, so that a variable that no turn assigns keeps its very object.
                self.do(f"store i1 false, ptr {self._cell(names[name])}.set")
        return names

    def _output(self, name: str) -> Value:
        key = self.variable(name) or name
        with self.maybe():
            self.bound.discard(key)
            assigned = self.is_assigned(key)
        return self.choose(assigned, lambda: self.pack([self.read(key)]), lambda: self.pack([]))

    def binding(self, node: ast.expr) -> Binding | None:
        names = syntax.dotted(node)
        if isinstance(self.source, LoopSource) and names and names[0] in self.source.imports:
            return resolve(FunctionType((lambda: None).__code__, self.source.imports), names)
        return super().binding(node)
