"""A site is a function or loop that may be compiled. The hooked code tries it, and it observes the interpreted runs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import resolve_name
from time import perf_counter
from types import FrameType, FunctionType
from typing import Any

from .analysis import LoopFinding
from .children import CHILDREN
from .compiler import LoopSource, Native, Source, Unsupported, aliases, data_globals, imported_name, signatures
from .places import Unreachable, own_attributes
from .switch import Switch

MAX_SIGNATURES = 4
# Starts the signature of a loop that ran where nothing around it could be compiled.
ALONE = "alone: "
# How many interpreted calls are all watched in one activation. A site that uses them up counts as called often.
_WATCHED_CALLS = 128
# Times are in steps, the time of one turn of a small interpreted loop, so that they hold under emulation too.
_COPY_STEPS = 0.25
# Calls that take this long are still sampled after that, as later ones may have other types.
_SAMPLED_STEPS = 40
# The guards that concern what is handed over and not the work, so that a loop further in may get past them.
_ENTRY_GUARDS = frozenset({"signature", "patched", "alias", "threads", "cost", "memory"})


@dataclass
class Watch:
    """What the sites of one action share."""

    sources: dict[FunctionType, Source] = field(default_factory=dict)
    # The sites at which the interpreter has run since the last review.
    active: list["Site"] = field(default_factory=list)
    step_seconds: float = 1.0
    warming: bool = False


@dataclass
class Tally:
    """The interpreted calls of one signature."""

    signature: str
    calls: int = 0
    seconds: float = 0.0
    weight: float = 0.0


def _not_compiled(*arguments: object) -> Any:
    return ...


class Site:
    too_deep = RecursionError
    # The work that makes it hot, and what a compiled call costs besides copying.
    _hot_steps = 10_000
    _call_steps = 12

    def __init__(self, source: Source, switch: Switch, watch: Watch) -> None:
        self.name = source.name
        self.source = source
        self.switch = switch
        self.on = False
        # Returns the call's result, or `...` if the interpreter has to make the call.
        self.run: Callable[..., Any] = _not_compiled
        self.natives: list[Native] = []
        # The signatures that have been compiled, refused or reported.
        self.known: set[str] = set()
        # The sites that it is inside.
        self.around: list[Site] = []
        # The watched calls that are under way, each with when it began.
        self.timed: dict[FrameType, tuple[Tally, float]] = {}
        self._watch = watch
        self._described: dict[tuple[int, ...], tuple[str, float] | None] = {}
        self.reset()

    def reset(self) -> None:
        """Start counting afresh."""
        self.tallies: dict[str, Tally] = {}
        # The guard with which each compiled version has given a call back.
        self.failures: dict[Native, str] = {}
        # Whether it has had a call that no version of it is going to take.
        self.missed = False
        self._entered = False
        self._watched = self._trips = self._next_look = 0
        self._returns_before = self._returns()

    def hook(self) -> None:
        self.switch.prepare()
        self.on = True
        self.switch.update()

    def unhook(self) -> None:
        self.on = False
        self.switch.update()

    def enter(self, *arguments: object) -> None:
        """Called before the interpreter runs the code as written."""
        if self._watched < self._next_look:
            self._watched += 1
            return
        if not self._entered:
            self._entered = True
            self._watch.active.append(self)
        values = self._values(arguments)
        if values is not None and (native := self._tripped()):
            self._note_trip(native)
            if native.guard != "alias" or native.signature.endswith(aliases.MARK):
                return
        self._watched += 1
        if self._watched >= _WATCHED_CALLS and not self._sample():
            return
        if (described := self._recall(values)) is None:
            self.missed = True
            self.failures = dict.fromkeys(self.natives, "signature") | self.failures
            # Such calls are seldom followed by others.
            self._watched += _WATCHED_CALLS // 16
            return
        signature = ALONE * bool(self.around and all(site.missed for site in self.around)) + described[0]
        self.missed |= signature not in self.known and len(self.known) >= MAX_SIGNATURES
        tally = self.tallies.get(signature) or self.tallies.setdefault(signature, Tally(signature))
        tally.calls += 1
        tally.weight += described[1]
        self.timed[sys._getframe(1)] = tally, perf_counter()

    def leave(self) -> None:
        if call := self.timed.pop(sys._getframe(1), None):
            tally, began = call
            tally.seconds += perf_counter() - began
            if CHILDREN.in_child and self._is_wanted(tally):
                CHILDREN.tell(self.name, tally.signature)

    def tripped(self) -> str:
        """The guard that ended the last compiled call, unless no signature fitted."""
        return native.guard if (native := self._tripped()) else ""

    def _tripped(self) -> Native | None:
        last = next((native for native in reversed(self.natives) if native.guard != "signature"), None)
        return last if last and last.guard else None

    def _note_trip(self, native: Native) -> None:
        self.failures[native] = native.guard
        self.missed |= native.guard in _ENTRY_GUARDS
        self._trips += 1
        if native.guard == "cost" or self._trips > 3 + (self._returns() - self._returns_before) // 4:
            self.unhook()

    def _sample(self) -> bool:
        """Whether to watch this call, of a site that is called often. The next to be considered is an eighth later."""
        least = _SAMPLED_STEPS * self._watch.step_seconds
        if any(self._is_wanted(tally) and tally.seconds > least * tally.calls for tally in self.tallies.values()):
            self._next_look = self._watched + self._watched // 8
            self._described.clear()
            return True
        # Where other signatures are compiled, the hooks stay for as long as those calls keep up with these.
        if self._watched >= _WATCHED_CALLS + self._returns() - self._returns_before:
            self.unhook()
        return False

    def _returns(self) -> int:
        return sum(native.returns for native in self.natives)

    def _values(self, arguments: tuple[object, ...]) -> tuple[object, ...] | None:
        """What compiled code is given for the hook's arguments, if it can be called."""
        return arguments

    def _recall(self, values: tuple[object, ...] | None) -> tuple[str, float] | None:
        if values is None:
            return None
        key = tuple(map(id, map(type, values)))
        # Looking inside lists is the dear part, so it is done at the first, second, fourth call and so on.
        if key not in self._described or self._watched.bit_count() == 1:
            self._described[key] = self._describe(values)
        return self._described[key]

    def _describe(self, values: tuple[object, ...]) -> tuple[str, float] | None:
        try:
            named = data_globals(self.source, self._watch.sources)
            everything = (*values, *named.values())
            mark = aliases.MARK * (self.tripped() == "alias" or aliases.are_seen(everything))
            text = signature_of(values, named, thorough=False) + mark
            compiled = [native.signature for native in self.natives]
            if text in compiled:
                # Compiled code has just turned these arguments down, so the sample missed something.
                text = signature_of(values, named, thorough=True) + mark
            return None if text in compiled else (text, sum(map(signatures.weight, everything)))
        except Unsupported:
            return None

    def _is_wanted(self, tally: Tally) -> bool:
        if tally.signature in self.known or len(self.known) >= MAX_SIGNATURES:
            return False
        steps, copying = tally.seconds / self._watch.step_seconds, tally.weight * _COPY_STEPS
        often = self._watched >= _WATCHED_CALLS
        if self._watch.warming and not (often and isinstance(self, LoopSite)):
            # A warm-up's input may be tiny, so only copying that outweighs the work counts against it.
            return steps > copying or tally.weight < 64 * tally.calls
        return (often or steps > self._hot_steps) and steps > 2 * copying + self._call_steps * tally.calls

    def learn(self, signature: str) -> bool:
        """Note a signature, and say whether it is new and there is room for it."""
        if is_new := signature not in self.known and len(self.known) < MAX_SIGNATURES:
            self.known.add(signature)
        return is_new

    def review(self) -> list[str]:
        """End an activation: return the new signatures that are worth compiling."""
        found = [text for text, tally in self.tallies.items() if self._is_wanted(tally) and self.learn(text)]
        self.reset()
        return found


