"""What a module's loading read outside Python's objects: variables, files and settings of the process."""

import _locale
import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import filterfalse, takewhile
from operator import attrgetter, methodcaller
from os import getcwd, listdir, stat
from pathlib import Path
from time import gmtime, localtime

from ..clones import preload
from .refusal import Refusal

# For each native function that reads or changes a setting, what tells that setting.
PROBES: dict[str, Callable[[], object]] = {
    "year": lambda: (localtime().tm_year, gmtime().tm_year),
    "posix.getcwd": getcwd,
    "sys.getrecursionlimit": sys.getrecursionlimit,
    "sys.gettrace": sys.gettrace,
    "_decimal.getcontext": lambda: repr(sys.modules["_decimal"].getcontext()) if "_decimal" in sys.modules else "",
    **dict.fromkeys(
        ("_locale.setlocale", "_locale.getencoding", "_locale.nl_langinfo", "_locale._get_locale_encoding"),
        partial(_locale.setlocale, _locale.LC_ALL),
    ),
}
# The image's folders. Python does not check its bytecode there against the sources, and pip shows in `site-packages`.
_IMAGE = (
    *(folder + os.sep for prefix in (sys.prefix, sys.base_prefix) for folder in (prefix, os.path.realpath(prefix))),
    *("/usr/", "/lib/", "/lib64/", "/etc/ld.so.cache/", "/sys/devices/system/cpu/", f"{Path(__file__).parents[3]}/"),
)
# `sysconfig` looks up the home folder.
_ACCOUNTS = ("/etc/passwd/", "/etc/nsswitch.conf/")
_PLATFORMS = b"__OW_"
_is_ours = methodcaller("startswith", (_PLATFORMS, b"HOSTNAME="))
_signature = attrgetter("st_ino", "st_ctime_ns", "st_size")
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
        own = tuple(os.path.abspath(folder) + os.sep for folder in sys.path if isinstance(folder, str))
        self._files: dict[str, object] = {}
        self._listings: dict[str, set[str]] = {}
        for given, opened in paths.items():
            path = os.path.abspath(given) + os.sep
            # Other bytecode is only used if it fits its source.
            if "/__pycache__/" in path or path == os.sep or path.startswith(_IMAGE) and not _may_change(path, opened):
                continue
            if opened and not path.startswith((*own, *_IMAGE, *_ACCOUNTS)):
                raise Refusal(f"it reads {given}")
            self._files[given] = _look(given)
            if os.path.isdir(given):
                # What has only been looked at on the way to a file matters only by being there.
                self._listings[given] = _listing(given) if opened or path in own else set()

    def holds(self) -> bool:
        if self._names and list(map(_variables.get, self._names)) != self._values:
            return False
        if self._all is not None and _native_variables() != self._all:
            return False
        for probe, value in self._settings:
            if probe() != value:
                return False
        for path, signature in self._files.items():
            if _look(path) != signature and not self._lists_the_same(path):
                return False
        return True

    def _lists_the_same(self, path: str) -> bool:
        listing = self._listings.get(path)
        return listing is not None and os.path.isdir(path) and _listing(path) == listing


def _may_change(path: str, opened: bool) -> bool:
    is_data = opened and not {".py", ".so", ".cache"}.intersection(Path(path).suffixes) and Path(path).is_file()
    return path.endswith("/site-packages/") or is_data and not path.startswith("/sys/")


def _look(path: str) -> object:
    try:
        return _signature(stat(path))
    except OSError:
        return None


def _listing(folder: str) -> set[str]:
    return set(listdir(folder)) - {"__pycache__"}


def _native_variables() -> list[bytes]:
    """The C library's variables, which `os.putenv` can set behind `os.environ`, without those that we set."""
    return list(filterfalse(_is_ours, takewhile(bool, _environ))) if _environ else []  # type: ignore[arg-type]
