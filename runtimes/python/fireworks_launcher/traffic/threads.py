"""Tells a thread that waits for work from one that has some."""

import linecache
import re
import sys
from _thread import get_ident
from dataclasses import dataclass
from pathlib import Path
from threading import enumerate as all_threads
from traceback import walk_stack
from types import FrameType

from ..clones.origins import is_standard, origin_of

# A `SimpleQueue` waits in C, so only its caller's line shows it.
_TAKES = re.compile(r"\bget\((block|block=True|True)?\)|\biter\([\w.]*\bget,")


@dataclass(frozen=True)
class Sight:
    """A thread at one moment."""

    # Files and lines, from the innermost.
    stack: tuple[tuple[str, int], ...]
    idle: bool
    # How often it has gone to sleep, or None while it runs.
    sleeps: int | None

    @property
    def place(self) -> str:
        file, line = next((site for site in self.stack if not is_standard(site[0])), self.stack[0])
        return f"{origin_of(file).path}:{line}"


def look() -> dict[object, Sight]:
    """The other threads that run Python code. An ID is used again, so the key is the thread's object if it has one."""
    known = {thread.ident: thread for thread in all_threads()}
    sights: dict[object, Sight] = {}
    for ident, frame in sys._current_frames().items():
        if ident != get_ident():
            thread = known.get(ident)
            frames = list(walk_stack(frame))
            stack = tuple((one.f_code.co_filename, line) for one, line in frames)
            idle = _awaits_work([one for one, _ in frames])
            sights[thread or ident] = Sight(stack, idle, _sleeps(thread.native_id) if thread else 0)
    return sights


def _awaits_work(frames: list[FrameType]) -> bool:
    """A wait with a time limit does not count, since the thread may hold something to do when that is over."""
    for frame in frames:
        file = frame.f_code.co_filename
        if not is_standard(file):
            break
        match Path(file).name, frame.f_code.co_name:
            case ("queue.py", "get") | ("base_events.py", "_run_once") if frame is not frames[0]:
                return frames[0].f_code.co_name in ("wait", "select") and frame.f_locals.get("timeout", 0) is None
            case "pool.py", "_wait_for_updates":
                return True
    return bool(_TAKES.search(linecache.getline(frames[0].f_code.co_filename, frames[0].f_lineno or 0)))


def _sleeps(task: int | None) -> int | None:
    try:
        status = Path(f"/proc/self/task/{task}/status").read_bytes()
    except OSError:
        # It has just ended.
        return None
    return None if b"State:\tR" in status else int(status.partition(b"\nvoluntary_ctxt_switches:")[2].split()[0])
