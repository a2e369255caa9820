"""Watches every kind of random number generator while an action loads, and plans their reseeding."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from .. import interpreter, logs
from . import native
from .numba_random import NumbaRandom
from .numpy_random import NumpyRandom
from .plan import Plan
from .stdlib_random import StdlibRandom


class Generators:
    def __init__(self) -> None:
        self.stdlib, numpy, numba = StdlibRandom(), NumpyRandom(), NumbaRandom()
        self._kinds = (self.stdlib, numpy, numba)
        self._unsafe: list[str] = []
        # An action that does not import these must not pay for them, so they are watched from their import on.
        self.on_import: dict[str, Callable[[ModuleType], None]] = {
            "numpy.random.bit_generator": numpy.watch_entropy,
            "numpy.random": numpy.watch,
            "numba._helperlib": numba.watch,
        }

    def watch(self) -> None:
        """Start noting which generators are seeded on purpose. It lasts until `plan`."""
        self.stdlib.watch()
        sys.meta_path.insert(0, self)

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Undo what a warm-up does to generators: its draws from seeded ones, and its seeding of the others."""
        undo = []
        with self._or_unsafe():
            undo = [kind.checkpoint() for kind in self._kinds]
        yield
        with self._or_unsafe():
            for step in undo:
                step()

    def ignore_imports(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def plan(self) -> Plan:
        """Stop watching, so that clones run on unpatched libraries, and say how to make them fresh."""
        self.ignore_imports()
        # Generators are found through the collector, which hides frozen objects.
        interpreter.unfreeze()
        plan = Plan(unsafe=self._unsafe)
        for finish in (*(kind.finish for kind in self._kinds), native.finish):
            with self._or_unsafe():
                finish(plan)
        return plan

    @contextmanager
    def _or_unsafe(self) -> Iterator[None]:
        # The action may ship a version of a library with other internals. It must still run, if without a snapshot.
        try:
            yield
        except Exception as error:
            self._unsafe.append(f"its random number generators could not be examined ({logs.describe(error)})")

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in self.on_import:
            return None
        spec = PathFinder.find_spec(fullname, path, target)
        if spec and spec.loader:
            loader = spec.loader

            def execute(module: ModuleType) -> None:
                del loader.exec_module
                loader.exec_module(module)
                with self._or_unsafe():
                    self.on_import.pop(fullname)(module)

            loader.exec_module = execute  # type: ignore[method-assign]
        return spec
