"""Follows an action from its loading to its snapshot, and then makes each clone its own."""

from collections.abc import Callable, Container
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ..interpreter import PYPY
from . import preload
from .draws import Draws
from .forked import Forked
from .generators import Generators
from .identity import Identity
from .plan import Plan

if TYPE_CHECKING or not PYPY:
    from .gate import Gate
else:
    from .pypy_gate import Gate


class Watch:
    def __init__(self, identity: Identity, accepts_sharing: bool) -> None:
        """Start watching."""
        self._identity = identity
        self._generators = Generators()
        self._draws = Draws(self._generators.stdlib.is_seeded, accepts_sharing)
        self._forked = Forked()
        self._generators.on_import |= {"multiprocessing.process": identity.watch_key, "_ssl": self._draws.watch_openssl}
        identity.on_read = self._draws.note
        for watcher in (preload, self._generators, self._draws, self._forked):
            watcher.watch()

    def undisturbed(self) -> AbstractContextManager[None]:
        return self._generators.undisturbed()

    def next_activation(self) -> None:
        self._draws.next_activation()

    def step_back(self) -> None:
        """Leave the import system and `os` as a clone finds them. What is loaded after this needs `foresee`."""
        self._forked.stop_watching()
        self._generators.ignore_imports()

    def foresee(self) -> Callable[[Container[str]], str]:
        """For a forked child. The result says what harm the modules that it has loaded since would do to a snapshot."""
        preload.watch()
        self._draws.forget()

        def harm(modules: Container[str]) -> str:
            # `_ssl` is only watched for draws, and none of the action's code runs before the snapshot any more.
            if any(name in modules for name in self._generators.on_import if name != "_ssl"):
                return "its generators would not be renewed"
            plan = self._generators.plan()
            self._draws.finish(plan)
            return "; ".join(plan.unsafe) or plan.warning or ("it needs a repair" if plan.repairs else "")

        return harm

    def hold(self) -> Plan:
        """Stop the action's threads, and plan what a clone does. Until `release`, wait for no lock of the action's."""
        self._forked.before_snapshot()
        self._gate = Gate()
        plan = self._plan = self._generators.plan()
        plan.unsafe[:0] = self._gate.unsafe
        self._draws.finish(plan)
        self._identity.finish(plan)
        return plan

    def release(self, host_name: bytes) -> None:
        """Let the action's code run, in a clone that has been reseeded."""
        self._identity.assume(host_name)
        if self._forked.has_handlers:
            self._gate.open_soon()
        self._forked.after_restore()
        for repair in self._plan.repairs:
            repair()
        self._gate.open()
