"""The part of making a snapshot that is about imports. If it fails, the action imports its modules itself."""

from collections.abc import Callable
from time import monotonic

from .. import logs
from ..channel import MOST_NOTES, Header
from ..clones.heap import anonymous_bytes
from ..clones.watch import Watch
from . import bytecode
from .ahead import Ahead
from .hook import Hook

# The agent allows six minutes for all that follows loading.
_LEARNED_SECONDS = 60
# For files that no activation is known to need.
_GUESSING_SECONDS = 0.5


class ImportStep:
    def __init__(self, root: str, load: Header) -> None:
        self._root = root
        self._learned = [name for name in load.get("learned") or () if isinstance(name, str)]
        # Real activations have loaded what they need.
        self._works_ahead = bool(load.get("jit") and not load.get("traffic"))
        self._ahead = Ahead(self._learned)
        self.hook = Hook(self._learned, bool(load.get("learn")))
        self.overhead_bytes = 0

    def run(self, watch: Watch, keep_own: Callable[[str], bool]) -> None:
        if self._works_ahead:
            before, deadline = anonymous_bytes(), monotonic() + _LEARNED_SECONDS
            try:
                compiler = bytecode.Compiler(self._root, keep_own)
                self.overhead_bytes += compiler.compile(compiler.sources_of(self._ahead.modules), deadline)
                self.overhead_bytes += compiler.compile(compiler.other_sources(), monotonic() + _GUESSING_SECONDS)
                self._ahead.load(watch, deadline)
            except Exception as error:
                logs.warn(f"Modules could not be loaded ahead, so activations load them: {logs.describe(error)}")
            if self.overhead_bytes or self._ahead.units:
                self.overhead_bytes += max(0, anonymous_bytes() - before)

    def notes(self) -> Header:
        """For `fireworks explain`."""
        refused = [{"name": name, "reason": reason} for name, reason in self._ahead.refusals.items()]
        return {"preloaded": list(self._ahead.units)[:MOST_NOTES], "notPreloaded": refused[:MOST_NOTES]}

    def rehearse(self) -> None:
        """Touch the pages that an import will, in a standby clone."""
        for unit in self._ahead.units.values():
            unit.holds()

    def seal(self) -> None:
        """Call last before the hypercall."""
        self.hook.install(self._ahead.units)
        self._ahead.seal()
