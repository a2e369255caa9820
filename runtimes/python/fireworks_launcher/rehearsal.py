"""Runs the launcher's own code ahead of need: before the base snapshot, and in a standby clone."""

import json
import os

# Bound now, like the encoder below, because an action may replace them.
from os import close, pipe
from typing import Any

from . import activation
from .channel import Channel

_Encoder, _encode = json.JSONEncoder, json.JSONEncoder.encode
# Python specialises a function's bytecode once it has run eight times.
_ROUNDS = 16
_REQUEST = '{"env": {"__FIREWORKS_REHEARSAL": "1"}, "value": {"text": "\\u2603 ☃", "list": [1, 0.5, null]}}'.encode()


def rehearse() -> None:
    for _ in range(_ROUNDS):
        rehearse_activation()


def rehearse_activation() -> None:
    """Take a made-up activation from a frame to a result that goes nowhere. None of the action's code runs."""
    reader, writer = pipe()
    Channel(writer).send(b"run", None, _REQUEST)
    entered, header, body = activation.run(lambda value: value, Channel(reader).receive()[2], _dumps)
    Channel(writer).send(b"result", header, body, 1, entered)
    close(reader)
    close(writer)
    del os.environ["__FIREWORKS_REHEARSAL"]


def _dumps(result: Any) -> str:
    return _encode(_Encoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")), result)
