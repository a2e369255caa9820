"""Finds work that activations have left for later, which every clone would do again."""

import signal
import sys
from time import monotonic, sleep

from .. import logs
from ..clones.heap import instances
from . import threads

PATIENCE_SECONDS = 50.0
_POLL_SECONDS = 0.02
_SETTLING_POLLS = 25
# How long a thread that wakes by the clock is given to take what activations have handed to it.
_TURN_SECONDS = 6.0


class Pending:
    def __init__(self) -> None:
        """Note what loading has left, which a fresh process would do as well."""
        self._threads = threads.look()
        for _ in range(_SETTLING_POLLS if self._threads else 0):
            sleep(_POLL_SECONDS)
            earlier, self._threads = self._threads, threads.look()
            if earlier == self._threads:
                break
        self._alarms = _alarms()
        self._tasks = _tasks()
        self._at_save: dict[object, threads.Sight] = {}
        self._turns_end = 0.0
        self._raised = ""

    def wait(self, share: float) -> str:
        """Wait for this share of the patience at most, and return why the process cannot be cloned, if so."""
        end = monotonic() + share * PATIENCE_SECONDS
        now = threads.look()
        if not self._turns_end:
            self._at_save, self._turns_end = now, monotonic() + _TURN_SECONDS
        try:
            while True:
                sleep(_POLL_SECONDS)
                earlier, now = now, threads.look()
                work = self._thread_at_work(earlier, now) or self._alarm()
                if monotonic() > end or not work and not self._awaits_turn(now):
                    break
        except Exception as error:
            self._raised = f"an alarm whose handler raised {logs.describe(error)}"
        work = self._raised or work
        if not work and _tasks().keys() - self._tasks.keys():
            work = "a task or a callback waiting in an event loop"
        if not work:
            return ""
        return (
            f"an activation left {work}, and every clone would repeat that work."
            " Finish or cancel it before main returns, or in beforeSnapshot"
        )

    def _thread_at_work(self, earlier: dict[object, threads.Sight], now: dict[object, threads.Sight]) -> str:
        for thread, sight in now.items():
            resting = sight.idle and sight.sleeps is not None and earlier.get(thread) == sight
            as_loaded = not sight.idle and thread in self._threads and self._threads[thread].stack == sight.stack
            if not resting and not as_loaded:
                return f"a thread or timer at work ({sight.place})"
        return ""

    def _awaits_turn(self, now: dict[object, threads.Sight]) -> bool:
        unmoved = (not sight.idle and self._at_save.get(thread) == sight for thread, sight in now.items())
        return monotonic() < self._turns_end and any(unmoved)

    def _alarm(self) -> str:
        for timer, (due, interval) in _alarms().items():
            loaded = self._alarms.get(timer)
            if not loaded or interval != loaded[1] or not interval and abs(due - loaded[0]) > _POLL_SECONDS:
                return "an alarm set"
        return ""


def _alarms() -> dict[int, tuple[float, float]]:
    """When each timer that is set is due, and its interval."""
    timers = {
        timer: signal.getitimer(timer) for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    }
    return {timer: (monotonic() + left, interval) for timer, (left, interval) in timers.items() if left}


def _tasks() -> dict[int, object]:
    """What event loops have yet to run, by identity."""
    found: list[object] = []
    if asyncio := sys.modules.get("asyncio.base_events"):
        for loop in instances(asyncio.BaseEventLoop):
            if not loop.is_closed():
                found += asyncio.tasks.all_tasks(loop)
                found += [handle for handle in (*loop._ready, *loop._scheduled) if not handle.cancelled()]
    if gevent := sys.modules.get("gevent.greenlet"):
        found += filter(None, instances(gevent.Greenlet))
    return {id(one): one for one in found}
