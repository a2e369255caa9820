"""The objects that a module's loading can reach by the names in its code, and what they held before it."""

import builtins
import gc
import os
import sys
import tokenize
import types
from collections import OrderedDict, defaultdict, deque
from enum import Enum, EnumMeta
from functools import cache
from itertools import compress, count, repeat
from operator import is_, ne
from typing import Any

from .. import logs
from ..clones.origins import is_standard, origin_of
from . import memory
from .refusal import Refusal

# These keep only caches, which give the same answer whoever has filled them.
MACHINERY = frozenset(
    "_collections_abc _frozen_importlib _frozen_importlib_external abc builtins collections dataclasses encodings"
    " enum fnmatch functools importlib inspect linecache platform re sre_compile sre_parse threading typing"
    " zipimport".split()
)
# Stands for every name.
ALL = "*"
_MAX_OBJECTS = 20_000
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_ABSENT = object()
_CACHED = type(cache(id))
_word = memory.WORDS.__getitem__
_FIXED = (
    *(str, bytes, int, float, complex, range, slice, type(None), type(...), type(NotImplemented), Enum, EnumMeta),
    *(type(tokenize.TokenInfo.line), types.CodeType, types.GenericAlias, types.UnionType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType),
)
# The modules whose native types hold nothing that changes, or nothing that a loading could depend on.
_FIXED_IN = frozenset("_abc _struct _thread datetime decimal operator re typing weakref zoneinfo".split())
_SEE_THROUGH = (tuple, frozenset, property, staticmethod, classmethod, types.MappingProxyType, types.MethodType)


def is_standard_module(name: object) -> bool:
    module = sys.modules.get(name) if isinstance(name, str) else None
    file = vars(module).get("__file__") if type(module) is types.ModuleType else None
    return is_standard(file) if file else str(name).partition(".")[0] in sys.stdlib_module_names


def is_own_file(file: object) -> bool:
    return isinstance(file, str) and not is_standard(file) and not logs.is_ours(file) and not origin_of(file).package


def _is_own_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return type(module) is types.ModuleType and is_own_file(vars(module).get("__file__"))


class Table:
    """A dict, of which only the entries with these names were read, unless ALL is among them."""

    def __init__(self, live: dict[Any, Any], of_class: bool) -> None:
        self.live, self.of_class = live, of_class
        self.names: set[Any] = set()
        self.saved = dict(dict.items(live))

    def changed_keys(self) -> list[Any]:
        now = dict(dict.items(self.live))
        return [key for key in {**self.saved, **now} if self.saved.get(key, _ABSENT) is not now.get(key, _ABSENT)]

    def narrow(self) -> None:
        if ALL not in self.names:
            self.saved = {name: self.saved[name] for name in self.names & self.saved.keys()}
            self.absent = self.names - self.saved.keys()

    def holds(self) -> bool:
        live, saved = self.live, self.saved
        if ALL in self.names:
            same = len(live) == len(saved) and all(map(is_, live, saved))
            return same and all(map(is_, dict.values(live), saved.values()))
        return all(map(is_, map(live.get, saved, repeat(_ABSENT)), saved.values())) and live.keys().isdisjoint(
            self.absent
        )


class Change:
    """What loading did to one dict, list or set."""

    def __init__(self, target: Any, before: Any, after: Any) -> None:
        self.target, self.before, self.after = target, before, after

    def binds_submodule(self) -> bool:
        if type(self.after) is not dict or "__path__" not in self.target:
            return False
        return all(sys.modules.get(f"{self.target['__name__']}.{key}") is one for key, one in self.after.items())

    def set(self, contents: Any) -> None:
        target = self.target
        if type(contents) is dict:
            for key in contents:
                if contents[key] is _ABSENT:
                    target.pop(key, None)
                else:
                    target[key] = contents[key]
        elif type(target) is list:
            target[:] = contents
        else:
            target.clear()
            target.update(contents)


