"""What a module's loading read outside Python's objects: variables, files and settings of the process."""

import _locale
import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import filterfalse, takewhile
from operator import methodcaller
from os import getcwd
from time import gmtime, localtime

from ..clones import preload
from .files import Files
from .refusal import Refusal

# For each native function that reads or changes a setting, what tells that setting.
PROBES: dict[str, Callable[[], object]] = {
    "local year": lambda: localtime()[0],
    "UTC year": lambda: gmtime()[0],
    "posix.getcwd": getcwd,
    "sys.getrecursionlimit": sys.getrecursionlimit,
    "sys.gettrace": sys.gettrace,
    "_decimal.getcontext": lambda: repr(sys.modules["_decimal"].getcontext()) if "_decimal" in sys.modules else "",
    **dict.fromkeys(
        ("_locale.setlocale", "_locale.getencoding", "_locale.nl_langinfo", "_locale._get_locale_encoding"),
        partial(_locale.setlocale, _locale.LC_ALL),
    ),
}
_PLATFORMS = b"__OW_"
_is_ours = methodcaller("startswith", (_PLATFORMS, b"HOSTNAME="))
_environ = ctypes.POINTER(ctypes.c_char_p).in_dll(preload.library, "environ")
_variables: dict[bytes, bytes] = vars(os.environ)["_data"]


class Outside:
    def __init__(self, variables: list[str], probes: list[str], paths: dict[str, bool], native: bool) -> None:
        """With `native`, code has run that may have read any variable unseen."""
        if any(name.startswith(_PLATFORMS.decode()) and name not in os.environ for name in variables):
            raise Refusal("it reads a variable of one activation")
        self._names = list(map(os.fsencode, variables))
        self._values = list(map(_variables.get, self._names))
        self._all = _native_variables() if native else None
        if not all(map(os.path.isabs, paths)):
            probes = [*probes, "posix.getcwd"]
        self._settings = [(PROBES[name], PROBES[name]()) for name in set(probes)]
        self.files = Files(paths)

    def holds(self) -> bool:
        if self._names and list(map(_variables.get, self._names)) != self._values:
            return False
        if self._all is not None and _native_variables() != self._all:
            return False
        for probe, value in self._settings:
            if probe() != value:
                return False
        return self.files.hold()


def _native_variables() -> list[bytes]:
    """The C library's variables, which `os.putenv` can set behind `os.environ`, without those that we set."""
    return list(filterfalse(_is_ours, takewhile(bool, _environ))) if _environ else []  # type: ignore[arg-type]
