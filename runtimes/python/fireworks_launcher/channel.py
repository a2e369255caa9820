"""Frames to and from the guest agent."""

import json
import os
import struct

# Bound now, because an action may replace them in `os`, as gevent does.
from os import _exit, read, write
from typing import Any

Header = dict[str, Any]

_LENGTHS = struct.Struct(">II")
_encode = json.JSONEncoder(separators=(",", ":")).encode
_decode = json.JSONDecoder().decode


class Channel:
    """Unbuffered, so that neither a snapshot nor a forked child ever holds part of a later frame."""

    def __init__(self, fd: int) -> None:
        self._fd = fd

    def hide_from_children(self) -> None:
        os.set_inheritable(self._fd, False)
        os.register_at_fork(after_in_child=self._disconnect)

    def _disconnect(self) -> None:
        # A forked child that returns from the entry point then answers nobody, reads the end of the file and exits.
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, self._fd, inheritable=False)
        os.close(null)

    def send(self, header: Header, body: bytes = b"") -> None:
        head = _encode(header).encode()
        rest = memoryview(_LENGTHS.pack(len(head), len(body)) + head + body)
        while rest:
            rest = rest[write(self._fd, rest) :]

    def receive(self) -> tuple[Header, bytes]:
        """The next frame. The process ends when the agent hangs up."""
        head, body = _LENGTHS.unpack(self._read(_LENGTHS.size))
        frame = self._read(head + body)
        return _decode(frame[:head].decode(errors="replace")), frame[head:]

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            part = read(self._fd, size)
            if not part:
                _exit(0)
            parts.append(part)
            size -= len(part)
        return b"".join(parts)
