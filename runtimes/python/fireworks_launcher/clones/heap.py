"""Finds live objects by their class."""

import gc
from typing import Any


def instances(*classes: type) -> list[Any]:
    # Not `isinstance`, which reads `__class__` and so wakes the action's lazy proxies.
    return [found for found in gc.get_objects() if issubclass(type(found), classes)]
