"""Whether the files that a module's loading used are as they were."""

import os
import select
import sys
from operator import attrgetter
from os import listdir, stat
from pathlib import Path

from ..clones import preload
from .refusal import Refusal

# The image's folders. Python does not check its bytecode there against the sources, and pip shows in `site-packages`.
_IMAGE = (
    *(folder + os.sep for prefix in (sys.prefix, sys.base_prefix) for folder in (prefix, os.path.realpath(prefix))),
    *("/usr/", "/lib/", "/lib64/", "/etc/ld.so.cache/", "/sys/devices/system/cpu/", f"{Path(__file__).parents[1]}/"),
)
# The events of inotify: every change to a file or to a folder's entries, and its own move or removal.
_CHANGED, _GONE, _ADD = 0xFCE, 0xC00, 0x20000000
_signature = attrgetter("st_ino", "st_ctime_ns", "st_size")


class Alarm:
    """Tells with one system call that none of many files has changed."""

    def __init__(self) -> None:
        self._fd = preload.library.inotify_init1(os.O_CLOEXEC)
        events = select.poll()
        if self._fd >= 0:
            events.register(self._fd, select.POLLIN)
        self.events = events.poll

    def watch(self, path: str) -> bool:
        nearest, *above = (one for one in (Path(path).absolute(), *Path(path).absolute().parents) if one.exists())
        wanted = [(nearest, _CHANGED), *((folder, _GONE) for folder in above)]
        # A watch follows a link, so only the link's folder shows that it has been replaced.
        wanted += [(one.parent, _CHANGED) for one in (nearest, *above) if one.is_symlink()]
        return all(preload.library.inotify_add_watch(self._fd, bytes(one), mask | _ADD) >= 0 for one, mask in wanted)


class Files:
    def __init__(self, paths: dict[str, bool]) -> None:
        """`paths` says of each whether it was opened."""
        own = tuple(os.path.abspath(folder) + os.sep for folder in sys.path if isinstance(folder, str))
        self._signatures: dict[str, object] = {}
        self._listings: dict[str, set[str]] = {}
        self._alarm: Alarm | None = None
        for given, opened in paths.items():
            path = os.path.abspath(given) + os.sep
            # Other bytecode is only used if it fits its source.
            if "/__pycache__/" in path or path == os.sep or path.startswith(_IMAGE) and not _may_change(path, opened):
                continue
            if (
                opened
                and os.path.exists(given)
                and not path.startswith((*own, *_IMAGE))
                or path.startswith(("/proc/", "/dev/"))
            ):
                raise Refusal(f"it reads {given}")
            self._signatures[given] = _look(given)
            if os.path.isdir(given):
                self._listings[given] = _listing(given)

    def rely_on(self, alarm: Alarm) -> None:
        if all(map(alarm.watch, self._signatures)) and self.hold():
            self._alarm = alarm

    def hold(self) -> bool:
        if self._alarm and not self._alarm.events(0):
            return True
        return all(_look(path) == was or self._lists_the_same(path) for path, was in self._signatures.items())

    def _lists_the_same(self, path: str) -> bool:
        try:
            return path in self._listings and _listing(path) == self._listings[path]
        except OSError:
            return False


def _may_change(path: str, opened: bool) -> bool:
    is_data = opened and not {".py", ".so", ".cache", ".cnf"}.intersection(Path(path).suffixes) and Path(path).is_file()
    return path.endswith("/site-packages/") or is_data and not path.startswith("/sys/")


def _look(path: str) -> object:
    try:
        return _signature(stat(path))
    except OSError:
        return None


def _listing(folder: str) -> set[str]:
    return set(listdir(folder)) - {"__pycache__"}
