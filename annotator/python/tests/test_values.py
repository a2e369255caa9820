"""Strings, dicts, sets, iterators and functions as values: compiled code must answer, and answer as CPython does."""

import gc
import random
import sys
import textwrap
from array import array
from collections import Counter, defaultdict, deque
from unittest import mock

import pytest
from fireworks_annotator import vocabulary
from fireworks_annotator.compiler import signatures
from twins import Twins

HEADER = """\
import bisect, heapq, math, random
from array import array
from collections import Counter, defaultdict, deque
from functools import reduce
from itertools import *
from typing import List
def double(x):
    return x * 2
def evens(n):
    for i in range(n):
        if i % 2 == 0:
            yield [i]
    yield from ([-1], [-2])
"""


def define(parameters, body):
    return Twins(f"{HEADER}def f({parameters}):\n    for _ in range(1):\n{textwrap.indent(body.strip(), ' ' * 8)}\n")


def compiled(parameters, body, *examples):
    twins = define(parameters, body)
    assert twins.compile("f", *examples), (twins.functions, twins.jit.refusals)
    return twins


TEXTS = [["a b,C", "a"], ["", "x"], ["ßé😀 12", "é😀"], ["42", "4"], [" Ab\n" * 40, "b"], ["AB", "AB"]]
LISTS = [[[3, 1, 4, 1, 5], 2], [[7], 1], [[2, -9, 2, 8, 0, 6], 4]]
# Each has its parameters, expressions that are parted by `;` or lines, and the arguments to try.
EXPRESSIONS = {
    "building strings": (
        "s, t",
        """s + t + "!"; s * 2; 3 * t[0]; t.join(s); "".join(c for c in reversed(s)); s < t; s >= t[0]; t in s; len(t[0])
        f"{s}:{t!r:>9}{len(s):03d}{0.1}{None}"; "%s %5.2f" % (s, 1); "{}-{}".format(t, 2); sorted(s); max(s, t)
        str([s, (1, 2.0), (t,), {t: None}, {1}, set()]); s.encode().decode(); s.encode("utf-8").hex()""",
        TEXTS,
    ),
    "methods of strings": (
        "s, t",
        """s.upper(); s.lower(); s.isdigit(); s.isalpha(); s.isalnum(); s.isupper(); s.islower(); s.find(t)
        s.find(t, 1); s.count(t); s.startswith(t); s.endswith(t); s.startswith((t, "4")); s.split()
        s.split(t, 1); s.strip()
        s.replace(t, "--"); s.zfill(7); s.partition(t); t.index(t[-1]); list(map(str.title, [s, t]))""",
        TEXTS,
    ),
    "numbers and text": (
        "n, s",
        """str(n); bin(n); hex(n); int(s); float(s); int(s, 16); str(n * 0.7); repr(n > 0); format(n, ",")
        n.bit_count(); sum(map(int, str(abs(n)))); float(n).is_integer(); math.prod([n % 9, 2.5]); math.gcd(n, 6, 4)""",
        [[0, "0"], [-120, "0042"], [2**63 - 1, " -7_0 "], [5, "٣"]],
    ),
    "checks": (
        "items",
        """[(isinstance(x, int), isinstance(x, (str, float)), isinstance(x, list | None)) for x in items]
        [(type(x) is int, type(x) != str, type(x) in (bool, tuple), isinstance(x, dict)) for x in items]""",
        [[[1, True, 2.0, "a", None, [1], (1,), {1: 2}, Counter("a")]]],
    ),
    "tuples and ranges": (
        "xs, n",
        """tuple(xs) + (n,); tuple(xs)[1:] < (1, 4); (n, "a", 2.0)[1:]; (n, 1) * 2; (*xs, n); [0, *range(n), *"ab"]
        range(n, 9, 2); n in range(1, 9, 3); len(range(n)); range(9)[-n]; {tuple(xs): 1}; xs < xs[::-1]
        divmod(*(7, n))""",
        LISTS,
    ),
    "keys": (
        "xs, n",
        """sorted(xs, key=lambda v: v % n); sorted(enumerate(xs), key=lambda p: (-p[1], str(p[0])), reverse=True)
        max(xs, key=abs); min(n, 3, key=double); max([], default=n); min(range(len(xs)), key=lambda i: xs[i])
        reduce(lambda a, b: a * n + b, xs); reduce(max, xs, 0.5); max([xs, [n]], key=sum); sorted([xs, [n], []])""",
        LISTS,
    ),
    "iterators": (
        "xs, n",
        """list(map(double, xs)); list(map(pow, xs, range(3))); list(filter(None, xs)); list(zip(*[xs, xs[1:]]))
        list(zip(evens(n), (v + n for v in xs))); next(v for v in xs if v); next(iter([]), None); sum(xs, start=1)
        list(zip(xs, reversed(xs), strict=True)); list(enumerate(filter(lambda v: v > n, xs), start=n))""",
        LISTS,
    ),
    "itertools": (
        "xs, n",
        """list(chain(xs, "ab")); list(chain(*[xs, xs])); list(chain.from_iterable(evens(n))); list(pairwise(xs))
        list(islice(count(n, 0.5), 1, 6, 2)); list(islice(cycle(xs), 9)); list(zip(xs, repeat(n))); list(repeat(1, n))
        list(takewhile(bool, xs)); list(dropwhile(lambda v: v > 1, xs)); list(filterfalse(None, xs))
        list(accumulate(xs)); list(accumulate(xs, max, initial=n)); list(starmap(min, zip(xs, count())))""",
        LISTS,
    ),
    "combinatorics": (
        "xs, n",
        """list(permutations(xs, n)); list(permutations("abc")); list(combinations(xs, n)); list(product(xs, "ab"))
        list(combinations_with_replacement(xs, n)); list(product(range(2), repeat=n)); list(product(xs, repeat=2))""",
        [*LISTS, [[], 0], [[], 1], [[1], 3]],
    ),
    "dicts": (
        "d, k",
        """d.get(k); d.get(k, 0.5); k in d; list(d.items()); sum(d.values()); {v: key for key, v in d.items()}; len(d)
        {**d, k: 0}; d | {"z": 1}; dict(zip("ab", count())); dict.fromkeys(d, 0); d == d.copy(); max(d, key=d.get)
        {1: "a", 1.0: "b", True: "c", (1, k): None}; Counter(k + "aab").most_common(2); Counter(d)["?"]
        2 in d.values()""",
        [[{"a": 1, "bc": 2}, "bc"], [{"é": 5}, "x"]],
    ),
    "sets": (
        "a, b",
        """a <= b; a == b; a > b; {40, 8, 16, 0}; [v for v in {8, 0}]; a.isdisjoint(b); len(a) in {1, 4}
        {str(v) for v in b}; {(2**62 - v, -v / 2, None) for v in a}""",
        [[{8, 0, 16, 1}, {1, 24, -1}], [set(range(0, 400, 8)), {8}], [{2**50, -2}, set(range(-5, 30))]],
    ),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expressions(name):
    parameters, text, inputs = EXPRESSIONS[name]
    listed = ", ".join(f"({part.strip()})" for line in text.splitlines() for part in line.split(";"))
    twins = compiled(parameters, f"return {listed}", inputs[0])
    for arguments in inputs:
        assert twins.check("f", arguments) == {""}, arguments


# Each has its parameters, a body, and the arguments to try, which end with how compiled code must end.
STATEMENTS = {
    "slices": (
        "xs, i, j, k",
        """
ys, zs = xs[:], xs[:]
ys[i:j] = ys
del zs[i:j:k]
zs[:1] = (v for v in "ab")
first, *rest, last = map(abs, ys)
xs[i:j:k] = [0, 0]
return ys, zs, first, rest, last""",
        [
            [[1, 2, 3, 4], 1, 2, 1, ""],
            [[1, 2, 3, 4], 3, -9, -2, ""],
            [[1, 2, 3], 0, 3, 1, ""],
            [[1, 2], 0, 1, 2, "domain"],
        ],
    ),
    "saved methods": (
        "xs, add",
        "take, put = xs.pop, xs.insert\nput(1, take(0))\nadd(xs[0])\nxs.remove(2)\ndel xs[-1]\nxs *= 2",
        [[[1, 2, 3], [0].append, ""], [[1, 5], [0].append, "domain"], [[1, 2, 3], [0].remove, "signature"]],
    ),
    "packed": (
        "a, b, n",
        """
c = array("i", [0]) * 3 + array("i", range(2))
c[0], a[0], b[1:] = n, n, bytes([n % 256, 1])
a[1] += 0.1
return c, a[::-1], bytearray(2) + b, bytes(b), c.tolist()""",
        [[array("f", [1, 2]), bytearray(3), 7, ""], [array("f", [1, 2]), bytearray(3), 2**31, "domain"]]
        + [[array("d", [1, 2]), bytearray(3), 7, "signature"], [array("f", [1, 2]), bytearray(5), 7, "domain"]],
    ),
    "a dict that changes": (
        "d, keys",
        """
for key in keys:
    if key < 0:
        del d[-key]
    else:
        d.setdefault(key, []).append(len(d))
return d.pop(99, None), d.popitem() if len(keys) > 50 else None""",
        [[{1: [5], 2: []}, [2, 3], ""], [{1: [5], 2: []}, [-1, 1, 3], ""], [{1: [5]}, [-7], "domain"]]
        + [[{1: [5], 2: []}, [7, -7], ""], [{1: [5], 2: []}, [-1, 1], "domain"]]
        + [[{1: [5]}, [key * sign for key in range(2, 99) for sign in (1, -1, 1)], ""]],
    ),
    "a dict that grows while it is read": (
        "d, n",
        "for key in d:\n    d[key + n] = 0",
        [[{1: 1, 2: 2}, 0, ""], [{1: 1, 2: 2}, 5, "domain"]],
    ),
    "collections": (
        "groups, counts, queue",
        """
own = defaultdict(set)
while queue:
    word = queue.popleft()
    groups[len(word)].append(word)
    own[word[0]].add(word)
    counts[word] += 1
    counts.update(word)
for n in range(40):
    queue.appendleft(str(n))
    queue.append(queue[0])
return own, queue.pop(), deque(range(3))""",
        [[defaultdict(list, {1: ["x"]}), Counter("ab"), deque(["a", "bc", "b"]), ""]]
        + [[defaultdict(list), Counter(), deque(["a"], maxlen=2), "domain"]]
        + [[defaultdict(set), Counter(), deque(["a"]), "signature"]],
    ),
    "heaps": (
        "xs",
        """
heap, kept = [(v % 3, v) for v in xs], []
heapq.heapify(heap)
heapq.heappush(heap, (1, 0))
for v in xs:
    bisect.insort(kept, heapq.heappushpop(heap, (v, 1))[1])
return heapq.heappop(heap), heap, kept, bisect.bisect_left(kept, 4), bisect.bisect(kept, 4, 1)""",
        [[[5, 3, 9, 4, 4, 1, 0], ""], [[], ""]],
    ),
    "closures": (
        "n",
        """
total, seen = 0, []
def visit(k: int, into: List[int] = seen) -> None:
    nonlocal total
    total += k
    into.append(late)
    if k:
        visit(k - 1)
def adder(k):
    return lambda v: v + k + total
def walk():
    for v in seen:
        yield v + total
if n:
    late = str(n)[0] == "3"
visit(n)
return [add(1) for add in [adder(1), adder(2)]], seen, list(walk())""",
        [[3, ""], [0, "unbound"], [990, "recursion"]],
    ),
    "a key that looks at its list": (
        "xs, n",
        "xs.sort(key=lambda v: (len(xs), xs.append(1) or xs.pop() if n else 0, -v))",
        [[[1, 3, 2], 0, ""], [[1, 3, 2], 1, "domain"]],
    ),
    "an iterator that looks at its list": ("xs", "xs.extend(v % 3 for v in range(9) if v % 3 not in xs)", [[[1], ""]]),
    "try": (
        "s",
        "try:\n    n = int(s)\nexcept ValueError as error:\n    return str(error)\nelse:\n    return n",
        [["12", ""], ["1x", "domain"]],
    ),
    "strings that share their room": (
        "s",
        'base = s * 20 + "-"\none, two = base + "1", base + "2"\nreturn base, one, two, one + one, two + "3"',
        [["ab", ""]],
    ),
    "a closure that could be the result": ("n", "return [0, lambda: 1][n], 1 // (n - 1)", [[0, ""], [1, "zero"]]),
    "a string that stays the same object": ("words", "words[0] *= 1\nwords[1] += '!'", [[["ab", "cd"], ""]]),
    "a NaN as a key": ("x", "return len({x, x})", [[1.0, ""], [float("nan"), "domain"]]),
    "a function as an argument": ("g", "return g(-2.5)", [[abs, ""], [round, "signature"]]),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements(name):
    parameters, body, cases = STATEMENTS[name]
    twins = compiled(parameters, body, cases[0][:-1])
    for *arguments, ending in cases:
        assert twins.check("f", arguments) == {ending}, arguments


@pytest.mark.parametrize(
    "body",
    [
        "return [(lambda: v)() for v in range(2)]",
        "return {[1]: 2}",
        "return sorted([{1}, {2}])",
        "def g(x: Missing): pass",
        "return isinstance(1, List)",
        "return frozenset([1]).add(2)",
        'return "a".encode("idna")',
    ],
)
def test_what_cannot_be_exact_is_refused(body):
    twins = define("", body)
    assert not twins.compile("f", [])
    assert twins.jit.refusals[0]["reasonLine"]


def test_garbage_is_collected_around_generators_closures_and_tables():
    body = """
kept, text, table = [], "", {}
def remember(row):
    nonlocal kept
    kept = kept[-2:] + [row]
def rows():
    for base in [[i] * 50 for i in range(3)]:
        for i in range(n):
            yield base + [i] * 400
for row, word in zip(rows(), (str(i) + "€" for i in count())):
    remember(row)
    text += word
    table[word[-3:]] = {word, text[-9:]}
return kept, text, table"""
    assert compiled("n", body, [1]).check("f", [9000]) == {""}


SET_STEPS = """a.add(v); a.add(v); a.discard(v); a and a.pop(); a, b = b, a; a |= b; a &= b; a -= b; a ^= b; a = a | b
a = a & b; a = a - b; a = a ^ b; a = a.copy(); a.update(range(v % 90, 300, 8)); a = a.difference(range(v % 50)); b = a
b = set(); a = set(dict.fromkeys(b)); a = a.intersection(range(v)); a = set(frozenset(frozenset(a) - b)); b.clear()"""


def test_sets_keep_the_order_that_cpython_gives_them():
    steps = [step.strip() for line in SET_STEPS.splitlines() for step in line.split(";")]
    cases = "".join(f"    if step == {number}:\n        {step}\n" for number, step in enumerate(steps))
    body = f"b = a.copy()\nfor step, v in steps:\n{cases}return a, b"
    twins, rng = compiled("a, steps", body, [{1}, [(1, 1)]]), random.Random(1)
    for _ in range(400):
        start = {rng.randrange(-9, 60) * 4 for _ in range(rng.choice([1, 4, 20, 90]))}
        steps_taken = [(rng.randrange(len(steps)), rng.randrange(40) * 8) for _ in range(rng.randrange(14))]
        assert twins.check("f", [start, steps_taken]) == {""}


def test_code_that_only_copies_strings_is_given_up():
    twins, words = compiled("words", "return [word.title() for word in words]", [["a"]]), ["ab"] * 20_000
    assert twins.check("f", [words]) == {""}
    assert ["(guard `cost`)" in verdict.get("reason", "") for verdict in twins.jit.verdicts()] == [True]
    assert twins.check("f", [words]) == {"cost"}


@pytest.mark.parametrize(
    ("work", "is_given_up"),
    [*((work, True) for work in ("a <= b", "a - b", "a & b", "a | b", "a ^ b", "a.isdisjoint(b)")), ("n in a", False)],
)
def test_code_that_mostly_works_on_whole_sets_is_given_up(work, is_given_up):
    arguments = [set(range(40)), set(range(60))]
    twins = compiled("a, b", f"return sum(bool({work}) for n in range(20_000))", arguments)
    assert twins.check("f", arguments) == {""}
    assert twins.check("f", arguments) == {"cost" if is_given_up else ""}


def test_a_patched_counter_is_honoured():
    twins = compiled("s", 'return Counter(s)["?"]', ["ab"])
    with mock.patch.object(Counter, "__missing__", lambda self, key: 7):
        assert twins.check("f", ["ab"]) == {"patched"}


def test_a_view_of_a_packed_array_keeps_it_from_being_copied():
    twins, items = compiled("a", "a[0] = 1", [bytearray(1)]), bytearray(1)
    with memoryview(items):
        assert twins.check("f", [items], duplicate=list) == {"alias"}


def test_calls_leak_no_objects(monkeypatch):
    monkeypatch.setattr("fireworks_annotator.compiler.ledger.LIMIT", 1 << 60)
    body = """
d[s + "x"] = d["y"] = s.title().split()
seen.add(s * 2)
queue.append(f"{n / 3}")
del d[s]
return d, {s: seen | {s[1:]}}, Counter(s), array("d", [1]), range(n), 1 // n"""

    def arguments(n):
        return {"ab c": ["x"]}, {"q"}, deque(["r"]), "ab c", n

    run = compiled("d, seen, queue, s, n", body, arguments(1)).jit._sites["f"].natives[0].run

    def blocks_after(calls):
        for _ in range(calls):
            assert run(*arguments(1000)) is not ...
            assert run(*arguments(0)) is ...
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(100)
    assert blocks_after(3000) - before < 500


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"a": [1.0]}, "dict[str,list[float]]"),
        (defaultdict(int), "defaultdict(int)[,]"),
        (frozenset([(1, "a")]), "frozenset[tuple[int,str]]"),
        (tuple(range(40)), "tuple[int,...]"),
        (array("d"), "array('d')"),
        ([1].append, "method[append,list[int]]"),
        (len, "builtins.len"),
    ],
)
def test_signatures_name_types_and_no_values(value, text):
    assert signatures.describe(value) == text
    assert len(signatures.parse(f"{text},int")[0]) == 2


