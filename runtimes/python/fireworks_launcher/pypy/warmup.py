"""The JIT step on PyPy, which compiles only what has run often: the warm-up, again and again."""

import ctypes
import json
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from types import CodeType

from .. import activation, logs
from ..action import Action
from ..channel import Channel, Header
from ..clones import preload
from ..clones.heap import anonymous_bytes
from ..shadows import Shadows

# PyPy compiles a function at its 1,619th call, and each other way through it once that has been taken 200 times.
_MAX_ROUNDS = 3000
# Going by the first round gives a slow machine, or a long input, as many rounds as any other.
_TIMES_FIRST_ROUND = 20
_MIN_SECONDS = 5
# The agent allows six minutes for all that follows loading.
_MAX_SECONDS = 120
# An action may keep something of each call.
_MAX_GROWTH = 128 << 20

_contacts = ctypes.c_int.in_dll(preload.library, "fireworks_contacts")


class JitStep:
    def __init__(self, control: Channel, action: Action, shadows: Shadows, load: Header) -> None:
        self._control = control
        self._action = action
        # As requests, so that reading the parameters and writing the result are compiled too.
        self._requests = [json.dumps({"value": value}).encode() for value in load.get("warmup") or ()]
        self._repeats = bool(load.get("jit"))
        self._overhead_bytes = 0

    def annotate(self, source: bytes) -> CodeType:
        return compile(source, str(self._action.path), "exec", dont_inherit=True)

    def run(self) -> None:
        began, ended_children, sound = monotonic(), _ended_children(), []
        for number, request in enumerate(self._requests, 1):
            self._control.send(b"warming")
            problem = self._problem_with(request)
            self._control.send(b"warmed")
            if problem is None:
                sound.append(request)
            else:
                logs.warn(f"Warm-up {number} of {len(self._requests)} failed: {problem}")
        if sound and self._repeats:
            before = anonymous_bytes()
            with _silence():
                cause = self._repeat(sound, began, ended_children, before + _MAX_GROWTH)
            self._overhead_bytes = max(0, anonymous_bytes() - before)
            if cause:
                logs.warn(f"fireworks: the warm-up {cause}, so PyPy may have more to compile in each new VM.")

    def _repeat(self, requests: list[bytes], began: float, ended_children: object, most_bytes: int) -> str:
        """Return why it has stopped early, if it has."""
        first = monotonic() - began
        end = began + min(max(_MIN_SECONDS, _TIMES_FIRST_ROUND * first), _MAX_SECONDS - first)
        for done in range(1, _MAX_ROUNDS):
            if monotonic() > end:
                break
            for request in requests:
                # Nothing outside the VM may see more runs than the user has listed.
                if _contacts.value:
                    return "is not repeated once the action has used the network"
                if _ended_children() != ended_children or _has_children():
                    return "is not repeated once the action has started a process"
                if anonymous_bytes() > most_bytes:
                    return f"had taken {_MAX_GROWTH >> 20} MiB more memory by round {done}"
                if (problem := self._problem_with(request)) is not None:
                    return f"failed in round {done + 1} ({problem})"
        return ""

    def _problem_with(self, request: bytes) -> str | None:
        try:
            _, header, body = activation.run(self._action.entry, request)
        except BaseException as error:
            return logs.describe(error)
        outcome = header or json.loads(body, parse_int=str)
        return str(outcome["error"]) if isinstance(outcome, dict) and "error" in outcome else None

    def report(self) -> Header:
        return {"overheadBytes": self._overhead_bytes}

    def observations(self) -> Header:
        return {}


def _ended_children() -> object:
    """A value that changes whenever a child has been waited for."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


def _has_children() -> bool:
    for task in os.listdir("/proc/self/task"):
        try:
            if Path(f"/proc/self/task/{task}/children").read_bytes():
                return True
        except OSError:
            # The thread has just ended.
            continue
    return False


@contextmanager
def _silence() -> Iterator[None]:
    """The log has the first round's output."""
    logs.flush()
    kept, null = {fd: os.dup(fd) for fd in (1, 2)}, os.open(os.devnull, os.O_WRONLY)
    try:
        for fd in kept:
            os.dup2(null, fd)
        yield
    finally:
        logs.flush()
        for fd, copy in kept.items():
            os.dup2(copy, fd)
            os.close(copy)
        os.close(null)
