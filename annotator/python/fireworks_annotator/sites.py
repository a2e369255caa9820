"""A site is a function or loop that may be compiled. The hooked code tries it, and it observes the interpreted runs."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import resolve_name
from types import FrameType, FunctionType
from typing import Any

from .analysis import LoopFinding
from .children import CHILDREN
from .compiler import LoopSource, Native, Source, Unsupported, aliases, data_globals, imported_name, signatures
from .places import Unreachable, own_attributes
from .stopwatch import Start, Stopwatch
from .switch import Switch

MAX_SIGNATURES = 4
# Starts the signature of a loop that ran where nothing around it could be compiled.
ALONE = "alone: "
# How many interpreted calls are watched in one activation. A site that uses them up counts as called often.
_WATCHED_CALLS = 128
# After this many that were too short to gain, or whose signature is no news, only every eighth is timed.
_DULL_CALLS = 16
# Times are in the steps of stopwatch.py.
_COPY_STEPS = 0.25
# Calls that take this long are still sampled after that, as later ones may have other types.
_SAMPLED_STEPS = 40
# Arguments up to the first weight cost next to nothing to copy, and up to the second to keep alive for a call.
_SMALL_WEIGHT, _HELD_WEIGHT = 64, 100_000
# Nearly every handler loops over these a little, which is not worth Numba's memory.
_COMMON = re.compile(r"\b(str|bytes|dict|defaultdict|Counter|set|frozenset)\b")
_FUNCTION_NAME = re.compile(r"\bdef\[([^]]*)")
# The guards that concern what is handed over and not the work, so that a loop further in may get past them.
_ENTRY_GUARDS = frozenset({"signature", "patched", "alias", "threads", "cost", "memory"})


@dataclass
class Watch:
    """What the sites of one action share."""

    sources: dict[FunctionType, Source] = field(default_factory=dict)
    # The sites at which the interpreter has run since the last review.
    active: list["Site"] = field(default_factory=list)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    warming: bool = False
    # Whether a warm-up has to show that code on text and tables is hot.
    thrifty: bool = False
    # The modules and functions that a signature may name, once loading is over. An activation may make others, and name
    # them after its values.
    names: set[str] | None = None


@dataclass
class Tally:
    """The interpreted calls of one signature."""

    signature: str
    calls: int = 0
    steps: float = 0.0
    longest: float = 0.0
    # How much there was to copy in all of them, and in the last one that was looked at.
    weight: float = 0.0
    latest_weight: float = 0.0
    # The arguments of the first, while it runs.
    values: tuple[object, ...] = ()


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
        self.timed: dict[FrameType, tuple[Tally, Start]] = {}
        self._watch = watch
        self.reset()

    def reset(self) -> None:
        """Start counting afresh."""
        self.tallies: dict[str, Tally] = {}
        # The tally that the last look at arguments of the same classes has led to.
        self._recent: dict[tuple[int, ...], Tally | None] = {}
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
        if self.natives and (native := self._tripped()):
            self._note_trip(native)
            if native.guard != "alias" or native.signature.endswith(aliases.MARK):
                return
        self._watched += 1
        if self._watched >= _WATCHED_CALLS and not self._sample():
            return
        key = tuple(map(id, map(type, arguments)))
        tally = self._recent.get(key)
        # Looking inside lists is the dear part. If that may pay, it is repeated at the second, fourth call and so on.
        if key not in self._recent or (self._watched.bit_count() == 1 and (not tally or self._pays(tally))):
            tally = self._recent[key] = self._look_at(self._values(arguments))
        if tally is None:
            self.missed = True
            self.failures = dict.fromkeys(self.natives, "signature") | self.failures
            # Such calls are seldom followed by others.
            self._watched += _WATCHED_CALLS // 16
            return
        is_dull = tally.signature in self.known or tally.steps < self._call_steps * tally.calls
        if is_dull and tally.calls >= _DULL_CALLS:
            self._next_look = self._watched + 7
        tally.calls += 1
        tally.weight += tally.latest_weight
        self.timed[sys._getframe(1)] = tally, self._watch.stopwatch.start()

    def leave(self) -> None:
        if call := self.timed.pop(sys._getframe(1), None):
            tally, began = call
            steps = self._watch.stopwatch.steps_since(began)
            tally.steps += steps
            tally.longest = max(tally.longest, steps)
            if tally.values:
                self._look_again(tally)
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
        # Another thread may add to them meanwhile.
        tallies = list(self.tallies.values())
        if any(self._is_wanted(tally) and tally.steps > _SAMPLED_STEPS * tally.calls for tally in tallies):
            self._next_look = self._watched + self._watched // 8
            self._recent.clear()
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

    def _signature(self, values: tuple[object, ...], named: dict[str, object], *, thorough: bool) -> str:
        if (names := self._watch.names) is None:
            return signature_of(values, named, thorough=thorough)
        named = {name: value for name, value in named.items() if "." not in name or name.rpartition(".")[0] in names}
        text = signature_of(values, named, thorough=thorough)
        if not names.issuperset(_FUNCTION_NAME.findall(text)):
            raise Unsupported("a function is not a candidate")
        return text

    def _look_at(self, values: tuple[object, ...] | None) -> Tally | None:
        """The tally for these values, unless they cannot be compiled for."""
        if values is None:
            return None
        try:
            named = data_globals(self.source, self._watch.sources)
            everything = (*values, *named.values())
            mark = aliases.MARK * (self.tripped() == "alias" or aliases.are_seen(everything))
            text = self._signature(values, named, thorough=False) + mark
            compiled = [native.signature for native in self.natives]
            if text in compiled:
                # Compiled code has just turned these arguments down, so the sample missed something.
                text = self._signature(values, named, thorough=True) + mark
        except Unsupported:
            return None
        if text in compiled:
            return None
        text = ALONE * bool(self.around and all(site.missed for site in self.around)) + text
        self.missed |= text not in self.known and len(self.known) >= MAX_SIGNATURES
        tally = self.tallies.setdefault(text, Tally(text))
        tally.latest_weight = sum(map(signatures.weight, everything))
        if not tally.calls and text not in self.known and _SMALL_WEIGHT < tally.latest_weight < _HELD_WEIGHT:
            tally.values = values
        return tally

    def _look_again(self, tally: Tally) -> None:
        """After a first call that was long enough to pay for it, look for a rare type that the sample has missed."""
        values, tally.values = tally.values, ()
        if tally.steps > max(self._hot_steps, 8 * tally.weight):
            with suppress(Unsupported):
                named = data_globals(self.source, self._watch.sources)
                sampled = self._signature(values, named, thorough=False)
                # Otherwise the call has changed the types.
                if tally.signature.removeprefix(ALONE).removesuffix(aliases.MARK) == sampled:
                    tally.signature = tally.signature.replace(sampled, self._signature(values, named, thorough=True))

    def _pays(self, tally: Tally) -> bool:
        # Among many short calls, one that the collector has interrupted would decide.
        are_many = self._watched >= _WATCHED_CALLS // 2 and tally.calls >= _DULL_CALLS
        steps = tally.steps - tally.longest * are_many
        return steps > 2 * tally.weight * _COPY_STEPS + self._call_steps * tally.calls

    def _is_wanted(self, tally: Tally) -> bool:
        if tally.signature in self.known or len(self.known) >= MAX_SIGNATURES:
            return False
        often = self._watched >= _WATCHED_CALLS
        is_common = self._watch.thrifty and _COMMON.search(tally.signature)
        if self._watch.warming and not is_common and not (often and isinstance(self, LoopSite)):
            # A warm-up's input may be tiny, so only copying that outweighs the work counts against it.
            return tally.steps > tally.weight * _COPY_STEPS or tally.weight < _SMALL_WEIGHT * tally.calls
        return (often or tally.steps > self._hot_steps) and self._pays(tally)

    def learn(self, signature: str) -> bool:
        """Note a signature, and say whether it is new and there is room for it."""
        if is_new := signature not in self.known and len(self.known) < MAX_SIGNATURES:
            self.known.add(signature)
        return is_new

    def review(self) -> list[str]:
        """End an activation: return the new signatures that are worth compiling."""
        tallies = list(self.tallies.values())
        found = [one.signature for one in tallies if self._is_wanted(one) and self.learn(one.signature)]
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
        source.place_steps = sum(len(place.steps) for place in loop.places)
        super().__init__(source, switch, watch)
        self._loop = loop
        self._was_tried = True
        self._first_root = len(loop.variables) + len(loop.heads)
        self._places = [
            (place, self._first_root + loop.roots.index(place.root), str(place) in loop.outputs)
            for place in loop.places
        ]
        self._call_steps = 40 + 2 * len(loop.outputs) + 100 * source.place_steps

    def run_with_places(self, *arguments: object) -> Any:
        owners: list[object] = []
        values = self._read_places(arguments, owners) if self.natives else None
        self._was_tried = values is not None
        if values is None:
            return ...
        if any(native.needs_owners for native in self.natives):
            return self.run(*values, [owner if type(owner) is dict else own_attributes(owner) for owner in owners])
        return self.run(*values)

    def _tripped(self) -> Native | None:
        return super()._tripped() if self._was_tried else None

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


def rehearse() -> None:
    """Have Python specialise the code that looks at arguments before the snapshot, so that no clone has to."""
    values = (1, 0.5, "a", [[1]], (1, 2), {"a": 1})
    for _ in range(16):
        signature_of(values, {}, thorough=False)
        aliases.are_seen(values)
        sum(map(signatures.weight, values))