def test_the_vocabulary_names_real_functions():
    for name in vocabulary.FUNCTIONS:
        module, *path = name.split(".")
        found = __import__(module)
        for step in path:
            found = getattr(found, step)
        assert callable(found), name


@pytest.mark.parametrize(
    ("body", "places"),
    [
        ("bisect.insort_left(items, one)\nreturn items", [1, 0, 2, 3]),
        ("bisect.insort_right(items, one)\nreturn items", [1, 2, 0, 3]),
        ("items[1] = one\nreturn items", [1, 0, 3]),
        ("items[1] = one[0], one[1]\nreturn items", [1, None, 3]),
        ("items.append((0.5, 0.5))\nreturn sorted(items, key=lambda pair: -pair[0])", [3, 2, 1, None]),
        ("return [pair for pair in {one: 0, items[1]: 1}]", [0]),
        ("return [*{items[1], one}]", [2]),
    ],
)
def test_a_tuple_that_is_moved_stays_the_same_object_among_equal_ones(body, places):
    def given():
        return [tuple([number, number]) for number in (5, 1, 5, 9)]

    one, *items = given()
    twins = compiled("one, items", body, (one, items))
    assert twins.check("f", (one, items)) == {""}
    for module in (twins.plain, twins.annotated):
        one, *items = tuples = given()
        numbers = {id(pair): at for at, pair in enumerate(tuples)}
        assert [numbers.get(id(pair)) for pair in module.f(one, items)] == places


