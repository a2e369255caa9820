"""The generators of the `random` module: its global one and every other instance, such as tempfile's."""

import _random
import os
import random
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ..interpreter import PYPY
from .heap import instances
from .notes import Notes
from .plan import Plan, Step, on_purpose

# The C class under `random.Random`. Calling it directly runs no subclass's code.
_Twister: Any = _random.Random


class StdlibRandom:
    def __init__(self) -> None:
        # By identity, as a subclass need not be hashable.
        self._seeded: WeakValueDictionary[int, Any] = WeakValueDictionary()
        # PyPy's collector does not list what only a native module refers to.
        self._made: WeakValueDictionary[int, Any] = WeakValueDictionary()
        # Hashes of the states read from unseeded generators. Putting one back, or copying it, sets no seed.
        self._unseeded_states: Notes[int] = Notes()

    def watch(self) -> None:
        """Slip a class between `Random` and its C base, which sees every `super()` call that changes a state.

        Replacing `random.seed` would miss references saved earlier, and Numba knows that function by its identity.
        """
        mark, made, seeded, unseeded_states = self._mark, self._made, self._seeded, self._unseeded_states

        class Watcher:
            __slots__ = ()

            if PYPY:

                def __new__(cls, /, *given: Any, **named: Any) -> Any:
                    generator = _Twister.__new__(cls, *given, **named)
                    made[id(generator)] = generator
                    return generator

            def seed(self, value: object = None) -> None:
                _Twister.seed(self, value)
                mark(self, on_purpose(value))

            def getstate(self) -> Any:
                state = _Twister.getstate(self)
                if id(self) not in seeded:
                    unseeded_states.add(hash(state))
                return state

            def setstate(self, state: object) -> None:
                _Twister.setstate(self, state)
                mark(self, hash(state) not in unseeded_states)

        random.Random.__bases__ = (Watcher, _Twister)

    def is_seeded(self, identity: int) -> bool:
        return identity in self._seeded

    def _mark(self, generator: object, seeded: bool) -> None:
        if seeded:
            self._seeded[id(generator)] = generator
        else:
            self._seeded.pop(id(generator), None)

    def _generators(self) -> list[Any]:
        return list({**dict(self._made.items()), **{id(found): found for found in instances(random.Random)}}.values())

    def checkpoint(self) -> Step:
        saved = [
            (generator, id(generator) in self._seeded, _Twister.getstate(generator), _spare(generator))
            for generator in [random._inst, *self._generators()]
        ]

        def undo() -> None:
            for generator, seeded, state, spare in saved:
                self._mark(generator, seeded)
                if seeded:
                    _Twister.setstate(generator, state)
                    vars(generator)["gauss_next"] = spare

        return undo

    def finish(self, plan: Plan) -> None:
        # PyPy would discard all code that it has compiled for the class.
        if not PYPY:
            random.Random.__bases__ = (_Twister,)
        plan.unsafe += self._unseeded_states.problems("states of `random` were read")
        # On CPython their draws are traced.
        if PYPY and not all(issubclass(type(one), random.Random) for one in instances(_Twister)):
            plan.unsafe.append("a generator of the module _random, and not of random, cannot be followed on PyPy")
        # Copies of one generator stay copies of each other.
        twins: dict[object, list[Any]] = {}
        for generator in self._generators():
            kind = type(generator)
            if id(generator) in self._seeded or issubclass(kind, random.SystemRandom):
                continue
            if kind.seed is not random.Random.seed and kind.random is not random.Random.random:
                plan.unsafe.append(f"{kind.__qualname__}, a subclass of random.Random, keeps a state of its own")
            twins.setdefault(_Twister.getstate(generator), []).append(generator)
        plan.steps += [partial(_reseed, generators) for generators in twins.values()]


def _spare(generator: object) -> object:
    """`gauss` draws two numbers at a time and keeps the second."""
    return vars(generator).get("gauss_next")


def _reseed(generators: list[Any]) -> None:
    # Without a seed Python would fall back to the time, silently, if the kernel gave no entropy.
    seed = int.from_bytes(os.urandom(32), "little")
    for generator in generators:
        _Twister.seed(generator, seed)
        vars(generator)["gauss_next"] = None
