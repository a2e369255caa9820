"""Decides which of the learned modules are loaded ahead, and loads them."""

import os
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import monotonic

from ..clones.heap import anonymous_bytes
from ..clones.origins import is_standard
from ..clones.watch import Watch
from . import natives
from .files import Alarm
from .outside import Outside
from .refusal import Refusal
from .state import State
from .survey import Findings, Survey
from .trial import Child, Trial, reclaim_pages
from .unit import Unit

_MAX_BYTES = 192 << 20
_MAX_DEPTH = 50
# Python specialises a function's bytecode once it has run eight times.
_ROUNDS = 9


class Ahead:
    def __init__(self, learned: list[str]) -> None:
        self.units: dict[str, Unit] = {}
        # Why each of the others is left to the activation.
        self.refusals: dict[str, str] = {}
        # What each module imported. The activations themselves have the empty name.
        self._imports: defaultdict[str, list[str]] = defaultdict(list)
        self._importers: defaultdict[str, set[str]] = defaultdict(set)
        for name in learned:
            importer, _, module = name.rpartition(" ")
            if all(part.replace("-", "_").isidentifier() or part.isalnum() for part in module.split(".")):
                self._imports[importer].append(module)
                self._importers[module].add(importer)

    @property
    def modules(self) -> list[str]:
        return list(self._importers)

    def load(self, watch: Watch, deadline: float) -> None:
        """The process is left as it was, but for the units."""
        if not self._importers:
            return
        if _could_be_noticed():
            why = "the action has a thread, a timer or the like that could notice"
            self.refusals = dict.fromkeys(self._importers, why)
            return
        self._watch, self._deadline, self._memory_before = watch, deadline, anonymous_bytes()
        watch.step_back()
        writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            for module, importers in self._importers.items():
                # One that was reached by two ways is needed without either of them.
                if "" in importers or len(importers) > 1:
                    self._plan(module, 0)
        finally:
            for unit in reversed(self.units.values()):
                unit.withdraw()
            sys.dont_write_bytecode = writes
            if natives.used:
                natives.load_copies()
            reclaim_pages()

    def _plan(self, module: str, depth: int) -> None:
        if module in sys.modules or depth > _MAX_DEPTH or monotonic() > self._deadline:
            return
        if parent := module.rpartition(".")[0]:
            self._plan(parent, depth + 1)
            if module in sys.modules:
                return
            if parent not in sys.modules:
                self.refusals.setdefault(module, "its package is not loaded ahead")
        if module not in self.refusals:
            try:
                self._load(module)
                return
            except Refusal as refusal:
                for name in (module, *refusal.loading):
                    self.refusals.setdefault(name, str(refusal))
        for other in self._imports.pop(module, ()):
            self._plan(other, depth + 1)

    def _load(self, module: str) -> None:
        survey = Trial(lambda child: Survey(child).run(module), self._deadline)
        findings: Findings = survey.result
        state = State(findings["reads"], set(findings["mentioned"]), set(findings["loggers"]))
        unseen = any(map(natives.may_read_variables, findings["natives"]))
        probes = findings["probes"] + ["_decimal.getcontext"] * state.has_decimals
        # Python skips a folder that it has found missing, until `importlib.invalidate_caches`.
        missing = {folder: False for folder in map(str, sys.path) if not sys.path_importer_cache.get(folder, True)}
        outside = Outside(findings["variables"], probes, missing | survey.paths, unseen)
        make = partial(Unit, module, state, outside, findings["asked"] + findings["sought"])
        for file in findings["natives"]:
            if not is_standard(file) and b"__OW_" in Path(file).read_bytes():
                raise Refusal("its native code may read a variable of one activation")
        libraries = {path for path, opened in survey.paths.items() if opened and ".so" in Path(path).suffixes}
        bundled = any(".libs/" in path and Path(path).exists() for path in libraries)
        Trial(partial(self._rehearse, make, findings["natives"], bundled), self._deadline)
        natives.used.update(findings["natives"])
        with _folders_unsearched():
            unit = make()
        unit.needs([other for other in self.units.values() if other.name in findings["asked"]])
        self.units[module] = unit

    def _rehearse(self, make: partial[Unit], files: list[str], bundled: bool, child: Child) -> None:
        """In a trial: the import must be one that can be taken back, and that does the snapshot no harm."""
        if bundled:
            natives.crash_on_getenv()
        harm = self._watch.foresee()
        unit = make()
        unit.withdraw()
        if not unit.adopt():
            raise Refusal("it changes something that cannot be changed back")
        for one in (unit, *reversed(self.units.values())):
            one.withdraw()
        if anonymous_bytes() - self._memory_before > _MAX_BYTES:
            raise Refusal("it takes too much memory")
        if problem := harm(unit.modules):
            raise Refusal(problem)
        if files:
            # An activation may turn the unit down.
            natives.used.update(files)
            natives.load_copies()
            __import__(unit.name)

    def seal(self) -> None:
        """Call last before the snapshot. It makes the imports quick for an activation that does them in this order."""
        units = list(self.units.values())
        if not units:
            return
        alarm = Alarm()
        for turn in range(_ROUNDS):
            entered = []
            for unit in units:
                if not turn:
                    unit.prepare(alarm)
                    unit.remember_versions()
                if not any(not other.adopted for other in unit.brings) and unit.adopt():
                    entered.append(unit)
            for unit in reversed(entered):
                unit.withdraw()
        for unit in units:
            unit.remember_versions()


@contextmanager
def _folders_unsearched() -> Iterator[None]:
    """Python remembers that a folder is missing and where a relative one is. An activation may yet change both."""
    before = set(sys.path_importer_cache)
    try:
        yield
    finally:
        for folder in sys.path_importer_cache.keys() - before:
            if sys.path_importer_cache[folder] is None or not os.path.isabs(folder):
                del sys.path_importer_cache[folder]


def _could_be_noticed() -> bool:
    """Whether the action's code may run while modules come and go, or would learn of a trial."""
    return (
        len(sys._current_frames()) > 1
        or not sys.modules.keys().isdisjoint(("gevent.monkey", "eventlet.patcher"))
        or callable(signal.getsignal(signal.SIGCHLD))
        or any(signal.getitimer(timer)[0] for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF))
        or b" rw-s " in Path("/proc/self/maps").read_bytes()
    )
