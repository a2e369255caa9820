"""Places: attributes and named entries, such as `self.n` or `params["n"]`, that a compiled loop treats as variables.

That is only right where reading and assigning them runs none of the action's code, so each entry to the loop checks.
"""

import ast
import sys
from collections import Counter, namedtuple
from collections.abc import Container
from dataclasses import dataclass
from types import GetSetDescriptorType, MemberDescriptorType, SimpleNamespace
from typing import Any

from . import syntax

_ABSENT: Any = object()
_FIELD = type(vars(namedtuple("Pair", "first"))["first"])
_PLAIN_READS = tuple(vars(kind).get("__getattribute__") for kind in (object, tuple, SimpleNamespace))
_PLAIN_WRITES = tuple(vars(kind).get("__setattr__") for kind in (object, SimpleNamespace))
# Asking a class for these by name could run its metaclass's code.
_ancestors, _namespace = (vars(type)[name].__get__ for name in ("__mro__", "__dict__"))


class Unreachable(Exception):
    """A place is missing, or is not plain data."""


@dataclass(frozen=True)
class Place:
    root: str
    # Each is whether it is an attribute, and its name or key.
    steps: tuple[tuple[bool, str], ...]

    def __str__(self) -> str:
        return self.root + "".join(f".{name}" if is_attribute else f"[{name!r}]" for is_attribute, name in self.steps)

    def read(self, value: object, owners: list[object], *, assigned: bool) -> object:
        """Follow the steps from the root's value, and add what they go through to `owners`."""
        for number, (is_attribute, name) in enumerate(self.steps, 1):
            owners.append(value)
            is_last = number == len(self.steps)
            value = _attribute(value, name, assigned and is_last) if is_attribute else _entry(value, name)
            if value is _ABSENT:
                raise Unreachable
        return value


def _inherited(kind: type, name: str) -> Any:
    for ancestor in _ancestors(kind):
        if name in (names := _namespace(ancestor)):
            return names[name]
    return _ABSENT


def _is_plain(found: object) -> bool:
    return found is _ABSENT or _inherited(type(found), "__get__") is _inherited(type(found), "__set__") is _ABSENT


def _attribute(owner: Any, name: str, assigned: bool) -> object:
    kind = type(owner)
    if kind is type and not assigned and _inherited(type, name) is _ABSENT:
        return found if _is_plain(found := _inherited(owner, name)) else _ABSENT
    if _inherited(kind, "__getattribute__") not in _PLAIN_READS:
        return _ABSENT
    if assigned and _inherited(kind, "__setattr__") not in _PLAIN_WRITES:
        return _ABSENT
    found = _inherited(kind, name)
    if type(found) is MemberDescriptorType:
        # Only a member that `__slots__` made is sure to take any value.
        fits = found.__name__ == name and (not assigned or "__slots__" in _namespace(found.__objclass__))
    elif type(found) is _FIELD or (name in ("shape", "size") and _is_array(kind)):
        fits = not assigned
    else:
        # Assigning must not add an attribute, since the order in which they are added shows.
        fits = _is_plain(found) and (found is _ABSENT or not assigned or name in own_attributes(owner))
    try:
        return object.__getattribute__(owner, name) if fits else _ABSENT
    except AttributeError:
        return _ABSENT


def own_attributes(owner: object) -> dict[str, Any]:
    is_real = type(_inherited(type(owner), "__dict__")) in (GetSetDescriptorType, MemberDescriptorType)
    return object.__getattribute__(owner, "__dict__") if is_real and type(owner) is not type else {}


def _is_array(kind: type) -> bool:
    return kind is getattr(sys.modules.get("numpy"), "ndarray", None)


def _entry(owner: Any, key: str) -> object:
    # The entries of a module's globals are also reached by their names.
    return owner.get(key, _ABSENT) if type(owner) is dict and "__name__" not in owner else _ABSENT


def _place(node: ast.AST) -> Place | None:
    match node:
        case ast.Name():
            return Place(node.id, ())
        case ast.Attribute(owner, name) | ast.Subscript(owner, ast.Constant(str() as name)) if outer := _place(owner):
            return Place(outer.root, (*outer.steps, (isinstance(node, ast.Attribute), name)))
    return None


def find(statement: ast.stmt, roots: Container[str]) -> dict[ast.AST, Place]:
    """The expressions in `statement` that are places under one of `roots`, which it must not assign."""
    nodes = list(syntax.executed(statement))
    methods = {node.func for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)}
    spelled = {
        node: place
        for node in nodes
        if (place := _place(node)) and place.root in roots and node not in methods
        if not isinstance(getattr(node, "ctx", None), ast.Del)
    }
    inner = {node.value for node in spelled if isinstance(node, ast.Attribute | ast.Subscript)}
    # What is used as a whole is copied as a whole, and has no places in it.
    whole = {place for node, place in spelled.items() if node not in inner}
    found = {
        node: place
        for node, place in spelled.items()
        if place.steps and place in whole
        if not any(Place(place.root, place.steps[:length]) in whole for length in range(len(place.steps)))
    }
    # Two places with one name may be the same, so neither can be a variable if one is assigned.
    uses = Counter(name for place in set(found.values()) for _, name in place.steps)
    clashes = any(uses[place.steps[-1][1]] > 1 for node, place in found.items() if is_assigned(node))
    # As a variable, a comprehension's target would be the comprehension's own.
    targets = (part for node in nodes if isinstance(node, ast.comprehension) for part in ast.walk(node.target))
    return {} if clashes or any(part in found and is_assigned(part) for part in targets) else found


def is_assigned(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)
