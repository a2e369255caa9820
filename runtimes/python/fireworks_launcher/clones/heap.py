"""Finds live objects by their class, and changes classes that refuse it."""

import ctypes
import gc
from typing import Any


def instances(*classes: type) -> list[Any]:
    # Not `isinstance`, which reads `__class__` and so wakes the action's lazy proxies.
    return [found for found in gc.get_objects() if issubclass(type(found), classes)]


def set_on_extension_type(kind: type, name: str, value: object) -> None:
    """Such a type refuses `setattr`."""
    gc.get_referents(vars(kind))[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
