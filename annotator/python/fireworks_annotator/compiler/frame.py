"""What the code for one piece of syntax may use of the function around it: its variables and its globals."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .. import syntax, vocabulary
from . import scopes, sequences
from .ir import Builder, Value
from .kinds import CELL, NEVER, Seq, Type, Unsupported
from .names import MISSING, Binding, Source, library_name, resolve
from .runtime import LENGTH
from .unit import Closure, Input, Instance, Unit, prelude


class Given(ast.expr):
    """Stands in the syntax for a value that has been worked out already."""

    def __init__(self, value: Value) -> None:
        self.value = value


@dataclass(frozen=True)
class Cursor:
    """An iterator. `advance` writes code, and is used once."""

    # Gives the next item, or leaves for the label.
    advance: Callable[[str], Value]
    # About how many items there are. Only to be asked as soon as the cursor is opened.
    size: Callable[[], str] = lambda: "4"
    # The start and stop of a range that counts up by one.
    span: tuple[str, str] | None = None


@dataclass(frozen=True)
class Shared:
    """A variable that nested functions use. It is on the heap, in the cell that the variable `holder` points to."""

    holder: Hashable
    family: Seq


@dataclass(frozen=True)
class Hidden:
    """A comprehension's variable."""

    place: Hashable
    name: str


@dataclass(frozen=True)
class Scope:
    """The names that are in force. A generator's body is compiled into its consumer, with a scope of its own."""

    # None in the prelude.
    source: Source | None
    # The key of each variable.
    names: dict[str, Hashable]
    # How much recursion depth CPython would use here, counted from the call of the function that is being built.
    depth: int
    # The rest is for generators: those that enclose this place, the parameters that are iterators, what `yield` does
    # and where `return` goes.
    generators: tuple[syntax.Function, ...] = ()
    cursors: dict[str, Cursor] = field(default_factory=dict)
    give: Callable[[Value], None] | None = None
    finish: str = ""


