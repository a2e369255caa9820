"""What other threads, signal handlers and code that inspects a function see of a watched or a compiled call."""

import marshal
import math
import operator
import signal
import threading
import types

import numpy as np
import pytest

HALF = 400_000


def ready(deploy, source, warm):
    jit, action = deploy(source)
    assert "f" in jit.compile(lambda: warm(action.f)), jit.refusals
    return jit, action, jit._sites["f"].natives[0]


def test_a_call_leaves_alone_what_native_code_writes_to_its_array_meanwhile(deploy):
    source = """
def f(out, terms):
    for i in range(1000):
        total = 0.0
        for k in range(1, terms):
            total += i / k
        out[i] = total
"""
    _, action, native = ready(deploy, source, lambda f: f(np.zeros(1000), 100))
    x = np.arange(1, HALF + 1) * 1e6
    for _ in range(5):
        out = np.zeros(2 * HALF)
        other = threading.Thread(target=np.sin, args=(x, out[HALF:]))
        other.start()
        action.f(out, 20_000)
        other.join(60)
        assert (out[HALF:] != np.sin(x)).sum() == 0
        assert out[1] == sum((1 / k for k in range(1, 20_000)), np.float64(0))
    assert native.returns == 5


CLIP = """
def f(items):
    for i in range(len(items)):
        if items[i] == LOW:
            items[i] = HIGH
"""


@pytest.mark.parametrize(
    ("items", "low", "high"),
    [
        ([1.5, 2.5, 0.0], 2.5, -0.0),
        ([10**12, 10**13, 10**14], 10**13, 1),
        ([(1, 2.5), (3, 4.5), (5, 6.5)], (3, 4.5), (7, 8.5)),
        ([1.5, 10**13, None], 10**13, 1e13),
    ],
)
def test_items_that_a_call_does_not_change_stay_the_same_objects(deploy, items, low, high):
    _, action, native = ready(deploy, f"LOW, HIGH = {low}, {high}" + CLIP, lambda f: f(items[:]))
    changed = items[:]
    action.f(changed)
    assert list(map(operator.is_, changed, items)) == [True, False, True]
    assert (repr(changed[1]), native.returns) == (repr(high), 1)


@pytest.mark.parametrize(
    "body", ["items[i] = items[i]", "items.reverse()", "return items[1]", "return [(items[1], 1)]"]
)
def test_a_nan_stays_the_same_object(deploy, body):
    source = f"def f(items):\n    for i in range(3):\n        {body}\n"
    _, action, _ = ready(deploy, source, lambda f: f([1.0, 2.0, 3.0]))
    plain = {}
    exec(source, plain)
    ours, theirs = ([math.nan, math.nan, 3.0] for _ in range(2))
    # Lists compare their items by identity first.
    assert [action.f(ours), ours] == [plain["f"](theirs), theirs]


def test_a_sort_key_may_be_given_the_list_that_is_sorted(deploy):
    source = """
def f(x, items):
    for i in range(len(items)):
        if items[i] < 0:
            items[i] = 0
    return -x
"""
    _, action, _ = ready(deploy, source, lambda f: f(1, [1, 2]))
    items = [1, 2, 3]
    items.sort(key=lambda x: action.f(x, items))
    assert items == [3, 2, 1]


TOTAL = "RATE = 2\ndef f(n):\n    t = 0\n    for i in range(n):\n        t += RATE\n    return t\n"


def test_whoever_asks_for_a_functions_code_gets_the_users_own(deploy):
    _, action, native = ready(deploy, TOTAL, lambda f: f(10))
    assert types.FunctionType(action.f.__code__, {"RATE": 5})(10) == 50
    assert types.FunctionType(marshal.loads(marshal.dumps(action.f.__code__)), {"RATE": 7})(10) == 70
    assert action.f.__code__.co_varnames == ("n", "t", "i")
    assert (action.f(10), native.returns) == (20, 1)


def test_watching_adds_no_variable(deploy):
    jit, action = deploy("def f(n):\n    for i in range(n):\n        assert i < 2, locals()\n")
    jit.compile(None)
    with pytest.raises(AssertionError) as caught:
        action.f(5)
    assert (caught.value.args[0], jit.candidates) == ({"n": 5, "i": 2}, 2)


def test_watching_runs_none_of_a_metaclasss_code(deploy):
    class Meta(type):
        def __eq__(cls, other):
            raise AssertionError

    class Bag(list, metaclass=Meta):
        pass

    jit, action = deploy("def f(items):\n    n = 0\n    for _ in items:\n        n += 1\n    return n\n")
    jit.compile(None)
    assert (action.f(Bag([1, 2])), action.f([Bag()]), jit.candidates) == (2, 1, 2)


# Compiled, each of these loops would run for some seconds and then give its last number.
LOOPS = [
    "for i in range(n):\n        x = (x * 3 + i) % 1000003\n        if STOP:\n            break",
    "for i in range(n):\n        x = (x * 3 + i) % 1000003\n        if STOP:\n            return i",
    "i = 0\n    while i < n - 1 and not STOP:\n        i, x = i + 1, (x * 3 + i) % 1000003",
]
TURNS = 10**9


def looping(deploy, loop):
    source = f"STOP = False\ndef f(n):\n    x = 1\n    {loop}\n    return i + (x < 0)\n"
    return ready(deploy, source, lambda f: f(10))[1:]


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_sees_a_flag_that_a_timer_sets(deploy, loop):
    action, _ = looping(deploy, loop)
    timer = threading.Timer(0.2, setattr, [action, "STOP", True])
    timer.start()
    assert action.f(TURNS) < TURNS - 1
    timer.join(60)


def test_a_timers_signal_interrupts_a_loop(deploy):
    action, native = looping(deploy, LOOPS[0])
    before = signal.signal(signal.SIGALRM, lambda *_: setattr(action, "STOP", True))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        assert action.f(TURNS) < TURNS - 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert (action.f(10), native.returns) == (0, 1)
