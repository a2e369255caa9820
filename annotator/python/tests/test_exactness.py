"""The cases where machine arithmetic, or working on copies, would change an answer.

Each says how compiled code must end: "" if it returns the answer itself, or else the guard that trips.
"""

import gc
import inspect
import math
import random
import sys
import threading
from unittest import mock

import numpy as np
import pytest
from twins import Twins

IMPORTS = "import math, random\nimport numpy as np\n"


def compiled(source, *examples):
    twins = Twins(IMPORTS + source)
    assert twins.compile("f", *examples), (twins.functions, twins.jit.refusals)
    return twins


@pytest.mark.parametrize(
    ("expression", "cases"),
    [
        ("a * b", [(2**31, 2**31, ""), (2**32, 2**31, "overflow"), (2**70, 0, "overflow"), (True, 2, "signature")]),
        ("a // b, a % b", [(-7, 2, ""), (7, -2, ""), (1, 0, "zero"), (-(2**63), -1, "overflow")]),
        ("a // b, a % b", [(-7.5, 2.0, ""), (-0.0, 3.0, ""), (6.0, -3.0, ""), (1.0, 0.1, ""), (1.0, -0.0, "zero")]),
        ("a / b", [(1, 3, ""), (2**53 + 1, 3, "precision")]),
        ("a == b", [(3, 3.0, ""), (2**53 + 1, 2.0**53, "precision")]),
        ("a ** b", [(-2, 63, ""), (0, 0, ""), (2, 63, "overflow"), (2, -1, "domain")]),
        ("a ** b", [(2.0, 0.5, ""), (-8.0, 0.5, "domain"), (0.0, -1.0, "domain"), (10.0, 400.0, "domain")]),
        ("a << b, a >> b", [(-1, 63, ""), (1, 70, "overflow"), (1, -1, "domain")]),
        ("abs(a), int(b)", [(-1, -2.9, ""), (-(2**63), 0.0, "overflow"), (0, -1e30, "overflow")]),
        ("round(a), round(a, b)", [(2.675, 2, ""), (2.5, 0, ""), (-0.5, 1, ""), (math.nan, 1, "overflow")]),
        ("math.sqrt(a), math.log(b)", [(-0.0, 2.0, ""), (-1.0, 2.0, "domain"), (1.0, 0.0, "domain")]),
        ("(a * b + 1) % -1000003, pow(a, 5, b)", [(2**62, 2**61 - 1, ""), (-(2**62), 2**61 - 1, ""), (2, 0, "zero")]),
        ("sum(a)", [([0.1] * 10, 0, ""), ([1e100, 1.0, -1e100], 0, ""), ([], 0, ""), ([math.inf, 1.0], 0, "")]),
        ("a[b]", [([1, 2], -2, ""), ([1, 2], 2, "index"), ([1, 2], -3, "index"), ([1, None], 0, "signature")]),
        ("b in a", [([1.0], 1.0, ""), ([math.nan], math.nan, "domain")]),
        ("sorted(a), a", [([2, 1.0, True, 1, -0.0, 0], 0, ""), ([2, math.nan, 1], 0, "domain")]),
        ("sorted(a, reverse=True)", [([(1, 2.0), (0, 3.0), (1, 2), (1, 0.5)], 0, "")]),
        ("sorted((random.random() for _ in range(a)), reverse=random.random() < b)", [(3, 0.5, ""), (3, 1.0, "")]),
        ("math.copysign(1.0, a + -b)", [(1.0, math.inf, ""), (1.0, math.nan, "domain")]),
        ("a[1:], a[b], a", [(b"\xffab", 0, ""), (b"", 0, "index")]),
        ("a[0] / b, a[0] < b", [(np.ones(2), 2, ""), (np.ones(2), 0, "zero"), (np.ones(4)[::2], 1, "signature")]),
        ("a[0] * b", [(np.array([2**62]), 1, ""), (np.array([2**62]), 2, "overflow")]),
    ],
)
def test_expression(expression, cases):
    twins = compiled(f"def f(a, b):\n    for _ in range(1):\n        return {expression}\n", cases[0][:2])
    for *arguments, ending in cases:
        assert twins.check("f", arguments, duplicate=list) == {ending}, arguments


