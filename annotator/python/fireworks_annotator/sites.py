"""A site is one marked function: it switches the function between its plain and its hooked code, and observes it.

The function object is never wrapped. Only its `__code__` changes, so its identity, signature, tracebacks and stack
depth stay the user's, and a function that is not being watched or compiled costs nothing. Whoever asks for its
`__code__`, to copy, pickle or inspect it, gets the user's own.
"""

import ast
import copy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from types import CodeType, FrameType, FunctionType
from typing import Any

from . import syntax
from .compiler import Native, Source, Unsupported, data_globals, signatures
from .disguise import disguise

# The constant is replaced in the compiled code. Near the recursion limit the hooks themselves may not fit on the stack,
# and the body must still get its turn. They leave no variable behind, which `locals()` would show.
_HOOKS = """
try:
    __fireworks_result = "<site>".run({arguments})
    if __fireworks_result is not ...:
        return __fireworks_result
    del __fireworks_result
    "<site>".enter({arguments})
except "<site>".too_deep:
    pass
try:
    pass
finally:
    try:
        "<site>".leave()
    except "<site>".too_deep:
        pass
"""

MAX_SIGNATURES = 4
# How many interpreted calls are watched in one activation. A function that uses them up counts as called often.
_WATCHED_CALLS = 128
# Times are in steps, the time of one turn of a small interpreted loop, so that they hold under emulation too.
_HOT_STEPS = 10_000
_CALL_STEPS = 12
_COPY_STEPS = 0.25


@dataclass
class Tally:
    """The interpreted calls of one signature."""

    calls: int = 0
    seconds: float = 0.0
    weight: float = 0.0


def _not_compiled(*arguments: object) -> Any:
    return ...


class Site:
    too_deep = RecursionError

    def __init__(self, name: str, source: Source, sources: dict[FunctionType, Source], active: list["Site"]) -> None:
        self.name = name
        self.source = source
        # Returns the call's result, or `...` if the interpreter has to make the call.
        self.run: Callable[..., Any] = _not_compiled
        self.natives: list[Native] = []
        # The signatures that have been compiled, refused or reported.
        self.known: set[str] = set()
        self.tallies: dict[str, Tally] = {}
        self._sources = sources
        self._active = active
        self._watched = 0
        self._trips = 0
        self._returns_before = 0
        self._described: dict[tuple[int, ...], tuple[str, float] | None] = {}
        # The watched calls that are under way, each with when it began.
        self._timed: dict[FrameType, tuple[Tally, float]] = {}

    def hook(self) -> None:
        self._switch(self._hooked)

    def unhook(self) -> None:
        self._switch(self.source.codes[0])

    def _switch(self, code: CodeType) -> None:
        # Code that the user has put there stays.
        if self.source.function.__code__ is self.source.codes[0]:
            self.source.function.__code__ = code

    @cached_property
    def _hooked(self) -> CodeType:
        plain = self.source.codes[0]
        node = copy.copy(self.source.node)
        hooks = ast.parse(_HOOKS.format(arguments=", ".join(syntax.parameters(node))))
        placeholder = f"<site {id(self)}>"
        for part in ast.walk(hooks):
            ast.copy_location(part, node)
            if isinstance(part, ast.Constant) and part.value == "<site>":
                part.value = placeholder
        watched = hooks.body[-1]
        assert isinstance(watched, ast.Try)
        watched.body, node.body, node.decorator_list = node.body, hooks.body, []
        with syntax.quietly():
            module = compile(ast.Module([node], []), plain.co_filename, "exec", dont_inherit=True)
        code = [const for const in module.co_consts if isinstance(const, CodeType) and const.co_name == node.name][-1]
        constants = tuple(self if type(const) is str and const == placeholder else const for const in code.co_consts)
        self.source.codes.append(code.replace(co_consts=constants))
        disguise(self.source.codes[-1], plain)
        return self.source.codes[-1]

    def enter(self, *arguments: object) -> None:
        """Called before the interpreter runs the body."""
        if not self._watched and not self._trips:
            self._active.append(self)
        if guard := self.tripped():
            self._trips += 1
            if guard == "cost" or self._trips > 3 + (self._returns() - self._returns_before) // 4:
                self.unhook()
            return
        self._watched += 1
        if self._watched >= _WATCHED_CALLS:
            # Where other signatures are compiled, the hooks stay for as long as those calls keep up with these.
            if self._watched >= _WATCHED_CALLS + self._returns() - self._returns_before:
                self.unhook()
            return
        key = tuple(map(id, map(type, arguments)))
        # Looking inside lists is the dear part, so it is done at the first, second, fourth call and so on.
        if key not in self._described or self._watched.bit_count() == 1:
            self._described[key] = self._describe(arguments)
        if (described := self._described[key]) is None:
            return
        tally = self.tallies.setdefault(described[0], Tally())
        tally.calls += 1
        tally.weight += described[1]
        self._timed[sys._getframe(1)] = tally, perf_counter()

    def tripped(self) -> str:
        """The guard that ended the last compiled call, unless no signature fitted."""
        return next((native.guard for native in reversed(self.natives) if native.guard != "signature"), "")

    def leave(self) -> None:
        if self._timed and (call := self._timed.pop(sys._getframe(1), None)):
            call[0].seconds += perf_counter() - call[1]

    def _returns(self) -> int:
        return sum(native.returns for native in self.natives)

    def _describe(self, arguments: tuple[object, ...]) -> tuple[str, float] | None:
        try:
            named = data_globals(self.source, self._sources)
            text = signature_of(arguments, named, thorough=False)
            if any(text == native.signature for native in self.natives):
                # Compiled code has just turned these arguments down, so the sample missed something.
                text = signature_of(arguments, named, thorough=True)
            return text, sum(map(signatures.weight, (*arguments, *named.values())))
        except Unsupported:
            return None

    def review(self, step: float, *, warm_up: bool) -> list[str]:
        """End an activation: return the new signatures that are worth compiling, and start counting afresh."""
        often = self._watched >= _WATCHED_CALLS
        found = []
        for signature, tally in self.tallies.items():
            steps = tally.seconds / step
            copying = tally.weight * _COPY_STEPS
            if warm_up:
                # A warm-up's input may be tiny, so only copying that outweighs the work counts against it.
                worth = steps > copying or tally.weight < 64 * tally.calls
            else:
                worth = (often or steps > _HOT_STEPS) and steps > 2 * copying + _CALL_STEPS * tally.calls
            if worth and signature not in self.known and len(self.known) < MAX_SIGNATURES:
                self.known.add(signature)
                found.append(signature)
        self.tallies = {}
        self._watched = self._trips = 0
        self._returns_before = self._returns()
        return found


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
