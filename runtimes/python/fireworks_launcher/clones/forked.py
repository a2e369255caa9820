"""Makes a clone look like a forked child: its process ID is not the one that loading saw, and fork handlers run."""

import os
import sys
from collections.abc import Callable
from functools import partial

from .. import logs
from . import preload
from .origins import is_standard

Handler = Callable[[], object]


class Forked:
    """The standard library sees no fork. Its threads and event loops live on, and its generators are reseeded apart."""

    def __init__(self) -> None:
        self._before: list[Handler] = []
        self._in_child: list[Handler] = []
        self._native = False
        self._real_getpid, self._real_register = os.getpid, os.register_at_fork
        # Like the functions that they stand for, these do not become methods when a class holds them.
        self._stand_ins = {"getpid": partial(self._getpid), "register_at_fork": partial(self._register)}

    def watch(self) -> None:
        vars(os).update(self._stand_ins)

    def _getpid(self) -> int:
        if is_standard(sys._getframe(1).f_code.co_filename):
            return self._real_getpid()
        pid: int = preload.library.fireworks_pid_at_load()
        return pid

    def _register(self, **handlers: Handler) -> None:
        self._real_register(**handlers)
        if not is_standard(sys._getframe(1).f_code.co_filename):
            self._before += filter(None, [handlers.get("before")])
            self._in_child += filter(None, [handlers.get("after_in_child")])

    def stop_watching(self) -> None:
        for name, real in (("getpid", self._real_getpid), ("register_at_fork", self._real_register)):
            if vars(os)[name] is self._stand_ins[name]:
                vars(os)[name] = real

    def before_snapshot(self) -> None:
        """Call while the action's threads still run, since a handler may wait for them."""
        self.stop_watching()
        _run(self._before[::-1])
        self._native = preload.library.fireworks_before_snapshot(not preload.other_threads())

    @property
    def has_handlers(self) -> bool:
        return bool(self._in_child)

    def after_restore(self) -> None:
        if self._native:
            preload.library.fireworks_after_restore()
        _run(self._in_child)


def _run(handlers: list[Handler]) -> None:
    for handler in tuple(handlers):
        try:
            handler()
        except Exception as error:
            # A fork goes on too.
            logs.print_traceback(error)
