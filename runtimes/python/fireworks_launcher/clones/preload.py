"""The library that the agent preloads into the launcher (runtimes/clones)."""

import ctypes
import os
import sys
import threading
from itertools import count, takewhile

from ..interpreter import PYPY

# Its fork handlers are called with the GIL held, as they are by `os.fork`. PyPy has no such choice.
library = (ctypes.CDLL if PYPY else ctypes.PyDLL)(None)
_alias = ctypes.c_int.in_dll(library, "fireworks_alias")
_CLOSE_ON_EXEC = 1


def watch() -> None:
    library.fireworks_watch(os.fsencode(os.path.realpath(sys.base_prefix) + os.sep))


def address_of(name: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(library, name))


def slot(name: str) -> ctypes.c_void_p:
    """A variable of the library's that holds a pointer."""
    return ctypes.c_void_p.in_dll(library, name)


def memory_file() -> int:
    """The descriptor of a new file with no name. A guest's Python is built without `os.memfd_create`."""
    fd: int = library.memfd_create(b"fireworks", _CLOSE_ON_EXEC)
    if fd < 0:
        raise OSError("no file could be made in memory")
    return fd


def drawers() -> list[str]:
    """The native libraries, other than the interpreter's, that have drawn entropy."""
    names = ctypes.cast(address_of("fireworks_drawers"), ctypes.POINTER(ctypes.c_char_p))
    return [os.path.abspath(os.fsdecode(name)) for name in takewhile(bool, (names[at] for at in count()))]


def other_threads() -> list[str]:
    """Their IDs, without the idle thread that lends loading a process ID."""
    ours = (threading.get_native_id(), _alias.value)
    return [task for task in os.listdir("/proc/self/task") if int(task) not in ours]
