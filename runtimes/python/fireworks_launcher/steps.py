"""The object that annotated code drives through its three steps: JIT, snapshot, then activations."""

import gc
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import activation, interpreter, logs
from .action import Action
from .channel import Channel, Header, Prefix
from .clones.watch import Watch
from .failure import Failure, loading
from .rehearsal import rehearse_activation
from .traffic import output, pools
from .traffic.pending import Pending

if TYPE_CHECKING:
    from .imports.step import ImportStep
    from .jit import JitStep

Frame = tuple[Prefix, Header, bytes]

_OF_ONE_ACTIVATION = ("__OW_ACTIVATION_ID", "__OW_TRANSACTION_ID", "__OW_DEADLINE")


class Platform:
    def __init__(
        self,
        control: Channel,
        runs: Channel,
        action: Action,
        jit: "JitStep",
        imports: "ImportStep | None",
        watch: Watch | None,
        load: Header,
    ) -> None:
        """`watch` has followed the action's loading, and is None if no snapshot is to be taken."""
        self._control = control
        self._runs = runs
        self._action = action
        self._jit = jit
        self._watch = watch
        self._traffic = bool(load.get("traffic"))
        self._imports = imports
        self._news = imports.hook.news if imports else []

    def jit(self) -> None:
        if self._watch:
            with self._watch.undisturbed():
                self._jit.run()

    def snapshot(self) -> None:
        """Make the hypercall. It returns in each clone."""
        if not self._watch:
            return
        pending = self._serve_traffic(self._watch) if self._traffic else None
        if before := self._action.hook("beforeSnapshot", "before_snapshot"):
            with loading(self._action.root, "the beforeSnapshot hook: "):
                before()
        left_over = self._tidy(pending) if pending else []
        after = self._action.hook("afterRestore", "after_restore")
        announce_entry = self._control.prepare(b"entering")
        if self._imports:
            self._imports.run(self._watch, self._jit.compile_ahead)
        gc.collect()
        logs.flush()

        plan = self._watch.hold()
        unsafe = "; ".join(dict.fromkeys(left_over + plan.unsafe))
        if plan.warning:
            logs.warn(plan.warning)
        logs.flush(replacements=False)
        report = {**self._jit.report(), "afterRestore": bool(after), "unsafe": unsafe}
        if self._imports:
            report["notes"] = self._jit.notes() | self._imports.notes()
            if self._imports.overhead_bytes:
                report["overheadBytes"] = report.get("overheadBytes", 0) + self._imports.overhead_bytes
            self._imports.seal()
        # The collector writes to every object that it visits, which would unshare most of a clone's heap.
        interpreter.freeze()
        self._control.send(b"hypercall", report)

        _, resume, host_name = self._control.receive()
        plan.reseed()
        while resume and resume["probe"]:
            rehearse_activation()
            if self._imports:
                self._imports.rehearse()
            self._control.send(b"alive")
            _, resume, host_name = self._control.receive()
        self._watch.release(host_name)
        if after:
            try:
                after()
            except BaseException as error:
                logs.print_traceback(error)
                logs.flush()
                raise Failure(f"The afterRestore hook failed: {logs.describe(error)}") from None
        announce_entry()

    def _serve_traffic(self, watch: Watch) -> Pending:
        pending = Pending()
        # As after a warm-up: one caller's seed must not decide what every clone draws.
        with watch.undisturbed():
            logs.flush()
            self._control.send(b"serving", {"overheadBytes": self._jit.report().get("overheadBytes", 0)})
            while not (frame := self._runs.receive())[0][4].startswith(b"save"):
                watch.next_activation()
                self.call(self._action.entry, frame)
            # Work that is nearly done still has its variables and connections. The rest may be the hook's to stop.
            pending.wait(share=0.1)
        for name in _OF_ONE_ACTIVATION:
            os.environ.pop(name, None)
        return pending

    def _tidy(self, pending: Pending) -> list[str]:
        """Leave nothing of the activations for clones to repeat, or say what is left."""
        if left_over := pending.wait(share=0.9):
            return [left_over]
        output.drain()
        pools.close_idle()
        return []

    def activations(self) -> Iterator[Frame]:
        while True:
            yield self._runs.receive()

    def call(self, entry: activation.Entry, frame: Frame) -> None:
        prefix, _, request = frame
        entered, header, body = activation.run(entry, request)
        header.update(self._jit.observations())
        if self._news and self._imports:
            header["learned"] = self._imports.hook.take()
        logs.flush()
        self._runs.send(b"result", header, body, prefix[2], entered)
