"""One import that was done ahead: the modules that it loaded, what it read and what it changed."""

import builtins
import sys
import time
import warnings
from _thread import get_ident
from collections.abc import Iterable
from itertools import permutations
from operator import is_
from typing import Any

from .. import logs
from . import memory
from .files import Alarm
from .memory import WORDS
from .outside import Outside
from .refusal import Refusal
from .state import State, is_standard_module

_modules: dict[str, Any] = sys.modules
_VERSION = memory.version_at(_modules)
_filters_changed = vars(warnings)["_filters_mutated"]


class Unit:
    def __init__(self, name: str, state: State, outside: Outside, named: Iterable[str]) -> None:
        """Import the module, which stays loaded until `withdraw`. `named` are the modules whose presence matters."""
        self.name, self.parent = name, name.rpartition(".")[0]
        # The units that this import would load, if the order of their loading and its own makes no difference.
        self.brings: list[Unit] = []
        self.adopted = True
        self._state, self._outside = state, outside
        # Thread-local state, such as the context of `decimal`, is the loading thread's.
        self._thread = get_ident()
        before = dict(_modules)
        subclasses: dict[type, list[type]] = {base: type.__subclasses__(base) for base in state.classes()}
        failure = None
        try:
            builtins.__import__(name)
        except BaseException as error:
            failure = logs.describe(error)
        if not all(map(is_, map(_modules.get, before), before.values())):
            failure = "it replaces another module"
        self.modules = {key: module for key, module in _modules.items() if key not in before}
        self._names = list({*named, *self.modules})
        self._found = list(map(before.get, self._names))
        self._changes = state.changes()
        self._sets_filters = any(change.target is warnings.filters for change in self._changes)
        keys = (key for change in self._changes if type(change.after) is dict for key in change.after)
        self._sets_level = any(key in ("level", "_disable") for key in keys if type(key) is str)
        self._subclasses = [pair for base, known in subclasses.items() for pair in _new_subclasses(base, known)]
        # Assigning `__bases__` puts a class last among the subclasses of each of its bases.
        mixed = {base: None for _, one in self._subclasses if len(one.__bases__) > 1 for base in one.__bases__}
        self._order = [
            pair
            for base in mixed
            if not is_standard_module(base.__module__)
            for pair in _new_subclasses(base, subclasses.get(base, []))
        ]
        self._logging = self.modules.get("logging") if is_standard_module("logging") else None
        # The whole of `sys.modules` with this unit in it, good for as long as `sys.modules` keeps this version.
        self._table: dict[str, Any] = {}
        self._table_version = self._swapped = 0
        if failure:
            self.withdraw()
            raise Refusal(failure)

    def needs(self, units: list["Unit"]) -> None:
        """Say which units hold modules that this one imports."""
        everything = list({one: None for unit in units for one in (*unit.brings, unit)})
        if not any(one._disturbs(other) for one, other in permutations([*everything, self], 2)):
            self.brings = everything

    def _disturbs(self, other: "Unit") -> bool:
        shares_a_base = any(base is its_base for base, _ in self._subclasses for its_base, _ in other._subclasses)
        return shares_a_base or any(map(other._state.is_disturbed_by, self._changes))

    def withdraw(self) -> None:
        self.adopted = False
        for change in self._changes:
            change.set(change.before)
        self._clear_caches()
        for base, subclass in self._subclasses:
            memory.hide_subclass(base, subclass)
        if self._table_version == WORDS[memory.version_at(self._table)] and self._swapped == WORDS[_VERSION]:
            memory.swap(_modules, self._table)
        else:
            self._table_version = 0
            for name in self.modules:
                _modules.pop(name, None)

    def _clear_caches(self) -> None:
        if self._sets_filters:
            _filters_changed()
        if self._sets_level and (logging := _modules.get("logging")) and is_standard_module("logging"):
            logging.root.manager._clear_cache()

    def prepare(self, alarm: Alarm) -> None:
        """Make `adopt` quick for the state that the process is in. It then touches none of the modules."""
        self._outside.files.rely_on(alarm)
        if self._fits():
            self._table = {**_modules, **self.modules}
            self._table_version, self._swapped = WORDS[_VERSION], WORDS[memory.version_at(self._table)]

    def remember_versions(self) -> None:
        self._state.remember_versions()

    def holds(self) -> bool:
        """Whether all that the import read is as it was."""
        return self._outside.holds() and self._state.holds()

    def _fits(self) -> bool:
        return all(map(is_, map(_modules.get, self._names), self._found))

    def adopt(self) -> bool:
        """Have the effect of the import, unless it would now go differently."""
        if self.adopted or get_ident() != self._thread:
            return False
        brought = []
        for unit in self.brings:
            if not unit.adopted and unit._enter():
                brought.append(unit)
        if self._enter():
            return True
        for unit in brought[::-1]:
            unit.withdraw()
        return False

    def _enter(self) -> bool:
        if not (self._table_version == WORDS[_VERSION] or self._fits()):
            return False
        if not self.holds():
            return False
        self.adopted = True
        for change in self._changes:
            change.set(change.after)
        self._clear_caches()
        for _, subclass in self._subclasses:
            type.__setattr__(subclass, "__bases__", subclass.__bases__)
        for base, subclass in self._order:
            memory.list_last(base, subclass)
        if self._logging:
            self._logging._startTime = time.time_ns() if sys.version_info >= (3, 13) else time.time()
        if self._table_version == WORDS[_VERSION]:
            memory.swap(_modules, self._table)
        else:
            _modules.update(self.modules)
        return True


def _new_subclasses(base: type, known: list[type]) -> list[tuple[type, type]]:
    return [(base, one) for one in list[type](type.__subclasses__(base)) if not any(one is other for other in known)]
