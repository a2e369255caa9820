"""Numba's generators. Each thread has its own two, in thread-local memory that only that thread can locate."""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from .plan import Plan, Step, on_purpose

# A thread's first draw asks `os.urandom` for this many bytes.
_STATE_BYTES = 624 * 4
_Seed = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint)
# Compiled code keeps the addresses of these for as long as the process lives.
_callbacks: list[object] = []


class NumbaRandom:
    def __init__(self) -> None:
        self._helpers: Any = None
        self._urandom: Callable[[int], bytes] = os.urandom
        # Whether each state is seeded on purpose, by the ID of its thread and its address.
        self._seeded: dict[tuple[int, int], bool] = {}
        self._threads: set[int] = set()

    def watch(self, helpers: ModuleType) -> None:
        real_seed = _Seed(helpers.c_helpers["rnd_init"])

        def seed(address: int, value: int) -> None:
            real_seed(address, value)
            self._seeded[threading.get_native_id(), address] = on_purpose(value)

        def urandom(size: int, /) -> bytes:
            if size == _STATE_BYTES and (thread := threading.get_native_id()) not in self._threads:
                self._threads.add(thread)
                for address in (helpers.rnd_get_py_state_ptr(), helpers.rnd_get_np_state_ptr()):
                    self._seeded[thread, address] = False
            return self._urandom(size)

        # Numba links compiled code against this table, which it has not read yet.
        _callbacks.append(callback := _Seed(seed))
        helpers.c_helpers["rnd_init"] = ctypes.cast(callback, ctypes.c_void_p).value
        self._helpers, self._urandom, os.urandom = helpers, os.urandom, urandom

    def _live(self) -> list[tuple[int, int]]:
        """The states whose threads, and so whose memory, still exist."""
        return [key for key in list(self._seeded) if os.path.exists(f"/proc/self/task/{key[0]}")]

    def checkpoint(self) -> Step:
        saved = {key: self._helpers.rnd_get_state(key[1]) for key in self._live() if self._seeded[key]}

        def undo() -> None:
            for key in self._live():
                self._seeded[key] = key in saved
                if key in saved:
                    self._helpers.rnd_set_state(key[1], saved[key])

        return undo

    def finish(self, plan: Plan) -> None:
        if self._helpers:
            os.urandom = self._urandom
            plan.steps += [partial(self._reseed, key[1]) for key in self._live() if not self._seeded[key]]

    def _reseed(self, address: int) -> None:
        self._helpers.rnd_seed(address, os.urandom(32))
