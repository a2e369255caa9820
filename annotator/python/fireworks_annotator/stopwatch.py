"""Times interpreted code in steps: turns of a small interpreted loop, so that limits hold under emulation too."""

from time import perf_counter, process_time

# The processor's clock takes a system call to read, so that is only done about this often.
_DEAR_STEPS = 10_000

# When something began, and a reading of the processor's clock from shortly before.
Start = tuple[float, float]


class Stopwatch:
    def __init__(self) -> None:
        self._step = 1.0
        self._reading = self._stale_at = 0.0

    def calibrate(self) -> None:
        turns, best = 500, float("inf")
        for _ in range(8):
            total, start = 0, perf_counter()
            for number in range(turns):
                total += number * number
            best = min(best, perf_counter() - start)
        self._step = max(best / turns, 1e-9)

    def start(self) -> Start:
        if (now := perf_counter()) > self._stale_at:
            self._reading, self._stale_at = process_time(), now + _DEAR_STEPS * self._step
            now = perf_counter()
        return now, self._reading

    def steps_since(self, start: Start) -> float:
        """Time in which another process ran does not count, or one interruption would make any loop look hot."""
        steps = (perf_counter() - start[0]) / self._step
        return steps if steps < _DEAR_STEPS / 10 else min(steps, (process_time() - start[1]) / self._step)
