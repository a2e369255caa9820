"""Loops that are compiled inside functions that are not."""

import multiprocessing
import sys
import threading
import types

import pytest
from fireworks_annotator import annotate
from twins import Twins

MAIN = """
def main(params):
    print("before")
    total = params["start"]
    for i in range(int(params["n"])):
        total += i * i % params["modulus"]
    print("after", i)
    return {"total": total}
"""
HOT = {"start": 0, "n": "300000", "modulus": 7, "other": object()}


def answers(jit):
    return {name: sum(native.returns for native in site.natives) for name, site in jit._sites.items() if site.natives}


def learnt(deploy, source, call):
    """The action as a snapshot has it after one activation and one remake."""
    jit, action = deploy(source)
    jit.compile(None)
    expected = call(action)
    jit, action = deploy(source, jit.observations())
    jit.compile(None)
    assert call(action) == expected
    assert jit.observations() == []
    return jit, action


def test_a_loop_in_main_is_learnt_and_a_late_trip_repeats_no_effect(deploy, capsys):
    jit, action = learnt(deploy, MAIN, lambda action: action.main(HOT))
    assert answers(jit) == {"main:5": 1}
    capsys.readouterr()
    assert action.main({**HOT, "start": 2**63 - 1990, "n": 1000}) == {"total": 2**63 + 11}
    assert (capsys.readouterr().out, jit._sites["main:5"].tripped()) == ("before\nafter 999\n", "overflow")


