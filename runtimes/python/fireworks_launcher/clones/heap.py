"""Finds live objects by their class, measures them, and changes classes that refuse it."""

import ctypes
import gc
from pathlib import Path
from typing import Any

from ..interpreter import PYPY


def instances(*classes: type) -> list[Any]:
    # Not `isinstance`, which reads `__class__` and so wakes the action's lazy proxies.
    return [found for found in gc.get_objects() if issubclass(type(found), classes)]


def anonymous_bytes() -> int:
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024


def set_on_extension_type(kind: type, name: str, value: object) -> None:
    """Such a type refuses `setattr`."""
    if PYPY:
        raise TypeError(f"PyPy cannot watch the native class {kind.__module__}.{kind.__name__}")
    gc.get_referents(vars(kind))[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
