"""Signatures: the types of a call's arguments and of the globals that it reads, as text that holds no value.

    int,list[float|int];LIMIT=int

They leave the VM and come back as untrusted text, so they are parsed by the small grammar here.
"""

import re
import sys
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from . import kinds
from .kinds import Unsupported

MAX_BYTES = 400
_SAMPLE = 16
_PLAIN = {int: "int", float: "float", bool: "bool", type(None): "None", str: "str", bytes: "bytes"}
_SCALARS = {scalar.name: scalar for scalar in kinds.SCALARS if scalar is not kinds.CHAR}
_ARRAY = re.compile(r"(float64|int64)_([12])d")


def describe(value: object, *, thorough: bool = False) -> str:
    """The type of `value`. Unless `thorough`, a long list is judged by a sample."""
    return _describe([value], thorough, 0)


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
        if kind is list:
            items = list(islice(chain.from_iterable(alike if thorough else map(_sample, alike)), 1 << 22))
            names.add(f"list[{_describe(items, thorough, depth + 1)}]")
        elif kind is tuple:
            for length in set(map(len, alike)):
                if length > kinds.MAX_TUPLE:
                    raise Unsupported("a tuple is too long")
                columns = zip(*(value for value in alike if len(value) == length), strict=True)
                names.add(f"tuple[{','.join(_describe(column, thorough, depth + 1) for column in columns)}]")
        else:
            names.update(map(_numpy, alike))
    return "|".join(sorted(names))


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
    if kind is str or kind is bytes:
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
    if text in _SCALARS:
        return _SCALARS[text]
    if text in ("str", "bytes"):
        return kinds.Seq(text, kinds.CHAR if text == "str" else kinds.INT)
    if array := _ARRAY.fullmatch(text):
        return kinds.Seq("array", _SCALARS[array[1]], int(array[2]))
    if text.startswith("list[") and text.endswith("]"):
        return kinds.Seq("list", parse_type(text[5:-1], depth + 1))
    if text.startswith("tuple[") and text.endswith("]"):
        return kinds.Tuple(tuple(parse_type(part, depth + 1) for part in _split(text[6:-1], ",")))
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
