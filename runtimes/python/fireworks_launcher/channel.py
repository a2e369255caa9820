"""Frames to and from the guest agent."""

import json
import os
import struct
import sys
from typing import Any

Header = dict[str, Any]

_LENGTHS = struct.Struct(">II")


class Channel:
    def __init__(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self._in = open(fd, "rb", closefd=False)
        self._out = open(fd, "wb", closefd=False)

    def send(self, header: Header, body: bytes = b"") -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        head = json.dumps(header).encode()
        self._out.write(_LENGTHS.pack(len(head), len(body)) + head + body)
        self._out.flush()

    def receive(self) -> tuple[Header, bytes]:
        lengths = self._in.read(_LENGTHS.size)
        if len(lengths) < _LENGTHS.size:
            os._exit(0)
        head, body = _LENGTHS.unpack(lengths)
        return json.loads(self._in.read(head)), self._in.read(body)
