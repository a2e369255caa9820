"""Lets a forked child, as of `multiprocessing`, tell the action's process what is hot in it."""

import mmap
import posix
import zlib
from collections.abc import Iterator

_SLOTS, _SLOT_BYTES = 64, 2048


class _Children:
    """The notes are in shared memory, since the action could close a descriptor and reuse its number."""

    def __init__(self) -> None:
        self.in_child = False
        self._memory: mmap.mmap | None = None
        # The launcher takes a handler that is given to `os` for one of the action's.
        posix.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)

    def _before_fork(self) -> None:
        if self._memory is None:
            self._memory = mmap.mmap(-1, 1 + _SLOTS * _SLOT_BYTES)

    def _after_fork(self) -> None:
        self.in_child = True

    def tell(self, name: str, signature: str) -> None:
        """Children take no lock. Equal notes share a slot, and the checksum gives a torn one away."""
        text = f"{name}\n{signature}".encode()
        checksum = zlib.crc32(text)
        note = checksum.to_bytes(4, "little") + text + b"\0"
        if self._memory and len(note) <= _SLOT_BYTES:
            starts = [1 + (checksum + probe) % _SLOTS * _SLOT_BYTES for probe in range(4)]
            free = (start for start in starts if self._memory[start : start + 4] in (bytes(4), note[:4]))
            start = next(free, starts[0])
            self._memory[start : start + len(note)] = note
            self._memory[0] = 1

    def take(self) -> Iterator[list[str]]:
        """The name and the signature in each note."""
        if self._memory and self._memory[0]:
            notes = self._memory[:]
            self._memory[:] = bytes(len(notes))
            for start in range(1, len(notes), _SLOT_BYTES):
                text = notes[start + 4 : start + _SLOT_BYTES].partition(b"\0")[0]
                if text and zlib.crc32(text).to_bytes(4, "little") == notes[start : start + 4]:
                    yield text.decode().split("\n", 1)


CHILDREN = _Children()