class Frame(Builder, ABC):
    """Syntax nests, so the modules that compile a piece of it come back through the abstract methods for its parts."""

    def __init__(self, unit: Unit, instance: Instance) -> None:
        super().__init__(unit, instance.name)
        self.unit = unit
        self.instance = instance
        self.scope = Scope(instance.source, {}, 0)
        # The variables that are certainly assigned here.
        self.bound: set[Hashable] = set()
        # How often the generator whose body is being written has yielded so far. None outside one.
        self.yields: int | None = None
        self._cells: dict[Hashable, str] = {}
        self._kept: list[tuple[Type, str]] = []

    @property
    def source(self) -> Source | None:
        return self.scope.source

    @abstractmethod
    def expression(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def block(self, statements: list[ast.stmt]) -> None: ...

    @abstractmethod
    def run(self, instance: Instance, arguments: list[Value]) -> Value:
        """Call a function, with a value for each of its parameters."""

    @abstractmethod
    def apply(self, function: Value, *arguments: Value) -> Value:
        """Call a function that is given as a value."""

    @abstractmethod
    def each(
        self, node: ast.expr, visit: Callable[[Value], object], begin: Callable[[str | None], None] | None = None
    ) -> None:
        """Run `visit` on each item of an iterable.

        `begin` runs once the iterable has been evaluated, and is told how many items to expect if that is known.
        """

    @abstractmethod
    def consume(self, cursor: Cursor, visit: Callable[[Value], object]) -> None:
        """Run `visit` on each item that is left."""

    @abstractmethod
    def comprehend(self, node: scopes.Comprehension, first: Cursor, visit: Callable[[Value], object]) -> None:
        """Run `visit` on each item that a comprehension describes. `first` is over its outermost iterable."""

    def collect(self, node: ast.expr, *, before: Callable[[], object] | None = None, kind: str = "list") -> Value:
        """A new sequence of the items of an iterable. `before` runs once the iterable has been evaluated."""
        family, made = sequences.new_family(self, kind), []

        def begin(size: str | None) -> None:
            if before:
                before()
            made.append(sequences.allocate(self, family, size or "4", full=False))

        self.each(node, lambda item: sequences.push(self, made[0], item), begin)
        return made[0]

    @contextmanager
    def placed(self, scope: Scope, context: tuple[Hashable, ...], node: ast.AST | None) -> Iterator[None]:
        before = self.scope, self.context, self.node
        self.scope, self.context, self.node = scope, context, node
        try:
            yield
        finally:
            self.scope, self.context, self.node = before

    def room(self, more: int = 0) -> str:
        """How much deeper calls may nest."""
        return self.op(f"sub nsw i64 %room, {self.scope.depth + more}")

    # Variables

    def enter(self, node: syntax.Function, arguments: dict[str, Value], closure: Value | None) -> dict[str, Hashable]:
        """Make the variables for a run of `node`, and return their keys."""

        def key(name: str) -> Hashable:
            return (self.context, name) if self.context else name

        names = {name: key(name) for name in sorted(scopes.local_names(node))}
        for local in names.values():
            if local in self.instance.unsure:
                self.do(f"store i1 false, ptr {self._cell(local)}.set")
        cells = {}
        for name in sorted(scopes.shared_names(node)):
            family = self.module.family((self.name, key(name)), "cell", NEVER)
            cells[name] = family, Value(CELL, sequences.allocate(self, family, "1", full=False).ll)
        if closure and isinstance(target := getattr(closure.type, "target", None), Closure):
            for (name, family), cell in zip(target.shared.items(), self.unpack(closure), strict=False):
                cells[name] = family, cell
        for name, (family, cell) in cells.items():
            names[name] = Shared(key(f"<cell {name}>"), family)
            self.write(key(f"<cell {name}>"), cell)
        for name, argument in arguments.items():
            self.write(names[name], argument)
        return names

    def _cell(self, key: Hashable) -> str:
        return self._cells.setdefault(key, f"%local{len(self._cells)}")

    def _heap_cell(self, key: Shared) -> Value:
        return Value(key.family, self.read(key.holder).ll)

    def type_of(self, key: Hashable) -> Type:
        return key.family.item if isinstance(key, Shared) else self.instance.variables.get(key, NEVER)

    def read(self, key: Hashable) -> Value:
        if isinstance(key, Shared):
            return sequences.load(self, self._heap_cell(key), "0")
        kind = self.type_of(key)
        return Value(kind, self.op(f"load {kind.ll}, ptr {self._cell(key)}"))

    def write(self, key: Hashable, value: Value) -> None:
        if isinstance(key, Shared):
            cell = self._heap_cell(key)
            sequences.touch(self, cell)
            sequences.store(self, cell, "0", value)
            sequences.write(self, cell, LENGTH, "1")
        else:
            kind = self.instance.variables[key] = self.unit.widen(self.instance.variables.get(key, NEVER), value.type)
            self.do(f"store {self.coerce(value, kind)}, ptr {self._cell(key)}")
            if key in self.instance.unsure:
                self.do(f"store i1 true, ptr {self._cell(key)}.set")
        self.bound.add(key)

    def variable(self, name: str) -> Hashable | None:
        """The key of the local that `name` means here."""
        return self.scope.names.get(name)

    def is_assigned(self, key: Hashable) -> str:
        if key in self.bound:
            return "true"
        if isinstance(key, Hidden):
            raise Unsupported("reads a comprehension's variable before its loop")
        if isinstance(key, Shared):
            return self.op(f"icmp ne i64 {sequences.length(self, self._heap_cell(key))}, 0")
        self.unit.changed |= key not in self.instance.unsure
        self.instance.unsure.add(key)
        return self.op(f"load i1, ptr {self._cell(key)}.set")

    def load(self, key: Hashable) -> Value:
        if (assigned := self.is_assigned(key)) != "true":
            self.guard(self.op(f"xor i1 {assigned}, true"), "unbound")
        return self.read(key)

    def keep(self, value: Value) -> Callable[[], Value]:
        """A way to use `value` later on. After a `yield`, a generator can only find it in memory."""
        if self.yields is None or not value.ll.startswith("%"):
            return lambda: value
        cell = self.alloca(value.type.ll, value.ll)
        self.prologue.append(f"store {value.type.ll} zeroinitializer, ptr {cell}")
        self._kept.append((value.type, cell))
        return lambda: Value(value.type, self.op(f"load {value.type.ll}, ptr {cell}"))

    def roots(self) -> list[tuple[Type, str]]:
        """Each place where the function holds a value, with its type."""
        return [*((self.type_of(key), cell) for key, cell in self._cells.items()), *self._kept]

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
        if not self.source:
            is_built_in = isinstance(node, ast.Name) and node.id not in prelude() and not self.variable(node.id)
            return f"builtins.{ast.unparse(node)}" if is_built_in else None
        binding = self.binding(node)
        owner = binding and library_name(binding.value)
        if not binding or not owner or (name := ".".join([owner, *binding.rest])) not in vocabulary.FUNCTIONS:
            return None
        self.unit.pin(binding.steps)
        return name

    def input(self, given: Input) -> Value:
        return Value(given.type, self.op(f"load {given.type.ll}, ptr @{given.cell}, {self.module.region('inputs')}"))
