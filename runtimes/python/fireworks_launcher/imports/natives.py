"""Lets a native module that was loaded ahead, and then turned down, be loaded once more."""

import _imp
import ctypes
import sys
from collections.abc import Callable
from copy import copy
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..clones import preload
from ..clones.origins import is_standard

_create = _imp.create_dynamic
# The other standard modules can be loaded twice, and a copy of `_datetime` would crash Python 3.13.
_KEEP_OBJECTS = (
    "_asyncio _decimal _elementtree _pickle _sqlite3 _zoneinfo".split() if sys.version_info < (3, 13) else []
)
_SELF_CONTAINED = """
    _asyncio _blake2 _bz2 _contextvars _datetime _decimal _heapq _lzma _md5 _pickle _queue _sha1 _sha2 _sha256 _sha3
    _socket _statistics _zoneinfo array binascii cmath unicodedata zlib
""".split()
# The files that have been loaded ahead.
used: set[str] = set()


def may_read_variables(file: str) -> bool:
    return not (is_standard(file) and Path(file).name.partition(".")[0] in _SELF_CONTAINED)


def load_copies() -> None:
    """A library keeps its static data, and with it the objects of its first loading. A copy of its file has its own."""

    def create(spec: ModuleSpec) -> ModuleType:
        if not spec.origin or spec.origin not in used or is_standard(spec.origin) and spec.name not in _KEEP_OBJECTS:
            return _create(spec)
        # It stays open, since the loader tells libraries apart by their paths.
        fd = preload.memory_file()
        twin = copy(spec)
        twin.origin = f"/proc/self/fd/{fd}"
        with open(fd, "wb", closefd=False) as file:
            file.write(Path(spec.origin).read_bytes())
        module = _create(twin)
        module.__file__ = spec.origin
        return module

    vars(_imp)["create_dynamic"] = create


def crash_on_getenv() -> None:
    """For a trial. The libraries that a wheel brings get no copy, so they must not read variables as they load."""
    environ = ctypes.c_void_p.in_dll(preload.library, "environ")
    real = environ.value

    def run(step: Callable[[Any], object], file: str, subject: object) -> object:
        before = environ.value
        environ.value = real if is_standard(file) else 1
        try:
            return step(subject)
        finally:
            environ.value = before

    execute = _imp.exec_dynamic
    vars(_imp)["create_dynamic"] = lambda spec: run(_create, spec.origin, spec)
    vars(_imp)["exec_dynamic"] = lambda module: run(execute, module.__file__, module)
