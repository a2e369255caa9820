"""The object that annotated code drives through its three steps: JIT, snapshot, then activations."""

import gc
from collections.abc import Iterator

from . import activation, logs
from .action import Action
from .channel import Channel, Header, Prefix
from .clones.watch import Watch
from .failure import Failure, loading
from .jit import JitStep
from .rehearsal import rehearse_activation

Frame = tuple[Prefix, Header, bytes]


class Platform:
    def __init__(self, control: Channel, runs: Channel, action: Action, jit: JitStep, watch: Watch | None) -> None:
        """`watch` has followed the action's loading, and is None if no snapshot is to be taken."""
        self._control = control
        self._runs = runs
        self._action = action
        self._jit = jit
        self._watch = watch

    def jit(self) -> None:
        if self._watch:
            with self._watch.undisturbed():
                self._jit.run()

    def snapshot(self) -> None:
        """Make the hypercall. It returns in each clone."""
        if not self._watch:
            return
        if before := self._action.hook("beforeSnapshot", "before_snapshot"):
            with loading("the beforeSnapshot hook: "):
                before()
        after = self._action.hook("afterRestore", "after_restore")
        announce_entry = self._control.prepare(b"entering")
        gc.collect()
        logs.flush()

        plan = self._watch.hold()
        unsafe = "; ".join(dict.fromkeys(plan.unsafe))
        if plan.warning:
            logs.warn(plan.warning)
        logs.flush(replacements=False)
        # The collector writes to every object that it visits, which would unshare most of a clone's heap.
        gc.freeze()
        self._control.send(b"hypercall", {**self._jit.report(), "afterRestore": bool(after), "unsafe": unsafe})

        _, resume, host_name = self._control.receive()
        plan.reseed()
        while resume and resume["probe"]:
            rehearse_activation()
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

    def activations(self) -> Iterator[Frame]:
        while True:
            yield self._runs.receive()

    def call(self, entry: activation.Entry, frame: Frame) -> None:
        prefix, _, request = frame
        entered, header, body = activation.run(entry, request)
        if profile := self._jit.observations():
            header["profile"] = profile
        logs.flush()
        self._runs.send(b"result", header, body, prefix[2], entered)