# Each has the loops that must answer, and is called with 0, 1 and 5.
CASES = {
    "unbound before or after": (
        """
def f(n):
    print(end="")
    if n == 1:
        last = None
    for i in range(n):
        step = i - last if i else 0
        last = 2 * i
    return list(locals().items())
""",
        [],
    ),
    "carried from turn to turn": (
        """
def f(n):
    for i in range(n):
        step = i - last if i else 0
        last = 2 * i
    return list(locals().items())
""",
        ["f:3"],
    ),
    "break, else and return": (
        """
def f(n):
    LOG = []
    for turn in range(3):
        LOG.append(print(end=""))
        while n:
            n -= 1
            if n == 3:
                break
            if n == 1:
                return LOG, n
        else:
            LOG.append(print(end=""))
            continue
        LOG.append(turn)
    return LOG
""",
        ["f:6"],
    ),
    "an exception half way": (
        """
def f(n):
    out = [1] * (not print(end=""))
    try:
        for i in range(3):
            out.append(6 // (n - i))
    except ZeroDivisionError as error:
        return out, i, error.__traceback__.tb_lineno
    return out
""",
        ["f:5"],
    ),
    "an iterable with an effect": (
        """
def f(n):
    queue, total = iter([n, 7]), 0
    for i in range(next(queue)):
        total += 2**62 * (n == 5) + i
    return total, list(queue)
""",
        ["f:4"],
    ),
    "a generator, a global and a comprehension": (
        """
TOTAL = 0
def numbers(n):
    global TOTAL
    for i in range(n):
        TOTAL += i
    yield print(end="")
    squares = [i * i for i in range(n)]
    yield squares
def f(n):
    return [*numbers(n)]
""",
        ["numbers:5", "numbers:8"],
    ),
    "a comprehension inside a statement": (
        """
import json
def f(n):
    print("total", n, sum(6 // (i - n + 2) for i in range(3)), file=None)
    return json.dumps({"n": n, "text": f"is {max([i * i for i in range(n)])}", "other": print(end="")})
""",
        ["f:4", "f:5"],
    ),
    "a comprehension that makes an attribute": (
        """
class Table:
    def __init__(self, n):
        self.n = n
        self.squares = [i * self.n for i in range(n)]
def f(n):
    return list(vars(Table(n)).items())
""",
        ["Table.__init__:5"],
    ),
    "a comprehension after what it changes": (
        """
COUNT = 0
def counted(n):
    global COUNT
    COUNT += 1
    yield print(end="") or n
def f(n):
    items = counted(n)
    return COUNT, sum(item for item in items), print(end="")
""",
        [],
    ),
    "a global that a helper reads": (
        """
TOTAL = 0
def twice():
    return 2 * TOTAL
def f(n):
    global TOTAL
    for i in range(n):
        TOTAL = twice() + 1
""",
        [],
    ),
    "a closure made while loading": (
        """
def counter(total):
    def add(n):
        "Adds."
        nonlocal total
        for i in range(n):
            total += i
        return total, add.__doc__, add.__qualname__
    return add
f = counter(10)
""",
        ["counter.add:6"],
    ),
    "private names, slots and super": (
        """
__scale = 100
_Grid__scale = 3
class Base:
    __slots__ = ()
    def fill(self, n):
        return n
class Grid(Base):
    __slots__ = ("__cells", "total")
    STEP = 2
    def fill(self, n):
        self.__cells, self.total = [], 0
        for i in range(super().fill(n)):
            self.__cells.append(i * __scale)
            self.total += self.STEP + Grid.STEP
        return self.__cells, self.total
def f(n):
    return Grid().fill(n)
""",
        ["Grid.fill:13"],
    ),
    "a module that the function imports": (
        """
def sqrt(x):
    return 0
def f(n):
    import math
    from math import sqrt
    total = 0.0
    for i in range(n):
        total += sqrt(i) * math.pi
    return total
""",
        ["f:8"],
    ),
    "a tuple that is told from its equal": (
        """
def f(n):
    pairs, best = [(n, 1), (n, 2)], None
    for pair in pairs:
        best = pair
    return print(end=""), best is pairs[1]
""",
        ["f:4"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_loop_leaves_what_the_interpreter_would(case):
    source, expected = CASES[case]
    twins = Twins(source)
    twins.warm("f", [5])
    for n in (0, 1, 5):
        twins.check("f", [n])
    assert [name for name, count in answers(twins.jit).items() if count and ":" in name] == expected


def test_only_plain_data_is_read_ahead_or_assigned_late():
    source = """
class Plain:
    def __init__(self):
        self.step, self.total = 1, 0
    def add(self, n):
        for i in range(n):
            if i > 1:
                self.total += self.step
        return list(vars(self).items())
class Computed(Plain):
    step = property(lambda self: self.total + 1, lambda self, value: None)
class Watched(Plain):
    def __setattr__(self, name, value):
        object.__setattr__(self, name, 2 * value + 1)
class Proxy(Plain):
    def __getattribute__(self, name):
        return self.total + 1 if name == "step" else object.__getattribute__(self, name)
class Inherited(Plain):
    step, total = 1, 0
    def __init__(self):
        pass
def f(kind, n):
    return globals()[kind]().add(n)
"""
    twins = Twins(source)
    twins.warm("f", ["Plain", 5])
    assert twins.check("f", ["Plain", 5]) == {""}
    for kind in ("Computed", "Watched", "Proxy", "Inherited"):
        assert twins.check("f", [kind, 1]) | twins.check("f", [kind, 5]) == set()


@pytest.mark.parametrize(
    ("statement", "aliased"),
    [
        ("table[key] += state['n']", "alias"),
        ("state['n'] += table[key]", "alias"),
        ("n += state['n'] + table[key]", ""),
    ],
)
@pytest.mark.parametrize("place", ["state['n']", "box.n"])
def test_a_place_in_a_dict_that_is_also_copied_may_only_be_read(statement, aliased, place):
    twins = Twins(f"""
import types
def f(same, key):
    box, n = types.SimpleNamespace(n=1), 0
    state = vars(box)
    table = state if same else dict(state)
    for _ in range(3):
        {statement.replace("state['n']", place)}
    return state, table, n
""")
    assert twins.warm("f", [False, "n"]) == ["f:7"]
    assert (twins.check("f", [False, "n"]), twins.check("f", [True, "n"])) == ({""}, {aliased})


def test_two_places_that_may_be_one_are_not_both_variables():
    source = "def f(a, b):\n    for _ in range(3):\n        a.total += b.total\n"
    assert not any(row["candidate"] for row in annotate(source.encode(), "a.py", None, jit=True).functions)


def test_a_loop_that_assigns_what_another_thread_may_is_left_to_the_interpreter(deploy):
    jit, action = deploy("def add(box, n):\n    for i in range(n):\n        box.total += 1\n")
    box = types.SimpleNamespace(total=0)
    assert jit.compile(lambda: action.add(box, 1)) == ["add:2"]
    other = threading.Thread(target=action.add, args=(box, 10))
    other.start()
    other.join(60)
    assert (box.total, jit._sites["add:2"].tripped()) == (11, "threads")


def test_a_loop_that_costs_more_to_enter_than_it_saves_is_given_up(deploy):
    jit, action = deploy("def add(box, n):\n    for i in range(n):\n        box.total += 1\n")
    box = types.SimpleNamespace(total=0)
    jit.compile(lambda: action.add(box, 0))
    for _ in range(1000):
        action.add(box, 1)
    jit.observations()
    assert box.total == 1000 and answers(jit)["add:2"] < 200
    assert "`cost`" in jit.verdicts()[0]["reason"]


NESTED = """
def main(params):
    total = 0
    for row in params["rows"]:
        for i in range(20_000):
            total += i
    return [total, print(end="")]
"""


def test_an_inner_loop_is_compiled_only_where_the_outer_one_is_not(deploy):
    jit, _ = learnt(deploy, NESTED, lambda action: action.main({"rows": [1] * 20}))
    assert answers(jit) == {"main:4": 1}
    jit, _ = learnt(deploy, NESTED, lambda action: action.main({"rows": [object()] * 20}))
    assert answers(jit) == {"main:5": 20}


def test_types_that_come_after_many_calls_need_no_second_remake(deploy):
    source = "def dot(items):\n    return sum(x * x for x in items)\n"

    def call(action):
        return [action.dot([number] * 500) for number in [1] * 200 + [0.5] * 200]

    jit, _ = learnt(deploy, source, call)
    assert answers(jit) == {"dot": 400}


def test_a_type_that_is_rare_in_a_list_needs_no_second_remake(deploy):
    source = "def f(items):\n    return sum(a * b for a in items for b in items)\n"
    jit, _ = learnt(deploy, source, lambda action: action.f([1, 0.5, *[1] * 500]))
    assert answers(jit) == {"f": 1}


def test_lists_that_are_reached_by_two_names_are_compiled(deploy):
    source = """
BODIES = [([0.0], 1.0), ([1.0], 2.0), ([3.0], 3.0)]
PAIRS = [(a, b) for a in BODIES for b in BODIES if a is not b]
def advance(n, bodies=BODIES, pairs=PAIRS):
    for _ in range(n):
        for (x, _), (y, mass) in pairs:
            x[0] += (y[0] - x[0]) * mass * 1e-6
    return [x[0] for x, _ in bodies]
def twice(n):
    return [advance(n) for _ in range(2)]
"""
    jit, _ = learnt(deploy, source, lambda action: (action.advance(9_000), action.twice(9_000)))
    assert answers(jit) == {"advance": 1, "twice": 1}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_loop_that_only_a_child_process_runs_is_reported(deploy):
    jit, action = deploy(MAIN)
    jit.compile(None)
    child = multiprocessing.get_context("fork").Process(target=action.main, args=[HOT])
    child.start()
    child.join(60)
    assert jit.observations() == [{"function": "main:5", "signature": "int,int,int"}]


def test_the_report_has_the_loops_of_a_function_that_is_no_candidate():
    rows = annotate(NESTED.replace("for i", "print(row)\n        for i").encode(), "a.py", "main", jit=True).functions
    assert [(row["name"], row["candidate"]) for row in rows] == [("main", False), ("main:4", False), ("main:6", True)]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="Python has type parameters from 3.12 on")
def test_generic_functions_and_classes_are_compiled():
    twins = Twins("""
def total[T](items: list[T]) -> T:
    return sum(item for item in items)
class Box[T]:
    def count[U](self, n: U):
        for i in range(n):
            n += i
        return n, T.__name__, U.__name__
def f(n):
    return total([n]), Box().count(n)
""")
    assert twins.warm("f", [3]) == ["total", "Box.count:6"]
    assert twins.check("f", [5]) == {""}


SAME = {
    "any name may hold a place": """
from types import SimpleNamespace
SITE = SimpleNamespace(hits=0)
def f(n):
    SITE.hits = 0
    for i in range(n):
        SITE.hits += i
    return SITE.hits
""",
    "a place as a comprehension's target": """
from types import SimpleNamespace
def f(n):
    box = SimpleNamespace(i=0)
    print([0 for box.i in range(n)])
    return box.i
""",
    "a function is looked up once, before its arguments": """
def flip(x):
    global out
    out = str
def f(n, change=flip):
    global out
    out = repr
    return g(n, change)
def g(n, change):
    return out("".join([str(change(x)) for x in range(n)]))
""",
    "equal constants are one object": """
TEXT = "not given"
def first(x):
    return x in {0, 8, 16}
def f(n):
    print(end="")
    for i in range(n):
        pass
    return list({16, 8, 0}), id(TEXT) == id("not given"), (1, 0.0), (1.0, -0.0), (True, 0)
""",
    "a copy of a closure keeps its globals": """
from types import FunctionType
K = 2
def make():
    print(end="")
    def inner(n):
        return sum(i * K for i in range(n))
    return inner
first = make()
second = FunctionType(first.__code__, {"K": 100})
def f(n):
    return first(n), second(n)
""",
    "the line of a call on an imported name": """
import json
def f(n):
    for i in range(n):
        pass
    try:
        (json
            .loads("x"))
    except ValueError as error:
        return error.__traceback__.tb_lineno
""",
    "the order of the variables": """
def f(n):
    for k in range(2):
        for i in range(n):
            if k:
                t = z + a
        z, a = 1, 2
    return list(locals())
""",
}


@pytest.mark.parametrize("case", SAME)
def test_hooked_code_means_what_was_written(case):
    twins = Twins(SAME[case])
    twins.warm("f", [5])
    twins.check("f", [5])


def test_a_property_that_gives_the_function_around_a_comprehension_runs_once(deploy):
    client = """
class Client:
    reads = 0
    @property
    def send(self):
        self.reads += 1
        return len
client = Client()
"""
    source = "from service import client\ndef main(n):\n    return client.send([i for i in range(n)])"
    jit, action = deploy(source, service=client)
    assert jit.compile(lambda: action.main(3)) == ["main:3"]
    assert (action.main(4), action.client.reads) == (4, 2)


def test_a_signature_has_no_name_that_an_activation_has_made(deploy):
    jit, action = deploy("""
from types import ModuleType
import math as settings
def main(name):
    global settings
    settings, made, total = ModuleType(name), {}, 0
    settings.pi = 3
    exec(f"def {name}(x): return x", made)
    function = made[name]
    for i in range(300000):
        total += function(i)
    return scaled(300000)
def scaled(n):
    return sum(i * settings.pi for i in range(n))
""")
    jit.compile(None)
    action.main("secret")
    assert {entry["signature"] for entry in jit.observations()} == {"int"}


def test_another_thread_may_bring_new_types_while_the_tallies_are_read(deploy, monkeypatch):
    jit, action = deploy("def f(items):\n    return [item for item in items]")
    jit.compile(None)
    site = jit._sites["f"]

    def interrupted(tally):
        site.tallies[str(len(site.tallies))] = tally
        return False

    monkeypatch.setattr(site, "_is_wanted", interrupted)
    for _ in range(200):
        assert action.f([1]) == [1]
    assert jit.observations() == []
