"""Signatures: the types of a call's arguments and of the globals that it reads, as text that holds no value.

    int,list[float|int];LIMIT=int

They leave the VM and come back as untrusted text, so they are parsed by the small grammar here.
"""

import re
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from types import BuiltinFunctionType, FunctionType
from typing import Any

from .. import vocabulary
from . import classes, kinds, sequences, tables
from .kinds import Record, Seq, Unsupported
from .names import library_name

MAX_BYTES = 400
_SAMPLE = 16
_PLAIN = {int: "int", float: "float", bool: "bool", type(None): "None", str: "str", bytes: "bytes"}
_PLAIN |= {range: "range", bytearray: "bytearray"}
_COLLECTIONS = (list, deque, set, frozenset)
_MAPPINGS = (dict, Counter, defaultdict)
_SCALARS = {scalar.name: scalar for scalar in kinds.SCALARS if scalar is not kinds.CHAR}
_FIXED: dict[str, kinds.Type] = {**_SCALARS, "str": kinds.STR, "bytes": kinds.BYTES, "range": kinds.RANGE}
_ARRAY = re.compile(r"(float64|int64)_([12])d")


@dataclass(frozen=True)
class Own:
    """One of the action's functions, which a signature can only name."""

    name: str


@dataclass(frozen=True)
class Method:
    """What a bound method calls on the one item of its record."""

    name: str


def own_name(function: FunctionType) -> str:
    return f"{function.__globals__.get('__name__')}.{function.__qualname__}"


def library_record(name: str) -> Record:
    return Record(f"the function {name}", (), name)


def method_record(name: str, owner: kinds.Type) -> Record:
    return Record(f"the method {name} of {kinds.label(owner)}", (owner,), Method(name))


def describe(value: object, *, thorough: bool = False) -> str:
    """The type of `value`. Unless `thorough`, a long list is judged by a sample."""
    try:
        return _describe([value], thorough, 0)
    except RuntimeError:
        raise Unsupported("another thread has changed a value") from None


def _describe(values: Sequence[Any], thorough: bool, depth: int) -> str:
    if depth > kinds.MAX_DEPTH:
        raise Unsupported("a value is nested too deeply")
    if not thorough:
        values = _sample(values)
    # Hashing or comparing a class runs its metaclass's code.
    if any(metaclass is not type for metaclass in set(map(type, map(type, values)))):
        raise Unsupported("a value's class has a metaclass")
    names: set[str] = set()
    for kind in set(map(type, values)):
        if kind in _PLAIN:
            names.add(_PLAIN[kind])
            continue
        alike: list[Any] = [value for value in values if type(value) is kind]
        if kind in _COLLECTIONS:
            names.add(f"{kind.__name__}[{_contents(alike, thorough, depth)}]")
        elif kind in _MAPPINGS:
            for name in set(map(_mapping, alike)):
                views = ([view(value) for value in alike] for view in (dict.keys, dict.values))
                names.add(f"{name}[{','.join(_contents(parts, thorough, depth) for parts in views)}]")
        elif kind is tuple:
            lengths = set(map(len, alike))
            if len(lengths) > 2 or max(lengths) > kinds.MAX_TUPLE:
                names.add(f"tuple[{_contents(alike, thorough, depth)},...]")
                continue
            for length in lengths:
                columns = zip(*(value for value in alike if len(value) == length), strict=True)
                names.add(f"tuple[{','.join(_describe(column, thorough, depth + 1) for column in columns)}]")
        else:
            names.update(_other(value, thorough, depth) for value in alike)
    return "|".join(sorted(names))


def _contents(containers: list[Any], thorough: bool, depth: int) -> str:
    def some(items: Any) -> Iterable[Any]:
        return _sample(items) if type(items) in (list, tuple) else islice(items, _SAMPLE)

    items = list(islice(chain.from_iterable(containers if thorough else map(some, containers)), 1 << 22))
    return _describe(items, thorough, depth + 1)


def _mapping(value: Any) -> str:
    if type(value) is not defaultdict:
        return type(value).__name__
    for variant, factory in classes.FACTORIES.items():
        if value.default_factory is classes.BUILT_IN[factory]:
            return variant
    raise Unsupported("a defaultdict's factory is not a built-in class")


