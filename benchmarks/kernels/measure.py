"""Times the kernels natively, interpreted and as a snapshot would hold them.

    PYTHONPATH=annotator/python python benchmarks/kernels/measure.py [--faasdom CHECKOUT]

Each goes the way of an action with no annotation: one activation is observed, and a fresh load compiles its profile.
"""

import argparse
import random
import statistics
from collections.abc import Callable
from pathlib import Path
from time import process_time
from types import ModuleType
from typing import Any

from fireworks_annotator import Jit, annotate

ROUNDS = 9


def load(path: Path, jit: Jit | None) -> ModuleType:
    module = ModuleType("main__")
    if jit:
        jit.install()
    exec(annotate(path.read_bytes(), str(path), "main", jit=jit is not None).code, vars(module))
    if jit:
        jit.uninstall()
    return module


def timed(function: Callable[[Any], object], argument: object) -> tuple[float, object]:
    random.seed(1)
    start = process_time()
    result = function(argument)
    return (process_time() - start) * 1000, result


def measure(path: Path, name: str, argument: object, rival: Callable[[Any], object] | None = None) -> None:
    observer = Jit(str(path.parent), [])
    observed = load(path, observer)
    observer.compile(None)
    getattr(observed, name)(argument)

    jit = Jit(str(path.parent), observer.observations())
    annotated = getattr(load(path, jit), name)
    compiled = jit.compile(None)
    baseline = rival or getattr(load(path, None), name)
    slow, fast = [], []
    # The two alternate, so that a busy machine slows both.
    for _ in range(ROUNDS):
        (before, expected), (after, actual) = timed(baseline, argument), timed(annotated, argument)
        if actual != expected:
            raise SystemExit(f"{path}: the answer changed from {expected} to {actual}")
        jit.observations()
        slow.append(before)
        fast.append(after)
    label = (path.stem if name == "main" else name) + " against unguarded Numba" * (rival is not None)
    gain = statistics.median(before / after for before, after in zip(slow, fast, strict=True))
    print(f"| {label} | {min(slow):.1f} | {fast[0]:.2f} | {min(fast):.2f} | {gain:.2f} | {', '.join(compiled)} |")


def faasdom(checkout: Path) -> None:
    import numba

    factors, matrix = (checkout / "ibm/src/python" / name / "main.py" for name in ("factors", "matrix"))
    default = 2688834647444046
    measure(matrix, "matrix", 100)
    # A hundredth of the number is a tenth of the work, which keeps the interpreted rounds short.
    measure(factors, "factors", default // 100)
    unguarded = numba.njit(load(factors, None).factors)
    unguarded(10)
    measure(factors, "factors", default, unguarded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faasdom", type=Path, help="also time two functions from this checkout of FaaSdom")
    checkout = parser.parse_args().faasdom
    print("| kernel | baseline, ms | first call, ms | best call, ms | median gain | compiled |")
    print("|---|---|---|---|---|---|")
    for path in sorted(Path(__file__).resolve().parent.glob("*.py")):
        if not path.samefile(__file__):
            measure(path, "main", {})
    if checkout:
        faasdom(checkout.resolve())


if __name__ == "__main__":
    main()
