"""The JIT step: learns which marked functions are hot, and has them compiled before the snapshot."""

import builtins
import gc
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from time import perf_counter
from types import FunctionType

from . import rewrite
from .analysis import Project
from .compiler import MEMORY_LIMIT, Native, Source, Unsupported, data_globals
from .importer import Finder
from .sites import MAX_SIGNATURES, Site

_MAX_NAME_BYTES = 200
# The most activations that pass before a function that was not worth compiling is looked at again.
_MAX_REST = 64


class Jit:
    def __init__(self, root: str, profile: list[dict[str, str]]) -> None:
        self.overhead_bytes = 0
        # Why a hot function stayed interpreted, as {function, signature, reason, reasonLine}.
        self.refusals: list[dict[str, str | int]] = []
        self._project = Project(root)
        self._finder = Finder(self._project)
        self._profile = profile
        self._sources: dict[FunctionType, Source] = {}
        self._sites: dict[str, Site] = {}
        # The sites at which the interpreter has run since the last review.
        self._active: list[Site] = []
        self._activations = 0
        self._rests: dict[Site, int] = {}
        self._wake: dict[int, list[Site]] = {}
        self._watching = False
        self._step = 0.0

    @property
    def candidates(self) -> int:
        return len(self._sites)

    def install(self) -> None:
        setattr(builtins, rewrite.MARKER, self._mark)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self._finder)

    def uninstall(self) -> None:
        delattr(builtins, rewrite.MARKER)
        sys.meta_path.remove(self._finder)

    def compile(self, warm: Callable[[], None] | None) -> list[str]:
        """Run the warm-up, compile what it and the profile call for, and name every compiled function."""
        self._step = _step_seconds()
        self._watching = True
        for site in list(self._sites.values()):
            self._watch(site)
        if warm:
            warm()
        # A module that is first imported by an activation is in no snapshot, so there is no point in watching it.
        self._watching = False
        wanted = [(site, text) for site in self._take_active() for text in site.review(self._step, warm_up=True)]
        wanted += self._profiled()
        before = _anonymous_bytes()
        names = [name for site, signature in wanted for name in self._compile(site, signature)]
        if names:
            gc.collect()
            # A call's copies are the platform's too. Calls hold the interpreter lock, so only one has any at a time.
            self.overhead_bytes = max(0, _anonymous_bytes() - before) + MEMORY_LIMIT
        for site in list(self._sites.values()):
            self._watch(site)
            # This fills caches, so that no clone has to.
            data_globals(site.source, self._sources)
        return list(dict.fromkeys([*names, *self._numba_names()]))

    def compile_ahead(self, path: str) -> bool:
        return self._finder.compile_ahead(path)

    def observations(self) -> list[dict[str, str]]:
        """End an activation, and return the hot signatures that have not been reported yet."""
        self._activations += 1
        for site in self._wake.pop(self._activations, ()):
            self._watch(site)
        found = []
        for site in self._take_active():
            found += [{"function": site.name, "signature": text} for text in site.review(self._step, warm_up=False)]
            # Watching has a price, so an interpreted function is watched less and less often.
            rests = self._rests[site] = self._rests.get(site, 0) + 1
            if site.natives or rests < 4:
                self._watch(site)
            else:
                site.unhook()
                self._wake.setdefault(self._activations + min(rests - 3, _MAX_REST), []).append(site)
        return found

    def _take_active(self) -> list[Site]:
        active = self._active[:]
        self._active.clear()
        return active

    def _mark(self, function: FunctionType) -> FunctionType:
        """The decorator in annotated code."""
        code = function.__code__
        finding = rewrite.marked.get((code.co_filename, code.co_name, code.co_firstlineno))
        if finding is None:
            return function
        source = self._sources[function] = Source(self._name(function), function, finding.node, [code])
        if finding.repeats() and len(source.name.encode()) <= _MAX_NAME_BYTES:
            site = self._sites[source.name] = Site(source.name, source, self._sources, self._active)
            if self._watching:
                self._watch(site)
        return function

    def _name(self, function: FunctionType) -> str:
        module = function.__module__
        return function.__name__ if module in ("main__", "__main__") else f"{module}.{function.__name__}"

    def _watch(self, site: Site) -> None:
        try:
            site.hook()
        except Exception:
            # For one, the hooks add a block, which can take a function past Python's limit on nesting.
            self._sites.pop(site.name, None)

    def _profiled(self) -> list[tuple[Site, str]]:
        wanted = []
        for entry in self._profile:
            site, signature = self._sites.get(str(entry.get("function"))), str(entry.get("signature", ""))
            if site and signature not in site.known and len(site.known) < MAX_SIGNATURES:
                site.known.add(signature)
                wanted.append((site, signature))
        return wanted

    def _compile(self, site: Site, signature: str) -> list[str]:
        try:
            native = Native(site.source, self._sources, signature, site.run)
        except Exception as error:
            # Whatever went wrong, the function still runs as written.
            line = error.line if isinstance(error, Unsupported) else 0
            reason = str(error) if isinstance(error, Unsupported) else f"the compiler failed: {error!r}"
            self.refusals.append({"function": site.name, "signature": signature, "reason": reason, "reasonLine": line})
            return []
        site.natives.append(native)
        site.run = native.run
        return native.names

    def _numba_names(self) -> list[str]:
        """The action's own Numba functions that are compiled."""
        dispatcher = sys.modules.get("numba.core.dispatcher")
        if dispatcher is None:
            return []
        return sorted(
            self._name(found.py_func)
            for found in gc.get_objects()
            if issubclass(type(found), dispatcher.Dispatcher)
            and found.signatures
            and found.py_func.__code__.co_filename.endswith(".py")
            and found.py_func.__code__.co_filename in self._project.files
        )


def _step_seconds() -> float:
    """The time of one turn of a small interpreted loop on this machine."""
    turns, best = 500, float("inf")
    for _ in range(8):
        total, start = 0, perf_counter()
        for number in range(turns):
            total += number * number
        best = min(best, perf_counter() - start)
    return max(best / turns, 1e-9)


def _anonymous_bytes() -> int:
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024
