"""Runs code in a child that can only compute and read files. The kernel stops any other system call before it acts."""

import ctypes
import fcntl
import gc
import marshal
import os
import re
import select
import signal
import struct
from collections.abc import Callable
from contextlib import ExitStack
from mmap import PAGESIZE
from pathlib import Path
from time import monotonic
from typing import Any, NoReturn

from .. import logs
from ..clones import preload
from .refusal import Refusal

# System calls of x86-64.
_FREE = (
    *(3, 5, 9, 10, 11, 12, 25, 28),  # close, fstat and memory
    *(14, 16, 24, 72, 202, 231),  # the signal mask, ioctl, sched_yield, fcntl, futex and exit
    *(39, 63, 79, 97, 99, 102, 104, 107, 108, 186, 204),  # questions about the process and the machine
    *(96, 201, 228, 229, 318),  # clocks and entropy, which are judged by who asks
    319,  # memfd_create
    *(41, 49),  # socket and bind, with which libraries look for IPv6
)
# read, lseek, pread and getdents
_ON_OWN_FILES = (0, 8, 17, 217)
_WRITE, _PRLIMIT, _SECCOMP, _PIDFD_OPEN, _PIDFD_GETFD = 1, 302, 317, 434, 438
# The position of the path, and that of the flags if it opens the file.
_WITH_PATH = {
    2: (0, 1),
    257: (1, 2),
    **dict.fromkeys((4, 6, 21, 89), (0, 0)),
    **dict.fromkeys((262, 267, 269, 332, 439), (1, 0)),
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_AT_FDCWD = 2**32 - 100

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _ASK = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _WITH_LISTENER, _NO_NEW_PRIVILEGES, _CONTINUE = 1, 8, 38, 1
_RECEIVE, _ANSWER = 0xC0502100, 0xC0182101
_REQUEST, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_PATH_MAX = 4096
_RLIMIT_DATA, _MAX_GROWTH_BYTES = 2, 256 << 20
# Between its looks at these two paths, the child's use of files is noted.
_BEGIN, _END = "/fireworks/begin", "/fireworks/end"
_MADVISE, _POPULATE_WRITE, _MAX_PAGES = 28, 23, 1 << 20
# The top byte of a page's entry if it is present, belongs to no file and is mapped only here.
_OWN_PAGES = re.compile(b"\x81+")

_syscall = preload.library["syscall"]
_syscall.argtypes = [ctypes.c_long, *[ctypes.c_void_p] * 3]


class Child:
    """The child's side. It leaves its messages in a file, since it may be killed at any moment."""

    def __init__(self, notes: int) -> None:
        self._notes = notes

    def tell(self, **message: object) -> None:
        os.write(self._notes, marshal.dumps(message))

    def stop_noting_files(self) -> None:
        os.access(_END, os.F_OK)

    def end(self, **message: object) -> NoReturn:
        self.tell(**message)
        os._exit(0)


class Trial:
    def __init__(self, work: Callable[[Child], object], deadline: float) -> None:
        """Raises Refusal unless `work` returns."""
        # The paths that it used, and whether it opened each.
        self.paths: dict[str, bool] = {}
        self._noting = False
        logs.flush(replacements=False)
        preload.library.fflush(None)
        with ExitStack() as cleanup:
            reader, writer = os.pipe()
            notes = cleanup.enter_context(open(preload.memory_file(), "rb"))
            cleanup.callback(os.close, reader)
            # `os.fork` would run the action's fork handlers.
            if not (pid := preload.library.fork()):
                _live(work, notes.fileno(), writer)
            os.close(writer)
            if pid < 0:
                raise OSError("no process could be started")
            try:
                offence = self._supervise(pid, reader, deadline, cleanup)
            finally:
                os.kill(pid, signal.SIGKILL)
                # Unlike `os.waitpid`, this does not mind an action that ignores SIGCHLD.
                preload.library.waitpid(pid, None, 0)
            told: dict[str, Any] = {}
            notes.seek(0)
            while notes.peek(1):
                told |= marshal.load(notes)
        if "result" not in told:
            raise Refusal(offence or told.get("refusal", "its process ended"), told.get("loading"))
        self.result = told["result"]

    def _supervise(self, pid: int, reader: int, deadline: float, cleanup: ExitStack) -> str:
        def own(fd: int) -> int:
            if fd < 0:
                raise OSError("this kernel cannot supervise a process")
            cleanup.callback(os.close, fd)
            return fd

        process = own(_syscall(_PIDFD_OPEN, pid, 0, 0))
        listener = own(_syscall(_PIDFD_GETFD, process, int(os.read(reader, 16) or -1), 0))
        memory = own(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
        events = select.poll()
        events.register(listener, select.POLLIN)
        events.register(process, select.POLLIN)
        while ready := events.poll(max(0, deadline - monotonic()) * 1000):
            if ready != [(listener, select.POLLIN)]:
                return ""
            fcntl.ioctl(listener, _RECEIVE, request := bytearray(_REQUEST.size))
            ticket, _, _, number, _, _, *arguments = _REQUEST.unpack(request)
            if not self._permits(number, arguments, memory):
                return f"it makes system call {number}"
            fcntl.ioctl(listener, _ANSWER, _RESPONSE.pack(ticket, 0, 0, _CONTINUE))
        return "it takes too long"

    def _permits(self, number: int, arguments: list[int], memory: int) -> bool:
        if number not in _WITH_PATH:
            return number == _PRLIMIT and not arguments[2]
        at, flags_at = _WITH_PATH[number]
        path = os.fsdecode(os.pread(memory, _PATH_MAX, arguments[at]).partition(b"\0")[0]) if arguments[at] else ""
        if path in (_BEGIN, _END):
            self._noting = path == _BEGIN
        elif path:
            if flags_at and arguments[flags_at] & _WRITING or at and arguments[0] % 2**32 != _AT_FDCWD:
                return False
            if self._noting:
                self.paths[path] = self.paths.get(path) or bool(flags_at)
        return True


def reclaim_pages() -> None:
    """A fork leaves every page read-only, so that each clone's first write to it would fault once more."""
    with open("/proc/self/pagemap", "rb", buffering=0) as pages:
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(address, 16) // PAGESIZE for address in span.split(b"-"))
            if permissions == b"rw-p" and end - start < _MAX_PAGES:
                flags = os.pread(pages.fileno(), 8 * (end - start), 8 * start)[7::8]
                for run in _OWN_PAGES.finditer(flags):
                    first, count = start + run.start(), len(run[0])
                    _syscall(_MADVISE, first * PAGESIZE, count * PAGESIZE, _POPULATE_WRITE)


def _live(work: Callable[[Child], object], notes: int, writer: int) -> NoReturn:
    child = Child(notes)
    try:
        # A finaliser of the action's garbage is not the module's doing.
        gc.freeze()
        gc.disable()
        _confine(notes, writer)
        result = work(child)
        logs.flush()
        preload.library.fflush(None)
        child.end(result=result)
    except BaseException as error:
        child.end(refusal=logs.describe(error))
    finally:
        os._exit(1)


def _confine(notes: int, writer: int) -> None:
    # A crash is an answer too, and needs no line from the kernel.
    preload.library.signal(signal.SIGSEGV, preload.library._exit)
    # The kernel's end for want of memory would cost the snapshot.
    room = int(Path("/proc/self/statm").read_text().split()[5]) * PAGESIZE + _MAX_GROWTH_BYTES
    preload.library.setrlimit(_RLIMIT_DATA, struct.pack("QQ", room, room))
    # An inherited descriptor shares its position and its peer with the parent's.
    null = os.open(os.devnull, os.O_RDONLY)
    first_own = max(map(int, os.listdir("/proc/self/fd"))) + 1
    for fd in set(range(first_own)) - {notes, writer, null}:
        os.dup2(null, fd)

    def allow_if(test: int, value: int) -> list[tuple[int, int, int, int]]:
        return [(test, 0, 1, value), (_RETURN, 0, 0, _ALLOW)]

    program = [(_LOAD, 0, 0, 0), *(step for number in _FREE for step in allow_if(_IF_EQUAL, number))]
    by_descriptor = {number: allow_if(_IF_AT_LEAST, first_own) for number in _ON_OWN_FILES}
    by_descriptor[_WRITE] = allow_if(_IF_AT_LEAST, first_own) + allow_if(_IF_EQUAL, notes) + allow_if(_IF_EQUAL, writer)
    for number, tests in by_descriptor.items():
        program += [(_IF_EQUAL, 0, len(tests) + 2, number), (_LOAD, 0, 0, 16), *tests, (_RETURN, 0, 0, _ASK)]
    program.append((_RETURN, 0, 0, _ASK))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    preload.library.prctl(_NO_NEW_PRIVILEGES, 1, None, None, None)
    listener = _syscall(_SECCOMP, _SET_FILTER, _WITH_LISTENER, struct.pack("HP", len(program), ctypes.addressof(code)))
    if listener < 0:
        os._exit(1)
    os.write(writer, b"%d" % listener)
    # This waits for the parent, which must find the listener before a short trial has ended.
    os.access(_BEGIN, os.F_OK)
