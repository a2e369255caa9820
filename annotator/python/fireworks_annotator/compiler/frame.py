"""What the code for one piece of syntax may use of the function around it: its variables and its globals."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import FunctionType

from .. import syntax
from .ir import Builder, Value
from .kinds import NEVER, Unsupported
from .names import MISSING, Binding, library_name, resolve
from .unit import Input, Instance, Unit, prelude


class Frame(Builder, ABC):
    """Syntax nests, so the modules that compile a piece of it come back through the abstract methods for its parts."""

    def __init__(self, unit: Unit, instance: Instance) -> None:
        super().__init__(unit, instance.name)
        self.unit = unit
        self.instance = instance
        self.source = instance.source
        # The variables that are certainly assigned here.
        self.bound: set[Hashable] = set()
        self._locals = syntax.local_names(instance.node)
        self._scopes: list[dict[str, Hashable]] = []
        self._cells: dict[Hashable, str] = {}

    @abstractmethod
    def expression(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def call(self, function: FunctionType, call: ast.Call) -> Value: ...

    @abstractmethod
    def each(
        self, node: ast.expr, visit: Callable[[Value], object], begin: Callable[[str | None], None] | None = None
    ) -> None:
        """Run `visit` on each item of an iterable or a generator expression.

        `begin` runs once the iterable has been evaluated, and is told how many items to expect if that is known.
        """

    @abstractmethod
    def collect(
        self, node: ast.expr, *, comprehension: bool = False, before: Callable[[], None] | None = None
    ) -> Value:
        """A new list of the items of an iterable, or the list that a comprehension describes.

        `before` runs once the iterable has been evaluated.
        """

    # Variables

    def _cell(self, key: Hashable) -> str:
        return self._cells.setdefault(key, f"%local{len(self._cells)}")

    def read(self, key: Hashable) -> Value:
        kind = self.instance.variables.get(key, NEVER)
        return Value(kind, self.op(f"load {kind.ll}, ptr {self._cell(key)}"))

    def write(self, key: Hashable, value: Value) -> None:
        kind = self.instance.variables[key] = self.unit.widen(self.instance.variables.get(key, NEVER), value.type)
        self.do(f"store {self.coerce(value, kind)}, ptr {self._cell(key)}")
        if key in self.instance.unsure:
            self.do(f"store i1 true, ptr {self._cell(key)}.set")
        self.bound.add(key)

    def variable(self, name: str) -> Hashable | None:
        """The key of the local that `name` means here."""
        inner = next((scope[name] for scope in reversed(self._scopes) if name in scope), None)
        return inner or (name if name in self._locals else None)

    def load(self, key: Hashable) -> Value:
        if key not in self.bound:
            if not isinstance(key, str):
                raise Unsupported("reads a comprehension's variable before its loop")
            self.unit.changed |= key not in self.instance.unsure
            self.instance.unsure.add(key)
            self.guard(self.op(f"xor i1 {self.op(f'load i1, ptr {self._cell(key)}.set')}, true"), "unbound")
        return self.read(key)

    @contextmanager
    def maybe(self) -> Iterator[None]:
        """Code that may not run, so that what it assigns is not certain afterwards."""
        before = set(self.bound)
        try:
            yield
        finally:
            self.bound = before

    # Globals

    def binding(self, node: ast.expr) -> Binding | None:
        names = syntax.dotted(node)
        if not self.source or not names or self.variable(names[0]):
            return None
        return resolve(self.source.function, names)

    def pinned(self, node: ast.expr) -> object:
        """The function or class that a global name stands for. The code is only entered while it still does."""
        binding = self.binding(node)
        if binding is None or binding.rest:
            return MISSING
        self.unit.pin(binding.steps)
        return binding.value

    def library_function(self, node: ast.expr) -> str | None:
        if self.source:
            return library_name(self.pinned(node))
        return f"builtins.{node.id}" if isinstance(node, ast.Name) and node.id not in prelude() else None

    def input(self, given: Input) -> Value:
        return Value(given.type, self.op(f"load {given.type.ll}, ptr @{given.cell}, {self.module.region('inputs')}"))
