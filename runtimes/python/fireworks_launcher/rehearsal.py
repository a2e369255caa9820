"""Runs the launcher's own code before the base snapshot, so that no clone pays for its lazy imports and caches."""

import os
from typing import Any

from fireworks_annotator import annotate

from . import activation
from .channel import Channel

# Python specialises a function's bytecode once it has run eight times.
_ROUNDS = 16
_SOURCE = b"def main(args):\n    return args\n"
_REQUEST = '{"env": {"__FIREWORKS_REHEARSAL": "1"}, "value": {"text": "\\u2603 ☃", "list": [1, 0.5, null]}}'.encode()


def rehearse() -> None:
    scope: dict[str, Any] = {}
    exec(annotate(_SOURCE, "<rehearsal>", "main", jit=False).code, scope)
    reader, writer = os.pipe()
    for _ in range(_ROUNDS):
        Channel(writer).send({"type": "run", "id": "rehearsal"}, _REQUEST)
        Channel(writer).send(*activation.run(scope["main"], Channel(reader).receive()[1]))
        Channel(reader).receive()
    os.close(reader)
    os.close(writer)
    del os.environ["__FIREWORKS_REHEARSAL"]
