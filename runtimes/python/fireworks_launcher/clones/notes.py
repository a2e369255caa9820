"""A set for what is noted before a snapshot. Real activations can go on for long, so it has a limit."""

from collections.abc import Hashable
from typing import TypeVar

_T = TypeVar("_T", bound=Hashable)
_LIMIT = 100_000


class Notes(dict[_T, None]):
    def add(self, note: _T) -> None:
        if len(self) < _LIMIT:
            self[note] = None

    def problems(self, what: str) -> list[str]:
        """Why the snapshot is unsafe, if notes have been dropped."""
        return [f"more than {_LIMIT:,} {what} before the snapshot, too many to follow"] if len(self) >= _LIMIT else []
