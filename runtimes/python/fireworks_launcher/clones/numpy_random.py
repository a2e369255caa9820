"""NumPy's generators: the global one, every bit generator, and the seed sequences that they spawn from."""

import os
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from .heap import instances, set_on_extension_type
from .notes import Notes
from .plan import Plan, Step, on_purpose

_ENGINES = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_TWISTER_WORDS = 624
_LOCK_SECONDS = 2


class NumpyRandom:
    def __init__(self) -> None:
        self._random: Any = None
        # The `state` attribute of each of NumPy's classes, as it was before it was watched.
        self._states: dict[type, Any] = {}
        self._unpatch: list[Step] = []
        # What seed sequences drew from the system.
        self._entropy: Notes[int] = Notes()
        # Whether a bit generator was last set on purpose. It takes no weak reference, so its lock stands in for it.
        self._seeded: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
        # Fingerprints of the states read from unseeded generators. Putting one back, or copying it, sets no seed.
        self._unseeded_states: Notes[int] = Notes()

    def watch_entropy(self, module: ModuleType) -> None:
        original: Callable[[int], int] = module.randbits

        def randbits(bits: int) -> int:
            self._entropy.add(entropy := original(bits))
            return entropy

        vars(module)["randbits"] = randbits
        self._unpatch.append(partial(setattr, module, "randbits", original))

    def watch(self, module: ModuleType) -> None:
        legacy_seeding = module.MT19937._legacy_seeding

        def seed(generator: Any, value: object) -> None:
            legacy_seeding(generator, value)
            self._seeded[generator.lock] = on_purpose(value)

        self._patch(module.MT19937, "_legacy_seeding", seed)
        for engine in (vars(module)[name] for name in _ENGINES if name in vars(module)):
            self._states[engine] = vars(engine)["state"]
            self._patch(engine, "state", property(self._get_state, self._set_state))
        self._random = module

    def _patch(self, engine: type, name: str, value: object) -> None:
        # NumPy has no other way to tell that a generator's state was set.
        self._unpatch.append(partial(set_on_extension_type, engine, name, vars(engine)[name]))
        set_on_extension_type(engine, name, value)

    def _get_state(self, generator: Any) -> Any:
        state = self._read(generator)
        if not self._is_seeded(generator):
            self._unseeded_states.add(hash(_fingerprint(state)))
        return state

    def _set_state(self, generator: Any, state: object) -> None:
        self._write(generator, state)
        self._seeded[generator.lock] = hash(_fingerprint(self._read(generator))) not in self._unseeded_states

    def _engine(self, generator: Any) -> Any:
        return next((engine for engine in type(generator).__mro__ if engine in self._states), None)

    def _read(self, generator: Any) -> Any:
        return self._states[self._engine(generator)].__get__(generator)

    def _write(self, generator: Any, state: object) -> None:
        self._states[self._engine(generator)].__set__(generator, state)

    def _is_seeded(self, generator: Any) -> bool:
        return self._seeded.get(generator.lock, not self._is_unseeded_sequence(generator._seed_seq))

    def _is_unseeded_sequence(self, sequence: object) -> bool:
        entropy = getattr(sequence, "entropy", None)
        return isinstance(entropy, int) and (entropy in self._entropy or not on_purpose(entropy))

    def _global(self) -> Any:
        return self._random.mtrand._rand._bit_generator

    def checkpoint(self) -> Step:
        marks: list[tuple[Any, bool]] = []
        rewinds: list[Step] = []
        if self._random:
            for generator in filter(self._engine, instances(self._random.BitGenerator)):
                marks.append((generator, seeded := self._is_seeded(generator)))
                if seeded:
                    rewinds.append(partial(self._write, generator, self._read(generator)))
            for legacy in instances(self._random.RandomState):
                if legacy._bit_generator is not None and self._is_seeded(legacy._bit_generator):
                    # This state also has the normal deviate that a RandomState keeps in hand.
                    rewinds.append(partial(legacy.set_state, legacy.get_state(legacy=False)))

        def undo() -> None:
            for rewind in rewinds:
                rewind()
            if self._random:
                for generator, seeded in [(self._global(), False), *marks]:
                    self._seeded[generator.lock] = seeded

        return undo

    def finish(self, plan: Plan) -> None:
        for step in self._unpatch:
            step()
        if not self._random:
            return
        plan.unsafe += self._entropy.problems("of NumPy's generators were made")
        plan.unsafe += self._unseeded_states.problems("states of NumPy's generators were read")
        classes = (self._random.SeedSequence, self._random.BitGenerator, self._random.RandomState)
        everything = instances(*classes)
        sequences, generators, legacies = ([one for one in everything if isinstance(one, kind)] for kind in classes)
        self._plan_sequences(plan, list(filter(self._is_unseeded_sequence, sequences)))
        unseeded = [one for one in generators if one.lock is not None and not self._is_seeded(one)]
        self._plan_generators(plan, unseeded)
        if plan.unsafe:
            return
        for legacy in legacies:
            if legacy._bit_generator in unseeded and legacy.get_state(legacy=False)["has_gauss"]:
                # Uses up the deviate in hand.
                plan.steps.append(partial(self._random.RandomState.standard_normal, legacy))

    def _plan_sequences(self, plan: Plan, sequences: list[Any]) -> None:
        # A parent and its spawned children share their entropy, and go on sharing the new one.
        families: dict[int, list[Any]] = {}
        for sequence in sequences:
            families.setdefault(sequence.entropy, []).append(sequence)
        for family in families.values():
            if family == [self._global()._seed_seq]:
                # Every action with NumPy or Numba has this one, and a constructor is much code to run after a
                # restore. With its entropy in an array it can be overwritten in place.
                sequence = family[0]
                _reinitialise(self._random.SeedSequence, sequence, sequence.pool.copy())
                plan.steps += [partial(_overwrite, words.data.cast("B")) for words in (sequence.entropy, sequence.pool)]
            else:
                plan.steps.append(partial(_reseed_sequences, self._random.SeedSequence, family))

    def _plan_generators(self, plan: Plan, generators: list[Any]) -> None:
        # Copies of one generator stay copies of each other.
        twins: dict[object, list[Any]] = {}
        for generator in generators:
            name = type(generator).__qualname__
            if not self._engine(generator):
                plan.unsafe.append(f"the bit generator {name} is not one of NumPy's")
            elif not generator.lock.acquire(timeout=_LOCK_SECONDS):
                plan.unsafe.append(f"a thread is in the middle of using a {name} generator")
            else:
                generator.lock.release()
                twins.setdefault((self._engine(generator), _fingerprint(self._read(generator))), []).append(generator)
        taken = set()
        for group in twins.values():
            # A generator follows its sequence, so that logging the entropy still lets a user replay the stream.
            sequence = group[0]._seed_seq
            if self._is_unseeded_sequence(sequence) and (sequence.entropy, sequence.spawn_key) not in taken:
                taken.add((sequence.entropy, sequence.spawn_key))
            else:
                sequence = None
            plan.steps.append(partial(self._reseed, self._engine(group[0]), sequence, group))

    def _reseed(self, engine: Any, sequence: object, generators: list[Any]) -> None:
        if sequence is None and engine is self._random.MT19937:
            state = {"state": {"key": memoryview(os.urandom(4 * _TWISTER_WORDS)).cast("I"), "pos": _TWISTER_WORDS}}
        else:
            state = engine(sequence or int.from_bytes(os.urandom(32), "little")).state
        for generator in generators:
            self._states[engine].__set__(generator, {**state, "bit_generator": type(generator).__name__})


def _fingerprint(state: dict[str, Any]) -> tuple[object, ...]:
    return tuple(part if isinstance(part, int) else part.tobytes() for part in state["state"].values())


def _overwrite(memory: memoryview) -> None:
    memory[:] = os.urandom(len(memory))


def _reinitialise(base: Any, sequence: Any, entropy: object) -> None:
    kept = {name: getattr(sequence, name) for name in ("spawn_key", "pool_size", "n_children_spawned")}
    base.__init__(sequence, entropy, **kept)


def _reseed_sequences(base: Any, family: list[Any]) -> None:
    entropy = int.from_bytes(os.urandom(4 * family[0].pool_size), "little")
    for sequence in family:
        _reinitialise(base, sequence, entropy)