def test_equality_agrees_for_every_pair_of_types():
    source = "def f(items):\n    return [(a == b, a != b, a in [b], (a, 1) == (b, 1)) for a in items for b in items]\n"
    items = [None, False, 0, 0.0, "", "a", [None], [0], (None,), (0,)]
    assert compiled(source, [items]).check("f", [items]) == {""}


def test_none_is_found_in_a_list():
    twins = compiled("def f(a):\n    return [(a.count(x), a.index(x), None in a) for x in a]\n", [[1, None]])
    assert twins.check("f", [[1, None, None]]) == {""}


def test_sorted_reads_its_list_after_its_keyword():
    twins = compiled("def f(a):\n    return [sorted(a, reverse=a.pop() > 1) for _ in range(2)]\n", [[1]])
    assert twins.check("f", [[3, 4, 1, 2]]) == {""}


def test_a_sum_stays_an_int_until_a_float_is_added():
    twins = compiled("def f(n):\n    s = 0\n    for _ in range(n):\n        s += 0.5\n    return s\n", [1])
    assert twins.check("f", [0]) == twins.check("f", [2]) == {""}


def test_a_variable_that_was_never_assigned_raises():
    twins = compiled("def f(n):\n    for i in range(n):\n        pass\n    return i\n", [1])
    assert (twins.check("f", [1]), twins.check("f", [0])) == ({""}, {"unbound"})


def test_changes_and_random_draws_are_rolled_back_when_a_guard_trips():
    source = "def f(items, n):\n    for _ in range(n):\n        items.append(items[-1] * random.randint(2, 9))\n"
    twins = compiled(source, [[1], 1])
    assert (twins.check("f", [[1], 5]), twins.check("f", [[1], 70])) == ({""}, {"overflow"})


def test_a_long_run_of_draws_follows_the_seed():
    draws = "random.random(), random.getrandbits(40), random.randrange(3, 99, 7), random.uniform(1, 2.5)"
    twins = compiled(f"def f(n):\n    return [({draws}) for _ in range(n)]\n", [1])
    assert {ending for seed in range(3) for ending in twins.check("f", [1500], seed)} == {""}


def test_lists_keep_their_identity():
    source = """
def f(rows, other):
    for row in rows:
        row[0] += 1
    return rows, [[other[0]]] * 2
"""
    twins, row = compiled(source, [[[1]], [1]]), [1]
    assert twins.check("f", [[row, row, [5]], [7]]) == {""}
    assert twins.check("f", [[row], row]) == {"alias"}


def test_views_of_one_array_are_not_treated_as_separate():
    def views(values):
        whole = np.arange(6.0)
        return [whole[:4], whole[1:] if values[1] else np.ones(5)]

    source = "def f(a, b):\n    for i in range(4):\n        b[i] += a[i]\n"
    twins = compiled(source, [np.ones(1), np.ones(1)])
    assert (twins.check("f", [0, 0], duplicate=views), twins.check("f", [0, 1], duplicate=views)) == ({""}, {"alias"})


def test_an_underflow_that_numpy_was_asked_to_report_is_reported():
    twins = compiled("def f(a):\n    return [x * x for x in a]\n", [np.ones(1)])
    assert twins.check("f", [np.array([1e-200])]) == {""}
    with np.errstate(under="raise"):
        assert twins.check("f", [np.array([1e-200])]) == {"patched"}


def test_globals_and_defaults_are_read_at_each_call():
    helper = "STEP = 1\nROWS = [1]\ndef g(x, log=[]):\n    log.append(x)\n    return len(log) * STEP\n"
    twins = compiled(helper + "def f(n):\n    return [g(i) + ROWS[-1] for i in range(n)]\n", [1])
    assert twins.check("f", [2]) == {""}
    twins.set_global("STEP", 10)
    twins.set_global("ROWS", [2, 3])
    assert twins.check("f", [2]) == {""}
    twins.set_global("STEP", 0.5)
    assert twins.check("f", [2]) == {"signature"}
    twins.unset_global("STEP")
    assert twins.check("f", [2]) == {"patched"}


