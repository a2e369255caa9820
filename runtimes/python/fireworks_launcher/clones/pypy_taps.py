"""Has PyPy report its draws, through Python functions that stand in for the built-in ones.

They stay in the clones, since a change to a class or a module would discard the code that is compiled for it.
"""

import _random
import os
import posix
import random
from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import preload
from .signals import raise_outside

_Twister: Any = _random.Random
_ffi = import_module("_cffi_backend").FFI()
# Its result does not become a method when a class holds it.
_as_built_in = import_module("__pypy__").builtinify


class Taps:
    def __init__(self, on_draw: Callable[[int, int | None], None]) -> None:
        self._on_draw = on_draw
        self._in_kernel = self._in_generators = False
        self._on_device = _ffi.callback(
            "void(size_t, void *)", lambda *_: on_draw(0, None), onerror=lambda _, error, __: raise_outside(error)
        )

    def install(self) -> None:
        self._in_kernel = True
        preload.slot("fireworks_on_draw").value = int(_ffi.cast("size_t", self._on_device))
        real_urandom = os.urandom

        def urandom(size: int, /) -> bytes:
            if self._in_kernel:
                # With its size, it could be taken for the seeding of a generator, which on PyPy does not come here.
                self._on_draw(0, None)
            return real_urandom(size)

        def draw(generator: object, /) -> Any:
            if self._in_generators:
                self._on_draw(0, id(generator))
            return _Twister.random(generator)

        def getrandbits(generator: object, bits: int, /) -> Any:
            if self._in_generators:
                self._on_draw(0, id(generator))
            return _Twister.getrandbits(generator, bits)

        # `pickle` finds them by these names.
        urandom.__module__, urandom.__qualname__, draw.__name__ = "posix", "urandom", "random"
        vars(os)["urandom"] = vars(posix)["urandom"] = vars(random)["_urandom"] = _as_built_in(urandom)
        for method in (draw, getrandbits):
            setattr(random.Random, method.__name__, method)
            setattr(random, method.__name__, getattr(random._inst, method.__name__))

    def enter_generators(self) -> None:
        self._in_generators = True

    def leave_generators(self) -> None:
        self._in_generators = False

    def remove(self) -> None:
        self._in_kernel = self._in_generators = False
        preload.slot("fireworks_on_draw").value = None
