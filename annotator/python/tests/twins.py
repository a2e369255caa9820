"""Loads one source twice, as written and annotated, and compares everything that a caller can see of a call."""

import copy
import ctypes
import itertools
import marshal
import random
import sys
import warnings
from collections import Counter, deque
from types import ModuleType

import numpy as np
from fireworks_annotator import Jit, annotate
from fireworks_annotator.compiler import data_globals
from fireworks_annotator.hooks import passed
from fireworks_annotator.sites import signature_of

FILENAME = "/action/__main__.py"


def picture(value, seen):
    """A value's exact types and bits, and which of its containers are the same one."""
    if isinstance(value, list | np.ndarray | dict | set | deque | bytearray):
        if id(value) in seen:
            return "same as", seen[id(value)][0]
        seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, repr(value.tolist())
    if isinstance(value, list) and len(value) > 10_000:
        return len(value), picture(value[:100], seen)
    if isinstance(value, dict):
        return type(value), getattr(value, "default_factory", None), picture(tuple(value.items()), seen)
    if isinstance(value, set | frozenset):
        # The counts of its table, its size and where `pop` goes on decide the order that it will have later.
        table = [ctypes.c_int64.from_address(id(value) + offset).value for offset in (16, 24, 32, 56)]
        return type(value), table, picture(tuple(value), seen)
    if isinstance(value, list | tuple | deque):
        return type(value), [picture(item, seen) for item in value]
    return type(value), hex(value) if type(value) is int else repr(value)


def lists_in(arguments):
    """Each list, with a copy that holds the same objects. A table's rows would be copied in another way."""
    lists = [value for value in arguments if isinstance(value, list)]
    return [(items, items[:]) for items in lists if not any(isinstance(item, list) for item in items)]


def untouched(lists):
    """The places that still have the very object that they had."""
    return {
        (number, at)
        for number, (items, before) in enumerate(lists)
        for at, (new, old) in enumerate(zip(items, before, strict=False))
        if new is old
    }


def introspect(function):
    code = function.__code__
    return code.co_varnames, code.co_names, code.co_code, marshal.loads(marshal.dumps(code)).co_consts


def outcome(module, name, arguments, seed):
    random.seed(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = getattr(module, name)(*arguments)
        except Exception as error:
            # Where the stack runs out decides this one message.
            result = type(error).__name__, "" if isinstance(error, RecursionError) else str(error)
    data = [value for key, value in vars(module).items() if key.isupper()]
    return picture((arguments, result, data), {}), random.getstate(), [str(warning.message) for warning in caught]


class Twins:
    def __init__(self, source):
        self.source = source
        self.jit = Jit("/action", [])
        self.plain, self.annotated = ModuleType("main__"), ModuleType("main__")
        annotation = annotate(source.encode(), FILENAME, None, jit=True)
        self.functions = annotation.functions
        exec(compile(source, FILENAME, "exec"), vars(self.plain))
        self.jit.install()
        try:
            exec(annotation.code, vars(self.annotated))
        finally:
            self.jit.uninstall()
        # How compiled code ended, by guard. The empty name means that it returned.
        self.endings = Counter()

    def compile(self, name, *examples):
        """Compile `name` for the types of each tuple of arguments. Says whether any was compiled."""
        site = self.jit._sites.get(name)
        if site is None:
            return False
        named = data_globals(site.source, self.jit._sources)
        for example in examples:
            given = tuple(
                value if used else None for value, used in zip(example, passed(site.source.node), strict=True)
            )
            self.jit._profile.append({"function": name, "signature": signature_of(given, named, thorough=True)})
        if name not in self.jit.compile(None):
            return False
        self._count_endings(site)
        return True

    def warm(self, name, *examples):
        """Compile whatever these calls reach, as a warm-up does, and give the names."""

        def calls():
            for module, example in itertools.product((self.plain, self.annotated), examples):
                outcome(module, name, copy.deepcopy(example), 0)

        names = self.jit.compile(calls)
        for site in self.jit._sites.values():
            if site.natives:
                self._count_endings(site)
        return names

    def _count_endings(self, site):
        run = site.run

        def counted(*arguments):
            result = run(*arguments)
            self.endings[site.tripped() or ("signature" if result is ... else "")] += 1
            return result

        site.run = counted

    def check(self, name, arguments, seed=0, duplicate=copy.deepcopy):
        """Make the call both ways, and return how compiled code ended."""
        before = self.endings.copy()
        theirs, ours = duplicate(arguments), duplicate(arguments)
        their_lists, our_lists = lists_in(theirs), lists_in(ours)
        expected = outcome(self.plain, name, theirs, seed)
        actual = outcome(self.annotated, name, ours, seed)
        # An item that one loop moves, and other code moves back, may be a new object.
        if name in self.jit._sites:
            assert untouched(our_lists) >= untouched(their_lists), f"{self.source}\narguments: {arguments!r:.2000}"
        assert introspect(getattr(self.annotated, name)) == introspect(getattr(self.plain, name)), self.source
        self.jit.observations()
        assert actual == expected, f"{self.source}\narguments: {arguments!r:.2000}\n{actual[0]}\n{expected[0]}"
        return set(self.endings - before)

    def set_global(self, name, value):
        for module in (self.plain, self.annotated):
            setattr(module, name, copy.deepcopy(value))

    def unset_global(self, name):
        for module in (self.plain, self.annotated):
            delattr(module, name)

    def explodes(self, name, arguments, seed):
        """Whether the original runs too long, or builds numbers or lists too large, for a test."""
        module = ModuleType("main__")
        exec(compile(self.source, FILENAME, "exec"), vars(module))
        vars(module).update({key: copy.deepcopy(value) for key, value in vars(self.plain).items() if key.isupper()})

        steps = itertools.count()

        def trace(frame, event, argument):
            if frame.f_code.co_filename != FILENAME:
                return None
            if next(steps) > 5000 or any(map(_huge, frame.f_locals.values())):
                raise _Explosion
            return trace

        sys.settrace(trace)
        try:
            outcome(module, name, copy.deepcopy(arguments), seed)
        except _Explosion:
            return True
        finally:
            sys.settrace(None)
        return False


class _Explosion(BaseException):
    pass


def _huge(value):
    if isinstance(value, list | tuple | set | deque | dict):
        return len(value) > 300 or any(map(_huge, value.items() if isinstance(value, dict) else value))
    if isinstance(value, str):
        return len(value) > 2000
    return type(value) is int and value.bit_length() > 1500
