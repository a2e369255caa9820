"""The JIT step: learns which marked functions and loops are hot, and has them compiled before the snapshot."""

import builtins
import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from importlib.machinery import PathFinder
from inspect import CO_GENERATOR
from pathlib import Path
from types import FunctionType

from . import rewrite
from .analysis import Finding, Project, blocker
from .children import CHILDREN
from .compiler import MEMORY_LIMIT, Native, Source, Unsupported, data_globals, signatures
from .guards import explain
from .importer import Finder
from .sites import ALONE, LoopSite, Site, Watch, rehearse
from .switch import Switch

_MAX_NAME_BYTES = 200
# The most activations that pass before a site that was not worth compiling is looked at again.
_MAX_REST = 64
# How often one process reports code that has not answered. The host needs fewer reports than this to drop it.
_MAX_COMPLAINTS = 8
_MARKERS = rewrite.MARKER, rewrite.METHOD_MARKER

Entry = dict[str, str]


class Jit:
    def __init__(self, root: str, profile: list[Entry], dropped: Iterable[Entry] = ()) -> None:
        """`dropped` has the functions and signatures that never answered when they were compiled."""
        self.overhead_bytes = 0
        # Why a hot function or loop stayed interpreted, as {function, signature, reason, reasonLine}.
        self.refusals: list[dict[str, str | int]] = []
        self._project = Project(root)
        self._finder = Finder(self._project)
        self._profile = profile
        self._dropped = {(str(entry.get("function")), str(entry.get("signature"))) for entry in dropped}
        self._watch = Watch()
        self._sources = self._watch.sources
        self._sites: dict[str, Site] = {}
        self._activations = 0
        self._rests: dict[Site, int] = {}
        self._wake: dict[int, list[Site]] = {}
        # The compiled code that has not answered yet in this process.
        self._unproven: dict[Native, Site] = {}
        self._complaints: Counter[Native] = Counter()
        self._verdicts: list[Entry] = []

    @property
    def candidates(self) -> int:
        return len(self._sites)

    def install(self) -> None:
        for marker in _MARKERS:
            setattr(builtins, marker, self._mark)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self._finder)

    def uninstall(self) -> None:
        for marker in _MARKERS:
            delattr(builtins, marker)
        sys.meta_path.remove(self._finder)

    def compile(self, warm: Callable[[], None] | None, *, thrifty: bool = False) -> list[str]:
        """Run the warm-up, compile what it and the profile call for, and name every compiled function and loop.

        If `thrifty`, code that is given strings, dicts or sets has to be hot in the warm-up, and not just reached.
        """
        self._watch.thrifty = thrifty
        self._watch.stopwatch.calibrate()
        self._hook_all()
        wanted: list[tuple[Site, str]] = []
        if warm:
            # A module that an activation is the first to import is in no snapshot, so only the warm-up's are watched.
            self._watch.warming = True
            try:
                warm()
                wanted = self._review()
            finally:
                self._watch.warming = False
        wanted += self._known_as((str(one.get("function")), str(one.get("signature", ""))) for one in self._profile)
        self._watch.names = {*sys.modules, *map(signatures.own_name, self._sources)}
        before = _anonymous_bytes()
        names = self._compile_outermost(wanted)
        if names:
            gc.collect()
            # A call's copies are the platform's too. Calls hold the interpreter lock, so only one has any at a time.
            self.overhead_bytes = max(0, _anonymous_bytes() - before) + MEMORY_LIMIT
        self._hook_all()
        for site in self._sites.values():
            # This fills caches, so that no clone has to.
            data_globals(site.source, self._sources)
        if self._sites:
            rehearse()
        return list(dict.fromkeys([*names, *self._numba_names()]))

    def omissions(self, compiled: list[str]) -> list[dict[str, str | int]]:
        """The functions and outermost loops that are not among `compiled`, as {name, reason, file, line}."""
        reasons = {one["function"]: one for one in self.refusals}
        found: list[dict[str, str | int]] = []
        for name, site in self._sites.items():
            if refusal := reasons.get(name):
                found.append({"name": name, "reason": refusal["reason"], "line": refusal["reasonLine"]})
            elif name not in compiled and not site.around:
                found.append({"name": name, "reason": "no call has spent enough time in it yet"})
        return found + [
            {"name": row["name"], "reason": row["reason"], "file": row["file"], "line": row["reasonLine"]}
            for rows in rewrite.described.values()
            for row in rows
            if not row["candidate"] and row["name"] not in compiled
        ]

    def compile_ahead(self, path: str) -> bool:
        return self._finder.compile_ahead(path)

    def observations(self) -> list[Entry]:
        """End an activation, and return the hot signatures that have not been reported yet."""
        self._activations += 1
        for site in self._wake.pop(self._activations, ()):
            self._hook(site)
        self._verdicts = self._judge() if self._unproven else []
        for site in self._watch.active:
            # Watching has a price, so an interpreted site is watched less and less often.
            rests = self._rests[site] = self._rests.get(site, 0) + 1
            if site.natives or rests < 4:
                self._hook(site)
            else:
                site.unhook()
                self._wake.setdefault(self._activations + min(rests - 3, _MAX_REST), []).append(site)
        return [{"function": site.name, "signature": signature} for site, signature in self._review()]

    def verdicts(self) -> list[Entry]:
        """The compiled code that has first answered in the activation that has just ended, and, with a `reason`, the
        code that has been tried in it and has still not answered."""
        return self._verdicts

    def _judge(self) -> list[Entry]:
        found = []
        for native, site in list(self._unproven.items()):
            entry = {"function": site.name, "signature": native.signature}
            if native.is_slower:
                site.failures[native] = "cost"
            if native.returns and not native.is_slower:
                del self._unproven[native]
                found.append(entry)
            elif native in site.failures and self._complaints[native] < _MAX_COMPLAINTS:
                self._complaints[native] += 1
                found.append({**entry, "reason": explain(site.failures[native])})
        return found

    def _review(self) -> list[tuple[Site, str]]:
        active, self._watch.active = self._watch.active, []
        return [(site, signature) for site in active for signature in site.review()] + self._known_as(CHILDREN.take())

    def _known_as(self, entries: Iterable[Iterable[str]]) -> list[tuple[Site, str]]:
        """The sites and signatures that names and texts stand for, if they are new."""
        return [(site, text) for name, text in entries if (site := self._sites.get(name)) and site.learn(text)]

    def _mark(self, function: FunctionType) -> FunctionType:
        """The decorator in annotated code."""
        code = function.__code__
        finding = rewrite.marked.get((code.co_filename, code.co_name, code.co_firstlineno))
        if finding is None:
            return function
        switch, sites = Switch(function, finding), dict[Finding, Site]()
        if not blocker(finding):
            source = self._sources[function] = Source(self._name(function), function, finding.node, switch.codes)
            # A generator is only ever compiled into its caller.
            if finding.repeats() and not code.co_flags & CO_GENERATOR:
                sites[finding] = Site(source, switch, self._watch)
        for found in finding.loops:
            if not blocker(found):
                name = self._name(function, found.name)
                # Statements may share a line.
                name += "+" * sum(site.name.rstrip("+") == name for site in sites.values())
                sites[found] = LoopSite(name, found, function, switch, self._watch)
                sites[found].around = [sites[outer] for outer in found.around() if outer in sites]
        for key, site in sites.items():
            if len(site.name.encode()) <= _MAX_NAME_BYTES:
                switch.sites[key] = self._sites[site.name] = site
        for site in sites.values() if self._watch.warming else ():
            self._hook(site)
        return function

    def _name(self, function: FunctionType, name: str = "") -> str:
        module, name = function.__module__, name or function.__name__
        return name if module in ("main__", "__main__") else f"{module}.{name}"

    def _hook(self, site: Site) -> None:
        try:
            site.hook()
        except Exception:
            # The function runs as written.
            self._sites.pop(site.name, None)

    def _hook_all(self) -> None:
        for site in list(self._sites.values()):
            self._hook(site)
        if switches := {site.switch for site in self._sites.values() if site.switch.has_closures}:
            functions = [found for found in gc.get_objects() if type(found) is FunctionType]
            for switch in switches:
                switch.adopt(functions)

    def _compile_outermost(self, wanted: list[tuple[Site, str]]) -> list[str]:
        """A loop is left out if something around it takes all of its calls, or would only trip where that has."""
        names: list[str] = []
        covering: dict[Site, bool] = {}
        for site, text in sorted(wanted, key=lambda pair: len(pair[0].around)):
            signature = text.removeprefix(ALONE)
            if text == signature and any(map(covering.get, site.around)):
                continue
            settled = (site.name, signature) in self._dropped or any(one.signature == signature for one in site.natives)
            compiled = [] if settled else self._compile(site, signature)
            covering[site] = covering.get(site, True) and (settled or bool(compiled))
            names += compiled
        return names

    def _compile(self, site: Site, signature: str) -> list[str]:
        try:
            if isinstance(site, LoopSite):
                site.foresee_imports()
            native = Native(site.source, self._sources, signature, site.run)
        except Exception as error:
            # Whatever went wrong, the code still runs as written.
            line = error.line if isinstance(error, Unsupported) else 0
            reason = str(error) if isinstance(error, Unsupported) else f"the compiler failed: {error!r}"
            refusal: dict[str, str | int] = {"function": site.name, "signature": signature}
            # A loop is often refused for the same reason as what is around it.
            if not any((one["reason"], one["reasonLine"]) == (reason, line) for one in self.refusals if site.around):
                self.refusals.append(refusal | {"reason": reason, "reasonLine": line})
            return []
        site.natives.append(native)
        site.run = native.run
        self._unproven[native] = site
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


def _anonymous_bytes() -> int:
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024