class LoopSite(Site):
    # One of the loop's variables may have no value yet.
    not_entered = RecursionError, NameError
    # Most actions have some loop, and its first run after a restore is slow however little it does.
    _hot_steps = 40_000

    def __init__(self, name: str, found: LoopFinding, function: FunctionType, switch: Switch, watch: Watch) -> None:
        loop = found.loop
        self.imports: dict[str, object] = dict.fromkeys(map(imported_name, loop.imports))
        source = LoopSource(name, function, loop.function, [], self.imports, loop.assigned_globals)
        source.reads_shared, source.writes_shared = loop.reads_shared, loop.writes_shared
        source.has_places, source.compares_identity = bool(loop.places), found.module.compares_identity
        super().__init__(source, switch, watch)
        self._loop = loop
        self._first_root = len(loop.variables) + len(loop.heads)
        self._places = [
            (place, self._first_root + loop.roots.index(place.root), str(place) in loop.outputs)
            for place in loop.places
        ]
        self._call_steps = 24 + 2 * len(loop.outputs) + 50 * sum(len(place.steps) for place in loop.places)

    def run_with_places(self, *arguments: object) -> Any:
        owners: list[object] = []
        if not self.natives or (values := self._read_places(arguments, owners)) is None:
            return ...
        if any(native.needs_owners for native in self.natives):
            return self.run(*values, [owner if type(owner) is dict else own_attributes(owner) for owner in owners])
        return self.run(*values)

    def _values(self, arguments: tuple[object, ...]) -> tuple[object, ...] | None:
        return self._read_places(arguments, [])

    def _read_places(self, arguments: tuple[object, ...], owners: list[object]) -> tuple[object, ...] | None:
        try:
            found = [place.read(arguments[at], owners, assigned=assigned) for place, at, assigned in self._places]
        except Unreachable:
            return None
        return (*arguments[: self._first_root], *found)

    def foresee_imports(self) -> None:
        """Find what the function's imports are going to give, as far as the modules are loaded."""
        for name, origin in self._loop.imports.items():
            origin = resolve_name(origin, self.source.function.__globals__.get("__package__"))
            module, _, attribute = origin.rpartition(".")
            found = getattr(sys.modules.get(module), "__dict__", {}).get(attribute, sys.modules.get(origin))
            if found is None:
                raise Unsupported(f"uses {origin}, which is not imported until the action runs")
            self.imports[imported_name(name)] = found


def signature_of(arguments: tuple[object, ...], named: dict[str, object], *, thorough: bool) -> str:
    text = ",".join(signatures.describe(argument, thorough=thorough) for argument in arguments)
    for name, value in named.items():
        # A global that is left out is compiled for the type that it has after loading.
        entry = f";{name}={signatures.describe(value, thorough=thorough)}"
        if len((text + entry).encode()) <= signatures.MAX_BYTES:
            text += entry
    if len(text) > signatures.MAX_BYTES:
        raise Unsupported("the signature is too long")
    return text
