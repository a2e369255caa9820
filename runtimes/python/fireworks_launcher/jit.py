"""The JIT step: the warm-up, and the annotator's compiler, whose failures leave the action running as written."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType

from fireworks_annotator import Jit, annotate

from . import activation, logs
from .action import Action
from .channel import MOST_NOTES, Channel, Header
from .shadows import Shadows


class JitStep:
    def __init__(self, control: Channel, action: Action, shadows: Shadows, load: Header) -> None:
        self._control = control
        self._action = action
        self._shadows = shadows
        self._inputs = list(load.get("warmup") or ())
        self._jit: Jit | None = None
        self._compiled: list[str] = []
        if load.get("jit"):
            with self._optional():
                self._jit = Jit(str(action.root), load.get("profile") or [], load.get("verdicts") or [])
                self._jit.install()

    def annotate(self, source: bytes) -> CodeType:
        """The entry file's code. It is marked for compiling only if the compiler is installed to read the marks."""
        with self._shadows.other_side():
            return annotate(source, str(self._action.path), self._action.entry_name, jit=bool(self._jit)).code

    def run(self) -> None:
        if self._jit:
            warm = self._warm_for_jit if self._inputs else None
            with self._optional():
                self._compiled = self._jit.compile(warm, thrifty=True)
                # Only a user who asked for a warm-up expects logs from this step.
                for refusal in self._jit.refusals if warm else ():
                    logs.warn(_explain(refusal))
        # Inputs remain only if there is no compiler, or if it failed before it got to them.
        self._warm()

    def compile_ahead(self, path: str) -> bool:
        """Have the bytecode of this file at hand for its import, if it is one of the action's own."""
        return bool(self._jit and self._jit.compile_ahead(path))

    def report(self) -> Header:
        """The hypercall's fields."""
        if not self._jit:
            return {}
        return {"jit": self._compiled, "candidates": self._jit.candidates, "overheadBytes": self._jit.overhead_bytes}

    def notes(self) -> Header:
        """For `fireworks explain`."""
        return {"notCompiled": self._jit.omissions(self._compiled)[:MOST_NOTES]} if self._jit else {}

    def observations(self) -> Header:
        """End an activation, and give the fields of its result that say what it has shown."""
        fields: Header = {}
        if self._jit:
            try:
                if profile := self._jit.observations():
                    fields["profile"] = profile
                if verdicts := self._jit.verdicts():
                    fields["verdicts"] = verdicts
            except Exception as error:
                self._give_up(error)
        return fields

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            with self._shadows.other_side():
                yield
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        logs.warn(f"The JIT failed, and the action runs as written: {logs.describe(error)}")
        self._jit = None

    def _warm_for_jit(self) -> None:
        with self._shadows.other_side():
            self._warm()

    def _warm(self) -> None:
        inputs, self._inputs = self._inputs, []
        for number, value in enumerate(inputs, 1):
            self._control.send(b"warming")
            problem = self._problem_with(value)
            self._control.send(b"warmed")
            if problem is not None:
                logs.warn(f"Warm-up {number} of {len(inputs)} failed: {problem}")

    def _problem_with(self, value: object) -> str | None:
        try:
            result = activation.call(self._action.entry, copy.deepcopy(value))
            activation.encode(result)
            return str(result["error"]) if isinstance(result, dict) and "error" in result else None
        except activation.BadResult as error:
            return str(error)
        except BaseException as error:
            return logs.describe(error)


def _explain(refusal: dict[str, str | int]) -> str:
    line = f" (line {refusal['reasonLine']})" if refusal["reasonLine"] else ""
    return f"{refusal['function']}({refusal['signature']}) stays interpreted: {refusal['reason']}{line}"
