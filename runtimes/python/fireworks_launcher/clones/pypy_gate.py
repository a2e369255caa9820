"""The gate on PyPy, which cannot stop another thread. So it accepts only threads that nothing but this one can wake."""

import gc
import time
from pathlib import Path

from .preload import other_threads
from .signals import HeldSignals

_POLL_SECONDS = 0.01
_POLLS = 300
_SYS_FUTEX = "202"


class Gate:
    def __init__(self) -> None:
        """Close the gate."""
        self._signals = HeldSignals()
        # A finaliser is the action's code too, and PyPy runs one at any time. This stops them, and full collections.
        self._collecting = gc.isenabled()
        gc.disable()
        self.unsafe: list[str] = []
        if other_threads() and not _settle():
            self.unsafe.append(
                "a thread is at work or waits for the clock or a socket, and PyPy cannot hold it back in a clone."
                " Stop it in beforeSnapshot, and start it again in afterRestore"
            )

    def open_soon(self) -> None:
        """No thread is held back from what wakes it."""

    def open(self) -> None:
        if self._collecting:
            gc.enable()
        self._signals.release()


def _settle() -> bool:
    """Wait until all other threads wait for a lock, and have not woken since the look before."""
    earlier = None
    for _ in range(_POLLS):
        time.sleep(_POLL_SECONDS)
        now = {task: _sleeps_at_lock(task) for task in other_threads()}
        if now == earlier and None not in now.values():
            return True
        earlier = now
    return False


def _sleeps_at_lock(task: str) -> str | None:
    """How often the thread has gone to sleep, if it now waits for a lock with no time limit."""
    try:
        call = Path(f"/proc/self/task/{task}/syscall").read_text().split()
        status = Path(f"/proc/self/task/{task}/status").read_text(errors="replace")
    except OSError:
        # It has just ended.
        return None
    # The call's number is followed by its arguments, of which the fourth is the time limit.
    return status.partition("\nvoluntary_ctxt_switches:")[2] if call[0] == _SYS_FUTEX and call[4] == "0x0" else None
