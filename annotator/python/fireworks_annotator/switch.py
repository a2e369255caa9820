"""Switches a marked function between its plain and its hooked code.

The function object is never wrapped. Only its `__code__` changes, so its identity, signature, tracebacks and stack
depth stay the user's, and a function that is not being watched or compiled costs nothing. Whoever asks for its
`__code__`, to copy, pickle or inspect it, gets the user's own.
"""

import weakref
from types import CodeType, FunctionType
from typing import Protocol

from . import hooks
from .analysis import Finding, LoopFinding
from .disguise import disguise


class Hooked(Protocol):
    # Whether the hooked code calls it.
    on: bool


class Switch:
    def __init__(self, function: FunctionType, finding: Finding) -> None:
        self.sites: dict[Finding, Hooked] = {}
        # The function's own code and, once it is made, the hooked one.
        self.codes = [function.__code__]
        # The hooked code of the function and of those inside it, by the id of the plain code.
        self._hooked: dict[int, CodeType] = {}
        self._finding = finding
        self._globals = function.__globals__
        self._functions = [(weakref.ref(function), function.__code__)]
        self._on = False

    @property
    def has_closures(self) -> bool:
        loops = (finding for finding in self.sites if isinstance(finding, LoopFinding))
        return any(outer.holder for loop in loops for outer in loop.around())

    def prepare(self) -> None:
        """Make the hooked code. That may fail: for one, the hooks can take it past Python's limit on nested blocks."""
        if not self._hooked:
            for plain, hooked in hooks.hooked_codes(self._finding, self.codes[0], dict(self.sites)):
                disguise(hooked, plain)
                self._hooked[id(plain)] = hooked
            self.codes.append(self._hooked[id(self.codes[0])])

    def adopt(self, functions: list[FunctionType]) -> None:
        """Also switch those of `functions` that the function has made. Later ones get the code that it has then."""
        inner = [one for one in functions if id(one.__code__) in self._hooked and one.__code__ is not self.codes[0]]
        # A copy with other globals is not what the loops are compiled for.
        inner = [one for one in inner if one.__globals__ is self._globals]
        self._functions[1:] = [(weakref.ref(function), function.__code__) for function in inner]
        self._apply()

    def update(self) -> None:
        if self._on != any(site.on for site in self.sites.values()):
            self._on = not self._on
            self._apply()

    def _apply(self) -> None:
        for reference, plain in self._functions:
            # Code that the user has put there stays.
            if (function := reference()) and function.__code__ is plain:
                function.__code__ = self._hooked[id(plain)] if self._on else plain