def _other(value: Any, thorough: bool, depth: int) -> str:
    if name := library_name(value):
        return name
    if type(value) is FunctionType and re.fullmatch(r"[\w.]+", own_name(value)):
        return f"def[{own_name(value)}]"
    if type(value) is BuiltinFunctionType and value.__name__ in vocabulary.METHODS:
        if any(type(value.__self__) is kind for kind in (list, deque, set, dict)):
            return f"method[{value.__name__},{_describe([value.__self__], thorough, depth + 1)}]"
    if classes.native_name(type(value)) == "array.array" and f"array('{value.typecode}')" in sequences.PACKINGS:
        return f"array('{value.typecode}')"
    return _numpy(value)


def _sample(values: Sequence[Any]) -> Sequence[Any]:
    return values[:: len(values) // _SAMPLE + 1]


def _numpy(value: Any) -> str:
    numpy = sys.modules.get("numpy")
    if numpy and type(value) in (numpy.float64, numpy.int64):
        return type(value).__name__
    if numpy and type(value) is numpy.ndarray and _ARRAY.fullmatch(name := f"{value.dtype}_{value.ndim}d"):
        return name
    raise Unsupported(f"a value is a {type(value).__name__}")


def weight(value: Any, depth: int = 0) -> float:
    """About how many numbers' worth of copying it takes to hand `value` to compiled code."""
    kind = type(value)
    if kind is list or kind is tuple:
        return 4 + len(value) * weight(value[-1], depth + 1) if value and depth < kinds.MAX_DEPTH else 4
    if any(kind is other for other in (*_COLLECTIONS, *_MAPPINGS)):
        # Making the iterator and taking from it in one call leaves another thread no turn to change the value.
        first = next(chain(dict.items(value) if isinstance(value, dict) else value), None)
        return 4 + 2 * len(value) * weight(first, depth + 1) if depth < kinds.MAX_DEPTH else 4
    if kind is BuiltinFunctionType:
        return weight(value.__self__, depth + 1)
    if kind is str or kind is bytes or kind is bytearray or classes.native_name(kind) == "array.array":
        return 4 + len(value) / 4
    numpy = sys.modules.get("numpy")
    return 4 + value.size / 4 if numpy and kind is numpy.ndarray else 1


def parse(text: str) -> tuple[list[kinds.Type], dict[str, kinds.Type]]:
    """The types of the arguments, and of the globals by name."""
    if len(text) > MAX_BYTES:
        raise Unsupported("the signature is too long")
    arguments, *named = text.split(";")
    pairs = (entry.partition("=") for entry in named)
    return [parse_type(part) for part in _split(arguments, ",")], {name: parse_type(kind) for name, _, kind in pairs}


def parse_type(text: str, depth: int = 0) -> kinds.Type:
    if depth > kinds.MAX_DEPTH:
        raise Unsupported("the signature is nested too deeply")
    inference = kinds.Inference()
    result: kinds.Type = kinds.NEVER
    for part in _split(text, "|"):
        result = inference.join(result, _member(part, depth))
    return result


def _member(text: str, depth: int) -> kinds.Type:
    if text in _FIXED:
        return _FIXED[text]
    if text in sequences.PACKINGS:
        return Seq("packed", sequences.packed_item(text), variant=text)
    if text in vocabulary.FUNCTIONS:
        return library_record(text)
    if array := _ARRAY.fullmatch(text):
        return Seq("array", _SCALARS[array[1]], int(array[2]))
    head, _, rest = text.partition("[")

    def inner(part: str) -> kinds.Type:
        return parse_type(part, depth + 1)

    match head if rest.endswith("]") else "", _split(rest[:-1], ","):
        case "list" | "deque", [] | [_]:
            return Seq(head, inner(rest[:-1]))
        case "set" | "frozenset", [] | [_]:
            return Seq("set", tables.entry(inner(rest[:-1]), kinds.BOOL), variant="" if head == "set" else head)
        case _, [key, value] if head in ("dict", "Counter", *classes.FACTORIES):
            return Seq("dict", tables.entry(inner(key), inner(value)), variant="" if head == "dict" else head)
        case "tuple", [item, "..."]:
            return Seq("tuple", inner(item))
        case "tuple", items:
            return kinds.Tuple(tuple(map(inner, items)))
        case "def", [name]:
            return Record(f"the function named {name}", (), Own(name))
        case "method", [name, owner] if name in vocabulary.METHODS and isinstance(kind := inner(owner), Seq):
            return method_record(name, kind)
    raise Unsupported("the signature names an unknown type")


def _split(text: str, separator: str) -> list[str]:
    """Split at each `separator` that is outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "[") - (character == "]")
        if character == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts if text else []
