"""The launcher's life, from `ready` to the last activation."""

import gc
import json
import os
import random
import sys
import time
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

from fireworks_annotator import Jit, annotate, report

from .channel import Channel, Header


class Platform:
    def __init__(self, control: Channel, runs: Channel, load: Header) -> None:
        self._control, self._runs, self._load = control, runs, load
        self._jit = Jit(load["dir"], load.get("profile") or []) if load.get("jit") else None
        self._compiled: list[str] = []
        self.entry: Callable[[Any], Any] = dict
        if self._jit:
            self._jit.install()

    def _warm(self) -> None:
        for value in self._load.get("warmup") or []:
            try:
                self.entry(value)
            except Exception:
                traceback.print_exc()

    def jit(self) -> None:
        if self._jit:
            self._compiled = self._jit.compile(self._warm if self._load.get("warmup") else None)
        elif self._load.get("snapshot"):
            self._warm()

    def snapshot(self) -> None:
        if not self._load.get("snapshot"):
            return
        gc.freeze()
        self._control.send({
            "type": "hypercall",
            "jit": self._compiled,
            "candidates": self._jit.candidates if self._jit else 0,
            "overheadBytes": self._jit.overhead_bytes if self._jit else 0,
        })
        resume, _ = self._control.receive()
        random.seed()
        if resume.get("probe"):
            self._control.send({"type": "alive"})
            self._control.receive()

    def activations(self) -> Iterator[tuple[Header, bytes]]:
        while True:
            yield self._runs.receive()

    def call(self, entry: Callable[[Any], Any], activation: tuple[Header, bytes]) -> None:
        request = json.loads(activation[1])
        os.environ.update(request.get("env") or {})
        header: Header = {"type": "result", "id": activation[0].get("id"), "enteredNs": str(time.monotonic_ns())}
        try:
            result = entry(request.get("value", {}))
        except Exception as error:
            traceback.print_exc()
            result = {"error": str(error)}
        if self._jit:
            header["profile"] = self._jit.observations()
        if isinstance(result, dict | list):
            self._runs.send(header, json.dumps(result).encode())
        else:
            self._runs.send(header | {"error": "The action did not return a dictionary or array."})


def run() -> None:
    control, runs = Channel(3), Channel(4)
    gc.freeze()
    control.send({"type": "ready"})
    order, _ = control.receive()
    path = os.path.join(order["dir"], "__main__.py")
    name = order.get("main") or "main"
    try:
        with open(path, "rb") as file:
            annotation = annotate(file.read(), path, name, jit=bool(order.get("jit")))
        if order["type"] == "annotate":
            control.send({"type": "annotated", "functions": report(order["dir"])}, annotation.source.encode())
            control.receive()
            return
        random.seed()
        os.environ.update(order.get("env") or {})
        os.chdir(order["dir"])
        sys.path.insert(0, order["dir"])
        platform = Platform(control, runs, order)
        module = sys.modules["main__"] = types.ModuleType("main__")
        module.__file__ = path
        exec(annotation.code, vars(module))
        platform.entry = getattr(module, name)
    except Exception as error:
        traceback.print_exc()
        control.send({"type": "failed", "error": f"Initialization has failed due to: {error}"})
        return
    control.send({"type": "loaded"})
    vars(module)["__fireworks_main"](platform)
