"""The entry point of a measured action: it times one call of a program, and returns the answer as text.

The files in this folder run inside the action, as a library, and so must also suit PyPy's version of Python.
"""

import random
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

Call = Callable[[], object]

# The variables that each function had when it last read the clock, by its name.
variables: dict[str, dict[str, Any]] = {}


def peeking_clock() -> float:
    """Most benchmarks drop their results and return a time. The results are still there when they stop the clock."""
    caller = sys._getframe(1)
    variables[caller.f_code.co_name] = dict(caller.f_locals)
    return time.time()


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(call: Call) -> Callable[[object], dict[str, object]]:
    def main(parameters: object) -> dict[str, object]:
        variables.clear()
        random.seed(1)
        start = _cpu_seconds()
        answer = call()
        took = _cpu_seconds() - start
        # The next draw shows whether the program drew as many numbers as it should.
        return {"ms": took * 1000, "answer": repr((answer, random.random()))}

    return main
