"""Random functions give the same outcome annotated as they do as written, compiled whole or only in their loops.

For the long run: `PYTHONPATH=annotator/python python annotator/python/tests/test_properties.py [--loops] COUNT [SEED]`.
"""

import copy
import gc
import random
import signal
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from unittest import mock

from fireworks_annotator.compiler.ir import GUARDS
from programs import Program
from settings import resettled
from twins import Twins

# First seeds and counts. The second stretch is there for the "type" guard, which few functions trip.
QUICK_RUNS = ((0, 60), (31200, 40))
INPUTS = 40


@contextmanager
def another_thread():
    finished = threading.Event()
    thread = threading.Thread(target=finished.wait, args=[60])
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


@contextmanager
def timer_handler():
    before = signal.signal(signal.SIGVTALRM, lambda *arguments: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGVTALRM, before)


def exercise(seed, totals):
    rng = random.Random(seed)
    program = Program(rng)
    twins = Twins(program.source)
    totals["functions"] += 1
    compiled = twins.compile("f", program.arguments(0))
    assert not [refusal for refusal in twins.jit.refusals if not refusal["reasonLine"]], program.source
    if not compiled:
        return
    totals["compiled"] += 1

    def check(arguments):
        if not twins.explodes("f", [*arguments[:8], arguments[8] % 10, *arguments[9:]], seed):
            twins.check("f", arguments, seed)

    for number in range(INPUTS):
        arguments = program.arguments((0, 0.05, 0.2, 0.5)[number % 4])
        check(program.distort(arguments) if number % 5 == 4 else arguments)
    for limit in (-7, 2**63 - 1, 0.5):
        twins.set_global("LIMIT", limit)
        check(program.arguments(0))
    twins.set_global("LIMIT", 12)
    with mock.patch("math.sqrt", lambda number: 7):
        twins.set_global(rng.choice(["abs", "len", "min", "helper"]), lambda *arguments, **keywords: 3)
        with another_thread():
            check(program.arguments(0))
    for name in {"abs", "len", "min"}.intersection(vars(twins.plain)):
        twins.unset_global(name)
    with another_thread():
        check(program.arguments(0))
    with timer_handler():
        check(program.arguments(0))
    if not any(word in program.source.partition("def f")[2].split("\n", 1)[1] for word in ("grid", "size")):
        # An argument that is all copying and no work.
        arguments = program.arguments(0)
        arguments[6] = [[1] * 20_000]
        for _ in range(3):
            if not twins.explodes("f", [*arguments[:6], [], *arguments[7:]], seed):
                twins.check("f", arguments, seed, lambda values: [copy.copy(value) for value in values])
    totals["returned at least once"] += twins.endings[""] > 0
    totals.update({guard or "returns": count for guard, count in twins.endings.items()})


def exercise_loops(seed, totals):
    rng = random.Random(seed)
    program = Program(rng)
    setting, source = resettled(program.source, rng)
    twins = Twins(source)
    totals["functions"] += 1

    def tame(inputs):
        return [arguments for arguments in inputs if not twins.explodes("f", arguments, seed)]

    names = twins.warm("f", *tame(program.arguments(0) for _ in range(2)))
    assert not [refusal for refusal in twins.jit.refusals if not refusal["reasonLine"]], source
    if not any(":" in name for name in names):
        return
    totals["compiled"] += 1
    inputs = [program.arguments((0, 0.05, 0.2, 0.5)[number % 4]) for number in range(INPUTS // 2)]
    for arguments in tame(program.distort(one) if at % 5 == 4 else one for at, one in enumerate(inputs)):
        twins.check("f", arguments, seed)
    with another_thread():
        for arguments in tame([program.arguments(0)]):
            twins.check("f", arguments, seed)
    totals.update(["returned at least once", f"in a {setting}"] * (twins.endings[""] > 0))
    totals.update({guard or "returns": count for guard, count in twins.endings.items()})


def run(first, count, exercise=exercise):
    totals = Counter()
    for seed in range(first, first + count):
        try:
            exercise(seed, totals)
        except BaseException:
            print(f"seed {seed}", file=sys.stderr)
            raise
        # Compiled code is never unloaded, and each JIT step would otherwise walk all that came before.
        gc.freeze()
        if totals["functions"] % 100 == 0:
            print(dict(totals), flush=True)
    gc.unfreeze()
    assert totals["compiled"] >= 0.6 * count, totals
    assert totals["returned at least once"] >= 0.6 * count, totals
    return totals


def test_random_functions_agree_with_the_interpreter():
    totals = sum((run(*stretch) for stretch in QUICK_RUNS), Counter())
    # Whether "cost" trips depends on timing.
    assert {guard for guard in GUARDS[1:] if not totals[guard]} <= {"cost"}, totals


def test_random_loops_agree_with_the_interpreter_between_effects():
    totals = run(0, 24, exercise_loops)
    assert all(totals[f"in a {setting}"] for setting in ("function", "method", "closure")), totals


if __name__ == "__main__" and sys.argv[1] == "--loops":
    run(int(sys.argv[3]) if sys.argv[3:] else 0, int(sys.argv[2]), exercise_loops)
elif __name__ == "__main__":
    found = run(int(sys.argv[2]) if sys.argv[2:] else 0, int(sys.argv[1]))
    sys.exit(f"never tripped: {missed}" if (missed := [guard for guard in GUARDS[1:] if not found[guard]]) else 0)
