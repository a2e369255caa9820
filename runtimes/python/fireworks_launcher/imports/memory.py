"""Reaches into CPython's objects without counting a reference, which would make a clone copy each object's page."""

import ctypes
import gc
import struct
from collections.abc import Iterable
from typing import Any

_WORD = 8
# All of the address space, as words.
WORDS = memoryview((ctypes.c_uint64 * (2**47 // _WORD)).from_address(0)).cast("B").cast("Q")
# The fields of a dict and of a type, which lie alike in Python 3.10 to 3.13.
_USED, _VERSION, _KEYS, _VALUES = 2, 3, 4, 5
_SUBCLASSES = 45


def version_at(table: dict[Any, Any]) -> int:
    """Where the number is that changes with each write to a dict."""
    return id(table) // _WORD + _VERSION


def has_version(table: dict[Any, Any]) -> bool:
    """An instance's attributes can be written past its dict."""
    return not WORDS[id(table) // _WORD + _VALUES]


def packed(numbers: Iterable[int]) -> memoryview:
    """As objects, they would lie on as many pages."""
    values = list(numbers)
    return memoryview(struct.pack(f"{len(values)}Q", *values)).cast("Q")


def swap(shared: dict[Any, Any], own: dict[Any, Any]) -> None:
    """Exchange two dicts' contents and versions. Other threads see `shared` change in one step."""
    here, there = id(shared) // _WORD, id(own) // _WORD
    first, second = WORDS[here + _USED : here + _VALUES], WORDS[there + _USED : there + _VALUES]
    _spare[:] = first
    first[:] = second
    second[:] = _spare


_spare = memoryview(bytearray((_VALUES - _USED) * _WORD)).cast("Q")


def dict_behind(view: object) -> Any:
    """The mapping that a `mappingproxy` shows."""
    return gc.get_referents(view)[0]


def hide_subclass(base: type, subclass: type) -> None:
    """Take it out of `base.__subclasses__()`, until its `__bases__` are assigned. `base` must be a heap type."""
    _subclasses_of(base).pop(id(subclass), None)


def list_last(base: type, subclass: type) -> None:
    """Move it to the end of `base.__subclasses__()`."""
    table = _subclasses_of(base)
    if reference := table.pop(id(subclass), None):
        table[id(subclass)] = reference


def _subclasses_of(base: type) -> dict[int, object]:
    address = WORDS[id(base) // _WORD + _SUBCLASSES]
    return ctypes.cast(address, ctypes.py_object).value if address else {}
