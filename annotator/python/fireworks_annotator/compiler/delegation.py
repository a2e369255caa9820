"""Has CPython itself work out a function that is written in C and has no effects."""

import math
import operator
from collections.abc import Callable
from typing import Any

from .. import vocabulary
from . import classes, kinds, layouts, ledger, numbers, objects, signatures
from .ir import Builder, Value
from .kinds import BOOL, BYTES, FLOAT, INT, NONE, TEXTS, Tuple, Type, Union

# Each function with the type of its result, by the name that the prelude would give it.
FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    **{f"math_{name}": (getattr(math, name), "float") for name in vocabulary.DELEGATED_FLOAT},
    **{f"math_{name}": (getattr(math, name), "int") for name in (*vocabulary.DELEGATED_INT, "gcd")},
    **{f"builtins_{name}": (classes.BUILT_IN[name], "str") for name in ("ascii", "format", "hex", "oct", "repr")},
    **{f"str_{name}": (getattr(str, name), result) for name, result in vocabulary.TEXT_METHODS.items()},
    "math_isclose": (math.isclose, "bool"),
    "builtins_int": (int, "int"),
    "builtins_float": (float, "float"),
    "float_is_integer": (float.is_integer, "bool"),
    "bytes_hex": (bytes.hex, "str"),
    "encode": (str.encode, "bytes"),
    "decode": (bytes.decode, "str"),
    "round_int": (round, "int"),
    "round_float": (round, "float"),
    "interpolate": (operator.mod, "str"),
}
_GIVEN_BYTES = ("bytes_hex", "decode", "builtins_int")


def is_plain(kind: Type) -> bool:
    """Whether its object can be made and dropped in the middle of a call, and prints the same whatever the settings."""
    if isinstance(kind, Tuple | Union):
        return all(map(is_plain, kinds.parts(kind)))
    return kind in (INT, FLOAT, BOOL, NONE, *TEXTS)


def delegate(b: Builder, name: str, *arguments: Value) -> Value:
    function, spelled = FUNCTIONS[name]
    others = numbers.NUMBERS if name.startswith("math") else (BYTES,) if name in _GIVEN_BYTES else ()
    if not arguments or not all(is_plain(argument.type) or argument.type in others for argument in arguments):
        raise numbers.refuse(name.partition("_")[2] or name, *arguments)
    if not name.startswith(("math", "round")):
        ledger.charge(b, ledger.DELEGATION)
    result = layouts.call(b, function, [objects.box(b, argument) for argument in arguments])
    with b.when(b.op(f"icmp eq ptr {result}, null")):
        b.do("call void @PyErr_Clear()")
        b.trip("domain")
    b.do(f"call void @hold(ptr {result})")
    if spelled != "list[str]":
        return objects.unbox(b, signatures.parse_type(spelled), result, mismatch="type")
    # The list that CPython made does not last, so nothing that remembers it may be kept.
    passing = b.module.family("delegated", "list", kinds.STR)
    return b.helper("list_copy", objects.unbox(b, passing, result, in_list=True, mismatch="type"))
