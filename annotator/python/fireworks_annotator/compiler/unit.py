"""One compilation: the functions that it reaches, their types so far, and what it assumes about the world outside."""

import ast
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FunctionType

from .. import syntax
from . import signatures
from .ir import Module
from .kinds import NEVER, Endless, Record, Seq, Type, Unsupported
from .names import COUNTER_PINS, MISSING, Binding, Pin, Source, library_object

_MAX_INSTANCES = 1500


@dataclass(frozen=True, eq=False)
class Closure:
    """A nested function. As a value it is a record of the cells that it shares, and then its defaults."""

    node: syntax.Function
    source: Source
    shared: dict[str, Seq]


@dataclass(eq=False)
class Instance:
    """A function as called from one place, so that each caller gets code for its own types."""

    name: str
    node: syntax.Function
    # None for a function of the prelude.
    source: Source | None
    closure: Closure | None = None
    variables: dict[Hashable, Type] = field(default_factory=dict)
    # The variables that may be read before they are assigned.
    unsure: set[Hashable] = field(default_factory=set)
    result: Type = NEVER
    allocates: bool = False

    @property
    def parameters(self) -> list[str]:
        """A nested function is also passed itself."""
        return [*syntax.parameters(self.node), *["<closure>"] * bool(self.closure)]


@dataclass(frozen=True)
class Input:
    """Data other than an argument that is copied in at each call."""

    cell: str
    type: Type
    # Where to look it up, or else the object itself.
    lookup: Pin | None
    value: object


@cache
def prelude() -> dict[str, ast.FunctionDef]:
    trees = [ast.parse(path.read_bytes()) for path in Path(__file__).parents[1].glob("prelude/[a-z]*.py")]
    return {node.name: node for tree in trees for node in tree.body if isinstance(node, ast.FunctionDef)}


class Unit(Module):
    def __init__(self, sources: dict[FunctionType, Source], global_types: dict[str, Type]) -> None:
        self.sources = sources
        self.inputs: dict[Hashable, Input] = {}
        # The families that each loop changes, as of the pass before. None if a call hides some.
        self.loop_writes: dict[Hashable, set[str] | None] = {}
        self._global_types = global_types
        self._instances: dict[Hashable, Instance] = {}
        self._closures: dict[Hashable, Record] = {}
        super().__init__()

    def start_pass(self) -> None:
        super().start_pass()
        self.pins: dict[tuple[int, str], Pin] = {}
        self.called: dict[Source, None] = {}
        self.stack: list[Instance] = []
        self.hidden_calls = 0
        self.uses_random = False
        self.recurses = False
        # The user's line that is being compiled.
        self.line = 0

    def instance(
        self, key: Hashable, node: syntax.Function, source: Source | None, closure: Closure | None = None
    ) -> Instance:
        if key not in self._instances:
            if len(self._instances) >= _MAX_INSTANCES:
                raise Endless("makes too many calls to compile")
            self._instances[key] = Instance(f"f{len(self._instances)}", node, source, closure)
        return self._instances[key]

    def closure(self, key: Hashable, closure: Closure) -> Record:
        """The record for the nested function that is defined at one place."""
        label = f"the function {closure.node.name} ({len(self._closures)})"
        return self._closures.setdefault(key, Record(label, (), closure))

    def function(self, target: Hashable) -> object:
        if isinstance(target, signatures.Own):
            named = [function for function in self.sources if signatures.own_name(function) == target.name]
            if not named:
                raise Unsupported(f"is given the function {target.name}, which is not a candidate")
            return named[-1]
        if isinstance(target, str):
            return library_object(target)
        return target if isinstance(target, FunctionType) else super().function(target)

    def address(self, target: object) -> str:
        if target is Counter:
            self.pin(COUNTER_PINS)
        return super().address(target)

    def note_loop(self, key: Hashable, writes: set[str] | None) -> None:
        self.changed |= self.loop_writes.get(key) != writes
        self.loop_writes[key] = writes

    def pin(self, pins: list[Pin]) -> None:
        self.pins.update({(id(pin.owner), pin.key): pin for pin in pins})

    def global_input(self, binding: Binding) -> Input:
        *path, last = binding.steps
        self.pin(path)
        key = id(last.owner), last.key
        if key not in self.inputs:
            kind = self._global_types.get(binding.name) or _type_of(binding.value, f"the global {last.key}")
            self.inputs[key] = Input(f"input.{len(self.inputs)}", kind, last, None)
        return self.inputs[key]

    def constant_input(self, value: object) -> Input:
        if id(value) not in self.inputs:
            self.inputs[id(value)] = Input(f"input.{len(self.inputs)}", _type_of(value, "a constant"), None, value)
        return self.inputs[id(value)]


def _type_of(value: object, what: str) -> Type:
    if value is MISSING:
        raise Unsupported(f"reads {what}, which is not defined")
    try:
        return signatures.parse_type(signatures.describe(value, thorough=True))
    except Unsupported as refusal:
        raise Unsupported(f"reads {what}, where {refusal}") from None
