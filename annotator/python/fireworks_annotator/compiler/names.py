"""What a function's global names stand for now, and what must still hold when its compiled code is entered."""

import ast
import builtins
import collections
import math
import random
import sys
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .. import syntax, vocabulary
from . import classes, scopes
from .kinds import Unsupported

MISSING: Any = object()

# Taken before any user code runs, so that a patched function is never mistaken for the real one.
_LIBRARY = {
    id(function := getattr(module, name)): (f"{module.__name__}.{name}", function)
    for module, names in (
        (builtins, vocabulary.BUILTINS),
        (math, vocabulary.MATH),
        (random, vocabulary.RANDOM),
        (collections, {"Counter"}),
    )
    for name in names
}
GENERATOR: random.Random = vars(random)["_inst"]


@dataclass(frozen=True, eq=False)
class Pin:
    """Compiled code is valid while `owner`, a dict or a class, gives `value` for `key`."""

    owner: dict[str, Any] | type
    key: str
    value: object


# The methods through which the functions of `random` reach the generator.
RANDOM_PINS = [
    pin
    for name in ("random", "getrandbits", "randrange", "_randbelow")
    for pin in (Pin(vars(GENERATOR), name, MISSING), Pin(random.Random, name, getattr(random.Random, name)))
]


# Counter is written in Python, so its methods can be replaced.
COUNTER_PINS = [
    Pin(Counter, name, next((vars(owner)[name] for owner in Counter.__mro__ if name in vars(owner)), MISSING))
    for name in (
        *(f"__{name}__" for name in "init new missing getitem setitem delitem contains iter len bool eq".split()),
        *"update most_common get keys values items pop popitem setdefault clear".split(),
    )
]


@dataclass(eq=False)
class Source:
    """A function that can be compiled."""

    name: str
    function: FunctionType
    node: syntax.Function
    # The code objects that mean what `node` says: the plain one, then the hooked one.
    codes: list[CodeType] = field(default_factory=list)

    @cached_property
    def locals(self) -> set[str]:
        return set(scopes.local_names(self.node))

    @cached_property
    def references(self) -> list[list[str]]:
        """The dotted global names that it mentions."""
        nodes = list(syntax.body_nodes(self.node))
        inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
        nested = [scopes.as_definition(node) for node in nodes if isinstance(node, scopes.Nested)]
        hidden = self.locals.union(
            *(scopes.targets(node) for node in nodes if isinstance(node, scopes.Comprehension)),
            *map(scopes.local_names, nested),
        )
        found = (syntax.dotted(node) for node in nodes if isinstance(node, ast.expr) and node not in inner)
        return [list(names) for names in dict.fromkeys(map(tuple, found)) if names and names[0] not in hidden]


@dataclass(frozen=True)
class Binding:
    # The lookups that lead to the value. The last one finds it.
    steps: list[Pin]
    # The attributes that are left, because the value is not a module.
    rest: list[str]

    @property
    def value(self) -> Any:
        return self.steps[-1].value

    @property
    def name(self) -> str:
        last = self.steps[-1]
        module = last.owner.get("__name__") if isinstance(last.owner, dict) else None
        return last.key if module == "main__" else f"{module}.{last.key}"


def resolve(function: FunctionType, names: list[str]) -> Binding:
    head, *rest = names
    steps = [Pin(function.__globals__, head, function.__globals__.get(head, MISSING))]
    built_in: dict[str, Any] = function.__builtins__
    if steps[0].value is MISSING and head in built_in:
        steps.append(Pin(built_in, head, built_in[head]))
    while rest and type(module := steps[-1].value) is ModuleType:
        name = rest.pop(0)
        steps.append(Pin(vars(module), name, vars(module).get(name, MISSING)))
    return Binding(steps, rest)


def library_name(value: object) -> str | None:
    if id(value) in _LIBRARY:
        return _LIBRARY[id(value)][0]
    # Other modules are not imported for this, as that would hide an action's own modules of the same names.
    if (name := (classes.native_name(value) or "").lstrip("_")) in vocabulary.OTHERS:
        return name
    # Patching `numpy.zeros` leaves this module's own reference as it was.
    numeric = sys.modules.get("numpy._core.numeric")
    return next((f"numpy.{name}" for name in vocabulary.NUMPY if numeric and vars(numeric)[name] is value), None)


def library_object(name: str) -> object:
    module, _, short = name.partition(".")
    found = getattr(sys.modules.get(module), short, None)
    if library_name(found) != name:
        raise Unsupported(f"passes {name} in or out")
    return found


def data_globals(source: Source, sources: dict[FunctionType, Source]) -> dict[str, object]:
    """The global data that a function and its helpers read, by the names that signatures use."""
    found: dict[str, object] = {}
    reached = [source]
    for current in reached:
        for names in current.references:
            binding = resolve(current.function, names)
            if type(binding.value) is FunctionType and binding.value in sources:
                if sources[binding.value] not in reached:
                    reached.append(sources[binding.value])
            elif binding.value is not MISSING and not callable(binding.value):
                found[binding.name] = binding.value
    return found
