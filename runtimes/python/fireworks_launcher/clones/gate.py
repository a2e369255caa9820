"""Keeps the action's threads and signal handlers from running between the hypercall and the end of reseeding.

Each other thread gets a trace function that blocks, so it stops before its next bytecode, whenever it wakes. Holding
the GIL instead does not work: a thread that is already waiting for it has armed its request under the old switch
interval, and once the interval is long, a busy thread never gives the GIL back.
"""

import _thread
import ctypes
import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import chain, repeat, starmap, takewhile
from pathlib import Path
from types import FrameType
from typing import Any

from .preload import other_threads
from .signals import HeldSignals

_POLL_SECONDS = 0.01
_POLLS = 300
_PATIENCE_SECONDS = 1

_Pointer = ctypes.c_void_p
_Tracer = ctypes.PYFUNCTYPE(ctypes.c_int, _Pointer, _Pointer, ctypes.c_int, _Pointer)
# A thread may still be on its way out of one long after its gate has opened.
_tracers: list[object] = []


def _api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_this_interpreter = _api("PyInterpreterState_Get", _Pointer)
_this_thread = _api("PyThreadState_Get", _Pointer)
_first_thread = _api("PyInterpreterState_ThreadHead", _Pointer, _Pointer)
_next_thread = _api("PyThreadState_Next", _Pointer, _Pointer)


class Gate:
    def __init__(self) -> None:
        """Close the gate."""
        self.unsafe: list[str] = []
        self._signals = HeldSignals()
        self._lock = threading.Lock()
        self._lock.acquire()
        self._releasing = threading.Lock()
        self._frames: list[FrameType] | None = None
        if other_threads():
            _tracers.append(tracer := _Tracer(self._wait))
            self._frames = _start_tracing(tracer)
            if not _settle():
                self.unsafe.append("a thread is in the middle of a long native call")

    def open_soon(self) -> None:
        """Let the threads go after a while even without `open`, for code that may be waiting for one of them."""
        if self._frames is not None:
            _thread.start_new_thread(self._open_late, ())

    def _open_late(self) -> None:
        if self._lock.acquire(timeout=_PATIENCE_SECONDS):
            self._lock.release()
        self._release()

    def _release(self) -> None:
        if self._releasing.acquire(blocking=False):
            self._lock.release()

    def open(self) -> None:
        if self._frames is not None:
            for frame in self._frames:
                frame.f_trace_opcodes, frame.f_trace = False, None
            self._frames = None
            _atomically(_set_tracers(None))
        self._release()
        self._signals.release()

    def _wait(self, *_: object) -> int:
        with self._lock:
            return 0


def _ignore(*_: object) -> None:
    pass


def _start_tracing(tracer: object) -> list[FrameType]:
    """Trace the other threads, and return the frames that now report each opcode, not just each line."""
    # Python 3.12 has no opcode events until some frame has asked for them.
    sys._getframe().f_trace_opcodes = True
    sys._getframe().f_trace_opcodes = False
    # It also crashes on a frame that asks for them on a thread with no tracer, so both are set in one go.
    frames: dict[int, FrameType] = {}
    _atomically(
        _set_tracers(tracer),
        map(frames.update, starmap(sys._current_frames, [()])),
        map(frames.pop, [threading.get_ident()]),
        # Python 3.13 sends them only for a frame that has a trace function of its own, which our tracer never calls.
        map(setattr, chain.from_iterable([frames.values()]), repeat("f_trace"), repeat(_ignore)),
        map(setattr, chain.from_iterable([frames.values()]), repeat("f_trace_opcodes"), repeat(True)),
    )
    return list(frames.values())


def _set_tracers(tracer: object) -> Iterator[object]:
    """Work for `_atomically`: a thread that ends frees its state, so none may run while the list is in use."""
    if sys.version_info >= (3, 13):
        # It can no longer set a single other thread's, so this thread gets its own back afterwards.
        set_all = _api("PyEval_SetTraceAllThreads", None, _Pointer, _Pointer)
        return chain(map(set_all, [tracer], [None]), map(sys.settrace, [sys.gettrace()]))
    set_trace = _api("_PyEval_SetTrace", ctypes.c_int, _Pointer, _Pointer, _Pointer)
    threads: list[int] = []
    return chain(
        map(threads.append, map(_first_thread, [_this_interpreter()])),
        map(threads.append, takewhile(bool, map(_next_thread, threads))),
        map(set_trace, filter(_this_thread().__ne__, threads), repeat(tracer), repeat(None)),
    )


def _atomically(*work: Iterator[object]) -> None:
    """Drain iterators that are written in C. That runs no bytecode, so the GIL never passes to another thread."""
    collecting = gc.isenabled()
    # A finaliser would be bytecode.
    gc.disable()
    deque(chain(*work), maxlen=0)
    if collecting:
        gc.enable()


def _settle() -> bool:
    """Wait until every other thread sleeps, at the gate or in the kernel."""
    for _ in range(_POLLS):
        time.sleep(_POLL_SECONDS)
        if not any(map(_is_running, other_threads())):
            return True
    return False


def _is_running(task: str) -> bool:
    try:
        return Path(f"/proc/self/task/{task}/stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    except OSError:
        # It has just ended.
        return False