@pytest.mark.parametrize("jump", ["break", "continue"])
def test_a_jump_stays_in_its_loop_after_one_of_a_values_types_is_refused(jump):
    body = f"""
found, pick = [], sum if adding else max
for i in range(3):
    for row in rows:
        found.append(pick(row))
    found.append(i)
    if len(found) > 20:
        return found
    if i == 1:
        {jump}
return found"""
    arguments = [["a", "b"]], False
    assert compiled("rows, adding", body, arguments).check("f", arguments) == {""}


def test_a_view_of_a_dict_is_not_copied_in():
    twins = compiled("groups, d", "return [sum(group) for group in groups or [d.values()]]", ([[1]], {1: 2}))
    assert twins.check("f", ([], {1: 2})) == {""}
    assert twins.check("f", ([{1: 5}.values()], {1: 2}), duplicate=tuple) == {"signature"}


@pytest.mark.parametrize("kind", [set, frozenset])
def test_one_set_under_two_names_keeps_its_order(kind):
    twins = compiled("a, b", "return a & b, a | b, a - b, a ^ b", (kind([1]), kind([2])))
    for size in (4, 7, 12):
        both = kind([0, 8, 16, 33, 50, 100, 77, 64, 128, 3, 96, 41][:size])
        assert twins.check("f", (both, both)) == {""}


def test_a_dict_reads_each_pair_before_it_asks_for_the_next():
    body = """
def squares():
    pair = [0, 0]
    for i in range(n):
        pair[0], pair[1] = i, i * i
        yield pair
return dict(squares()), dict(zip("ab", range(n))), dict(enumerate([])), dict(iter(["ab", "cd"]))"""
    assert compiled("n", body, (3,)).check("f", (3,)) == {""}