def test_patched_functions_are_honoured():
    helper = "def g(x, k=1):\n    return x + k\n"
    twins = compiled(
        helper + "def f(n):\n    return [g(math.sqrt(abs(random.randint(1, 9)))) for _ in range(n)]\n", [1]
    )
    patches = {"math.sqrt": float, "builtins.abs": lambda x: x + 1, "random.Random._randbelow": lambda self, n: 0}
    for target, replacement in patches.items():
        with mock.patch(target, replacement):
            assert twins.check("f", [3]) == {"patched"}, target
    with mock.patch.object(random._inst, "getrandbits", lambda bits: 1):
        assert twins.check("f", [3]) == {"patched"}
    for name, replacement in (("__defaults__", (5,)), ("__code__", (lambda x, k: 0).__code__)):
        assert twins.check("f", [3]) == {""}
        originals = [getattr(module.g, name) for module in (twins.plain, twins.annotated)]
        for module in (twins.plain, twins.annotated):
            setattr(module.g, name, replacement)
        assert twins.check("f", [3]) == {"patched"}, name
        for module, original in zip((twins.plain, twins.annotated), originals, strict=True):
            setattr(module.g, name, original)


@pytest.mark.parametrize("step", ["f(n - 1)", "sum(f(n - 1) for _ in range(1))", "[f(n - 1) for _ in range(1)][0]"])
def test_recursion_ends_at_the_depth_where_the_interpreter_ends_it(step):
    twins = compiled(f"def f(n):\n    return 1 + {step} if n else 0\n", [1])
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 150)
    try:
        endings = [twins.check("f", [depth]) for depth in range(160)]
    finally:
        sys.setrecursionlimit(limit)
    assert endings[5] == {""}
    assert "recursion" in endings[-1]


def test_recursion_with_large_frames_stays_within_the_c_stack():
    names = [f"v{at}" for at in range(48)]
    source = f"""
def f(n, items):
    {", ".join(names)} = items
    items[0] += 1.0
    return f(n - 1, items) + {" + ".join(names)} if n else 0.0
"""
    items = [1.0] * len(names)
    twins, endings, limit = compiled(source, [1, items]), [], sys.getrecursionlimit()
    thread = threading.Thread(target=lambda: endings.append(twins.check("f", [900, items])))
    sys.setrecursionlimit(5000)
    try:
        endings += [twins.check("f", [depth, items]) for depth in (900, 4000)]
        threading.stack_size(256 << 10)
        thread.start()
        thread.join(60)
    finally:
        threading.stack_size(0)
        sys.setrecursionlimit(limit)
    assert [ending - {""} for ending in endings] == [set(), {"recursion"}, {"recursion"}]


def test_garbage_is_collected_and_live_lists_are_not():
    source = """
def f(steps, kept):
    grid = [[1] * 100 for _ in range(20)]
    for step in range(steps):
        grid = [[(row[i - 1] + row[i] + step) % 1009 for i in range(3)] + row[3:] for row in grid]
        if step % 500 == 0:
            kept.append((step, grid[step % 20]))
    return grid
"""
    # The steps allocate more than twice the limit on one call's memory.
    assert compiled(source, [1, []]).check("f", [6000, []]) == {""}


def test_a_call_that_needs_too_much_memory_is_interpreted():
    twins = compiled("def f(n):\n    for _ in range(1):\n        return len([0] * n)\n", [1])
    assert [twins.check("f", [n]) for n in (9_000_000, 2**62, 5)] == [{"memory"}, {"memory"}, {""}]


@pytest.mark.parametrize("draw", [lambda rng: rng.randint(-99, 99), lambda rng: rng.uniform(-1, 1)])
def test_matrix_products_agree_at_every_size_and_magnitude(draw, monkeypatch):
    # A small product is so fast that the "cost" guard, which goes by time, would sometimes trip.
    monkeypatch.setattr("fireworks_annotator.compiler.entry._COSTLY_BYTES", 1 << 40)
    source = """
def f(a, b, out):
    for i in range(len(a)):
        for j in range(len(b[0])):
            total = 0
            for k in range(len(b)):
                total += a[i][k] * b[k][j]
            out[i][j] = total
    return k
"""
    rng = random.Random(1)

    def table(size, scale=1):
        return [[draw(rng) * scale for _ in range(size)] for _ in range(size)]

    twins = compiled(source, [table(1)] * 3)
    for size in (1, 7, 8, 9, 16, 21):
        for scale in (1, 2**21, 2**22):
            assert twins.check("f", [table(size, scale), table(size, scale), table(size)]) == {""}
    assert twins.check("f", [table(9, 2**33), table(9), table(9)]) == {""}
    twins.check("f", [table(9, 2**26), table(9, 2**26), table(9)])
    ragged, shared = table(12), table(12)
    ragged[5].pop()
    assert twins.check("f", [table(12), ragged, table(12)]) == {"index"}
    assert twins.check("f", [table(12), shared, shared]) == {"alias"}


