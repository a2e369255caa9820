"""Loads the standard modules that most handlers use, and forgets them.

What stays is their native libraries, and their compiled regular expressions. An action still runs each module
itself, so its own files, its patches and its variables count as they do in a new process.
"""

import sys
from importlib import import_module

_USUAL = ("ssl", "hashlib", "hmac", "http.client", "http.cookiejar", "urllib.request", "encodings.idna")


def warm() -> None:
    before = set(sys.modules)
    for name in _USUAL:
        import_module(name)
    for name in sys.modules.keys() - before:
        del sys.modules[name]
        parent, _, child = name.rpartition(".")
        if parent in before:
            delattr(sys.modules[parent], child)
