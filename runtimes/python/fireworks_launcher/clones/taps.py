"""Has CPython report its draws from the kernel, and those from the generators of `random`."""

import _random
import ctypes
import sys
from collections.abc import Callable
from typing import Any

from . import preload
from .signals import raise_outside

_METHODS = ("random", "getrandbits")
_OnDraw = ctypes.PYFUNCTYPE(None, ctypes.c_size_t, ctypes.c_void_p)


class Taps:
    def __init__(self, on_draw: Callable[[int, int | None], None]) -> None:
        """`on_draw` gets a size in bytes, or else the identity of the generator drawn from."""
        self._code = on_draw.__code__
        self._callback = _OnDraw(on_draw)
        self._unraisable = sys.unraisablehook

    def install(self) -> None:
        preload.slot("fireworks_on_draw").value = ctypes.cast(self._callback, ctypes.c_void_p).value
        for name in _METHODS:
            preload.slot(f"fireworks_original_{name}").value = _function_of(name).value
        sys.unraisablehook = self._pass_on

    def enter_generators(self) -> None:
        for name in _METHODS:
            _function_of(name).value = preload.address_of(f"fireworks_noted_{name}")

    def leave_generators(self) -> None:
        for name in _METHODS:
            _function_of(name).value = preload.slot(f"fireworks_original_{name}").value

    def remove(self) -> None:
        self.leave_generators()
        preload.slot("fireworks_on_draw").value = None
        if sys.unraisablehook == self._pass_on:
            sys.unraisablehook = self._unraisable

    def _pass_on(self, lost: Any) -> None:
        if lost.exc_traceback and lost.exc_traceback.tb_frame.f_code is self._code:
            raise_outside(lost.exc_value)
        else:
            self._unraisable(lost)


def _function_of(method: str) -> ctypes.c_void_p:
    """The place that holds the C function behind a method of every generator, and behind all saved references to it.

    Replacing the method itself would change its identity, by which the compiler knows it.
    """
    bound = getattr(_random.Random(0), method)
    definition = ctypes.c_size_t.from_address(id(bound) + object.__basicsize__).value
    return ctypes.c_void_p.from_address(definition + ctypes.sizeof(ctypes.c_char_p))
