"""Keeps the action's signal handlers and the launcher's work for clones out of each other's way."""

import signal
import sys
from types import FrameType


class HeldSignals:
    """No handler runs between the hypercall and the end of reseeding."""

    def __init__(self) -> None:
        self._missed: list[int] = []
        self._handlers = {
            number: signal.signal(number, lambda number, _: self._missed.append(number))
            for number in signal.valid_signals()
            if callable(handler := signal.getsignal(number)) and handler is not signal.default_int_handler
        }

    def release(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        for missed in set(self._missed):
            signal.raise_signal(missed)


def raise_outside(error: BaseException) -> None:
    """A handler may raise inside a callback from C, which would drop the error. Raise it in the action."""

    def throw(frame: FrameType, *_: object) -> None:
        if frame.f_globals.get("__package__") != __package__:
            # This also removes the profiler.
            raise error

    if not isinstance(error, RecursionError):
        sys.setprofile(throw)
