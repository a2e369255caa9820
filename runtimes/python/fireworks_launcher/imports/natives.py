"""Lets a native module that was loaded ahead, and then turned down, be loaded once more."""

import _imp
import ctypes
import os
from copy import copy
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from ..clones import preload
from ..clones.origins import is_standard

_create, _execute = _imp.create_dynamic, _imp.exec_dynamic
# The files that have been loaded ahead.
used: set[str] = set()


def load_copies() -> None:
    """A library keeps its static data, and with it the objects of its first loading. A copy of its file has its own."""

    def create(spec: ModuleSpec) -> ModuleType:
        if spec.origin not in used:
            return _create(spec)
        # It stays open, since the loader tells libraries apart by their paths.
        fd = preload.memory_file()
        twin = copy(spec)
        twin.origin = f"/proc/self/fd/{fd}"
        Path(twin.origin).write_bytes(Path(spec.origin).read_bytes())
        module = _create(twin)
        module.__file__ = spec.origin
        if spec.name in ("_ssl", "_hashlib") and "OPENSSL_CONF" in os.environ:
            # OpenSSL itself is no copy, and has already looked for its configuration.
            ctypes.CDLL(twin.origin).CONF_modules_load_file(None, None, 0)
        return module

    vars(_imp)["create_dynamic"] = create


def crash_on_getenv() -> None:
    """For a trial. The libraries that a wheel brings along get no copy, so they must not read variables as they load."""
    environ = ctypes.c_void_p.in_dll(preload.library, "environ")
    real = environ.value

    def without_variables(step: object, file: str | None, subject: object) -> object:
        before = environ.value
        environ.value = real if is_standard(file or "") else 1
        try:
            return step(subject)  # type: ignore[operator]
        finally:
            environ.value = before

    vars(_imp)["create_dynamic"] = lambda spec: without_variables(_create, spec.origin, spec)
    vars(_imp)["exec_dynamic"] = lambda module: without_variables(_execute, module.__file__, module)