def test_a_column_sum_sees_what_the_outer_loop_wrote():
    source = """
def f(row):
    for j in range(len(row) - 1):
        total = 0
        for k in range(3):
            total += row[j] * k
        row[j + 1] = total % 101
"""
    assert compiled(source, [[1]]).check("f", [list(range(1, 30))]) == {""}


def test_calls_leak_no_objects():
    source = """
def f(rows, n):
    for row in rows:
        row.append(round(n / 7, 2))
    return rows, [math.factorial(n)]
"""
    twins = compiled(source, [[[1.5]], 1])
    run = twins.jit._sites["f"].natives[0].run

    def blocks_after(calls):
        for _ in range(calls):
            row = [1.5]
            assert run([row, row], 18) is not ...
            assert run([row, row], 30) is ...
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(100)
    assert blocks_after(5000) - before < 500
    assert gc.isenabled()


EVERYDAY = {
    "merge sort": (
        """
def f(items):
    if len(items) < 2:
        return items
    left, right, out = f(items[: len(items) // 2]), f(items[len(items) // 2 :]), []
    while left and right:
        out.append(left.pop(0) if left[0] <= right[0] else right.pop(0))
    return out + left + right
""",
        [[5, 2.5, 9, 1, 1.0, -4]],
    ),
    "mutual recursion": ("def g(n):\n    return n and f(n - 1)\ndef f(n):\n    return n == 0 or g(n - 1)", [9]),
    "no arguments": ("def f():\n    return [i / 2 for i in range(3)]", []),
    "keyword-only": (
        "def g(x, /, *, k):\n    return x * k\ndef f(n, scale=None):\n"
        "    return [g(i, k=scale if scale is not None else 2) for i in range(n)]",
        [3, None],
    ),
    "a list or None": (
        """
def find(items, goal):
    for i, x in enumerate(items):
        for j in range(i):
            if x + items[j] == goal:
                return [j, i]
def f(items):
    best = None
    for goal in range(9):
        if (pair := find(items, goal)) is not None and (best is None or pair[0] > best[0]):
            best = pair
    return best, find(items, 99)
""",
        [[1, 2, 3, 4]],
    ),
    "a queue of tuples": (
        """
def f(maze):
    queue, seen = [(0, 0, 0)], [[False] * len(maze[0]) for _ in maze]
    for r, c, steps in queue:
        for dr, dc in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            y, x = r + dr, c + dc
            if 0 <= y < len(maze) and 0 <= x < len(maze[0]) and maze[y][x] != "#" and not seen[y][x]:
                seen[y][x] = True
                queue.append((y, x, steps + 1))
    return queue
""",
        [["..#", ".#.", "..."]],
    ),
    "characters": (
        "def f(text):\n    return [chr(ord(c) + 1) if c in 'ae' else int(c) if '0' <= c <= '9' else c for c in text]",
        ["a1é😀"],
    ),
    "a variable that changes type": (
        "def f(x):\n    for _ in range(2):\n        y = [x]\n        y = len(y) + 0.5\n    return y",
        [1],
    ),
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_code_compiles_and_agrees(name):
    source, arguments = EVERYDAY[name]
    assert compiled(source, arguments).check("f", arguments) == {""}


def test_a_list_that_holds_itself_is_not_compiled():
    twins = Twins("def f(n):\n    a = []\n    for _ in range(n):\n        a = [a]\n    return a\n")
    assert not twins.compile("f", [1])
    assert twins.jit.refusals[0]["reason"] == "nests lists or tuples without a fixed depth"
    assert twins.jit.refusals[0]["reasonLine"] == 4
    twins.check("f", [3])
