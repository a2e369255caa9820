"""Frames to and from the guest agent."""

import json
import os
import struct
from collections.abc import Callable
from functools import partial

# Bound now, because an action may replace them in `os`, as gevent does.
from os import _exit, read, write
from typing import Any

Header = dict[str, Any]
# The header's and the body's lengths, the ID, a time and the type.
Prefix = tuple[int, int, int, int, bytes]

# The host keeps no more of each list in a hypercall's notes.
MOST_NOTES = 100

_PREFIX = struct.Struct(">IIIq12s")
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

    def send(self, kind: bytes, header: Header | None = None, body: bytes = b"", call: int = 0, ns: int = 0) -> None:
        head = _encode(header).encode() if header else b""
        frame = _PREFIX.pack(len(head), len(body), call, ns, kind) + head + body
        sent = write(self._fd, frame)
        while sent < len(frame):
            sent += write(self._fd, memoryview(frame)[sent:])

    def prepare(self, kind: bytes) -> Callable[[], int]:
        """Encode a frame with no content now, so that a clone only has to write it."""
        return partial(write, self._fd, _PREFIX.pack(0, 0, 0, 0, kind))

    def receive(self) -> tuple[Prefix, Header, bytes]:
        """The next frame. The process ends when the agent hangs up."""
        prefix: Prefix = _PREFIX.unpack(self._read(_PREFIX.size))
        header = _decode(self._read(prefix[0]).decode(errors="replace")) if prefix[0] else {}
        return prefix, header, self._read(prefix[1])

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            part = read(self._fd, size)
            if not part:
                _exit(0)
            parts.append(part)
            size -= len(part)
        return b"".join(parts)