class State:
    def __init__(self, reads: dict[str, list[str]], mentioned: set[str], loggers: set[str]) -> None:
        """`reads` has the names with which code used each loaded module, and `mentioned` the names in all that code."""
        self._mentioned = mentioned
        # Arithmetic on these reads the context of `decimal` with no call to show it.
        self.has_decimals = False
        # Functions with a cache, each with its counts. A call would leave a result there.
        self._caches: list[tuple[Any, object]] = []
        self._classes: list[type] = []
        self._tables: dict[int, Table] = {}
        # Other objects that can change, each with what it refers to.
        self._others: dict[int, tuple[Any, list[Any]]] = {}
        # What changes to the same end in whatever order modules load.
        self._unordered = {id(sys.meta_path)}
        # The guard looks at these by other means, or they are caches.
        self._seen = set(map(id, (sys.modules, os.environ, os.environb, sys.path_importer_cache)))
        self._queue: deque[tuple[object, str]] = deque()
        if ALL not in loggers and is_standard_module("logging") and (logging := sys.modules.get("logging")):
            # Most packages make loggers, and these have nothing to do with each other.
            table = self._table(logging.Logger.manager.loggerDict)
            table.names |= loggers
            self._seen.add(id(table.live))
            self._unordered |= {id(table.live), id(logging._handlerList)}
            self._queue += [(table.saved[name], "logging") for name in loggers & table.saved.keys()]
        for name, names in reads.items():
            self._visit_module(sys.modules[name], set(names))
        self._table(vars(builtins)).names.add(ALL)
        while self._queue:
            self._visit(*self._queue.popleft())
            if len(self._seen) > _MAX_OBJECTS:
                raise Refusal("it reaches too many objects")

    def _table(self, live: dict[Any, Any], of_class: bool = False) -> Table:
        if id(live) not in self._tables:
            self._tables[id(live)] = Table(live, of_class)
        return self._tables[id(live)]

    def _visit_module(self, module: object, names: set[str]) -> None:
        table = self._table(object.__getattribute__(module, "__dict__"))
        name, file = str(table.saved.get("__name__")), table.saved.get("__file__")
        if file and logs.is_ours(file):
            return
        # The module that a standard object was reached through. Only a package's or the action's must be understood.
        via = name if is_standard_module(name) else ""
        if not via:
            names = names | self._mentioned
        if is_own_file(file):
            # Settings are often read by computed names. A package's submodules come and go, so they do not count.
            values = {key for key, value in table.saved.items() if type(value) is not types.ModuleType}
            names |= {key for key in values if not key.startswith("__")} if "__path__" in values else {ALL}
        new = names - table.names
        table.names |= new
        wanted = {key for key in table.saved if key in new or ALL in new and not key.startswith("__")}
        wanted -= {"__builtins__", "__spec__", "__loader__", "__all__" if via else ""}
        if via.partition(".")[0] in MACHINERY:
            wanted = {key for key in wanted if not key.startswith("_") and key != "cache"}
        self._queue += [(table.saved[key], via) for key in wanted]

    def _visit(self, one: Any, via: str) -> None:
        kind = type(one)
        its_class = one if issubclass(kind, type) else kind
        own_enum = issubclass(kind, (Enum, EnumMeta)) and _is_own_class(its_class)
        if issubclass(kind, _FIXED) and not own_enum or kind is object or id(one) in self._seen:
            return
        self._seen.add(id(one))
        self.has_decimals |= its_class.__module__ == "decimal"
        parts: Any = ()
        if own_enum:
            parts = one.__members__.values() if one is its_class else [vars(one)]
        elif issubclass(kind, types.ModuleType):
            self._visit_module(one, self._mentioned)
        elif issubclass(kind, type):
            parts = self._visit_class(one)
        elif kind is types.FunctionType:
            parts = [one.__dict__] if one.__dict__ or not via else []
            if not via:
                self._note(one)
                parts += [one.__defaults__, one.__kwdefaults__, one.__closure__]
        elif kind is types.BuiltinFunctionType:
            parts = [] if type(one.__self__) is types.ModuleType else [one.__self__]
        elif kind is _CACHED and not via:
            self._caches.append((one, one.cache_info()))
        elif kind in (dict, defaultdict, OrderedDict):
            self._table(one).names.add(ALL)
            parts = [*dict.keys(one), *dict.values(one)]
        elif kind in (list, set, deque, types.CellType):
            parts = self._note(one)
        elif issubclass(kind, _SEE_THROUGH):
            parts = gc.get_referents(one)
        elif not str(kind.__module__).startswith(("fireworks_", "typing")):
            parts = self._visit_instance(one, via)
        self._queue += zip(parts, repeat(via))

    def _note(self, one: object) -> list[Any]:
        self._others[id(one)] = one, gc.get_referents(one)
        return self._others[id(one)][1]

    def _visit_class(self, kind: type) -> list[Any]:
        if not _is_python(kind):
            return []
        table = self._table(memory.dict_behind(type.__getattribute__(kind, "__dict__")), of_class=True)
        if not is_standard_module(kind.__module__):
            self._classes.append(kind)
            table.names |= self._mentioned
            if _is_own_class(kind):
                table.names |= {ALL, *(key for key in table.saved if not key.startswith("__"))}
            return [type(kind), *kind.__bases__, *(value for key, value in table.saved.items() if key in table.names)]
        if kind.__module__.partition(".")[0] not in MACHINERY:
            # A subclass looks its methods up when it calls them, so only data counts.
            data = (
                key for key in self._mentioned & table.saved.keys() if not hasattr(type(table.saved[key]), "__get__")
            )
            table.names.update(key for key in data if not key.startswith("__"))
        self._queue += [(table.saved[key], kind.__module__) for key in table.names]
        return list(kind.__bases__)

    def _visit_instance(self, one: object, via: str) -> list[Any]:
        kind = type(one)
        native = next(base for base in kind.__mro__ if not _is_python(base))
        plain = native in (object, dict, list, set, types.SimpleNamespace) or native.__name__ == "partial"
        if not plain and not issubclass(native, BaseException):
            if via or native.__module__ in _FIXED_IN and native.__name__ != "_local":
                return []
            raise Refusal(f"it reaches a {native.__name__}, whose contents cannot be seen")
        parts: list[Any] = []
        if kind.__dictoffset__:
            table = self._table(object.__getattribute__(one, "__dict__"))
            self._seen.add(id(table.live))
            if kind.__module__ == "logging":
                # A logger's cache changes with each first message of a level.
                table.names |= table.saved.keys() - {"_cache"}
            else:
                table.names.add(ALL)
            parts = [value for key, value in table.saved.items() if ALL in table.names or key in table.names]
        if native is not object or any(vars(base).get("__slots__") for base in kind.__mro__):
            parts += self._note(one)
        if kind.__module__ == "logging":
            self._queue += zip(parts, repeat("logging"))
            return []
        return [kind, *parts]

    def classes(self) -> list[type]:
        """Those of packages and of the action, which may ask for their subclasses."""
        return self._classes

    def changes(self) -> list[Change]:
        """What has changed since. From now on `holds` looks only at what was read or changed."""
        if any(function.cache_info() != counts for function, counts in self._caches):
            raise Refusal("it calls a cached function of another module")
        found = []
        for table in self._tables.values():
            if keys := table.changed_keys():
                if table.of_class:
                    raise Refusal(f"it sets {keys[0]} in a class of another module")
                table.names.update(keys)
                sides = ({key: dict.get(side, key, _ABSENT) for key in keys} for side in (table.saved, table.live))
                found.append(Change(table.live, *sides))
            table.narrow()
        for one, before in self._others.values():
            if not _same(gc.get_referents(one), before):
                if type(one) not in (list, set):
                    raise Refusal(f"it changes a {type(one).__name__} of another module")
                # The collector goes through a list from its end.
                found.append(Change(one, before[::-1], list(one)))
        self._read = [table for table in self._tables.values() if table.names]
        self._versions = memory.packed(memory.version_at(table.live) for table in self._read)
        self._expected = memory.packed([0] * len(self._read))
        self._objects = [one for one, _ in self._others.values() if type(one) is not set]
        self._referents = [part for one in self._objects for part in self._others[id(one)][1]]
        self._sizes = [(one, len(before)) for one, before in self._others.values() if type(one) is list]
        self._sets = [(one, set(before)) for one, before in self._others.values() if type(one) is set]
        return found

    def is_disturbed_by(self, change: Change) -> bool:
        identity = id(change.target)
        if identity in self._unordered or change.binds_submodule():
            return False
        if table := self._tables.get(identity):
            return ALL in table.names or not table.names.isdisjoint(change.after)
        return identity in self._others

    def remember_versions(self) -> None:
        """A dict that keeps its version need not be looked into."""
        now = zip(self._read, map(_word, self._versions), self._expected, strict=True)
        self._expected = memory.packed(
            new if memory.has_version(one.live) and one.holds() else old for one, new, old in now
        )

    def holds(self) -> bool:
        for at in compress(count(), map(ne, map(_word, self._versions), self._expected)):
            if not self._read[at].holds():
                return False
        for one, size in self._sizes:
            if len(one) != size:
                return False
        for live, members in self._sets:
            if live != members:
                return False
        return _same(gc.get_referents(*self._objects), self._referents)


def _same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(is_, first, second))


def _is_python(kind: type) -> bool:
    """Whether a `class` statement made it. Native types that are made at run time have their own `__new__`."""
    own_new = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not own_new
