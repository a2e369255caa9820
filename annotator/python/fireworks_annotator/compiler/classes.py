"""The Python class of each compiled type, and what `isinstance` and `type` say of it."""

import ast
import builtins
import collections
import sys
from types import BuiltinFunctionType
from typing import Any

from . import kinds
from .kinds import CHAR, NONE, Record, Seq, Tuple, Type, Unsupported

_IMMUTABLE_TYPE = 1 << 8
_CLASSES: dict[str, type] = {
    **{kind.__name__: kind for kind in (int, float, bool, list, tuple, str, bytes, bytearray, range)},
    **{kind.__name__: kind for kind in (dict, set, frozenset)},
    **{kind.__name__: kind for kind in (collections.Counter, collections.defaultdict, collections.deque)},
    **{f"dict_{name}": type(getattr({}, name)()) for name in ("keys", "values", "items")},
}
# Taken before any user code runs.
BUILT_IN: dict[str, Any] = dict(vars(builtins))
# What a defaultdict may call for a missing key.
FACTORIES = {f"defaultdict({name})": name for name in ("int", "float", "bool", "str", "list", "set", "dict")}


def numpy() -> Any:
    if "numpy" not in sys.modules:
        raise Unsupported("is given a NumPy type, but NumPy is not loaded")
    return sys.modules["numpy"]


def native_name(value: Any) -> str | None:
    """The full name of a function or class that is written in C. Nothing that Python code defines has one."""
    if type(value) is type and value.__flags__ & _IMMUTABLE_TYPE:
        return f"{value.__module__}.{value.__name__}"
    if type(value) is BuiltinFunctionType and type(value.__self__) is type(sys):
        return f"{vars(value.__self__).get('__name__')}.{value.__name__}"
    return None


def _packed_array() -> type:
    # Importing it here would hide an action's own module of that name.
    found: type = getattr(sys.modules.get("array"), "array", type)
    if native_name(found) != "array.array":
        raise Unsupported("is given an array.array, but that module is not loaded")
    return found


def of(kind: Type) -> type:
    """The class of a value whose type is no union."""
    if kind is NONE:
        return type(None)
    if kind is CHAR or isinstance(kind, Tuple):
        return str if kind is CHAR else tuple
    name = kinds.label(kind).partition("(")[0]
    if name in _CLASSES:
        return _CLASSES[name]
    if name == "array":
        return _packed_array()
    if isinstance(kind, Record):
        raise Unsupported(f"asks for the class of {kind.label}")
    found: type = getattr(numpy(), "ndarray" if isinstance(kind, Seq) else name)
    return found


def alternatives(node: ast.expr, *, in_union: bool = False) -> list[ast.expr]:
    """The classes that `isinstance` is asked about. `None` stands for its class only beside a `|`."""
    match node:
        case ast.Tuple(elements) if not in_union:
            return [leaf for element in elements for leaf in alternatives(element)]
        case ast.BinOp(left, ast.BitOr(), right) if not all(isinstance(part, ast.Constant) for part in (left, right)):
            return alternatives(left, in_union=True) + alternatives(right, in_union=True)
        case ast.Constant() if node.value is not None or not in_union:
            raise Unsupported("gives isinstance something other than a class")
    return [node]
