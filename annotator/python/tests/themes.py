"""Patterns for the constructs beyond numbers and lists. A generated function has one theme at most, to compile quickly.

Besides the kinds of programs.py, T is a string, K a key, D a dict, E a set, G an iterable of numbers and C a function
of one number. `«` and `»` stand for braces, and `¶` starts a line.
"""

from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

HEADER = """\
import bisect, heapq
from array import array
from collections import Counter, defaultdict, deque
from functools import reduce
from itertools import *
def twice(function, value):
    return function(function(value))
def halve(value):
    return value // 2
def steps(items, stop):
    for item in items[:6]:
        if item == stop:
            return
        yield item
        if item > 3:
            yield from (item - 1, stop)
"""


@dataclass
class Theme:
    # Further patterns for each kind, and the simplest expressions of the new kinds.
    patterns: dict[str, str]
    leaves: dict[str, list[str]] = field(default_factory=dict)
    # Further parameters, each with what makes a value from a source of randomness and a maker of ints.
    parameters: dict[str, Callable] = field(default_factory=dict)
    opening: tuple[str, ...] = ()
    loops: tuple[str, ...] = ()


def _word(rng, whole=None):
    alphabet = rng.choice(["ab", "0123456789", "aB 1,-", "aß٣ 😀'\n"])
    return "".join(rng.choices(alphabet, k=rng.choice([1, 1, 2, 3, 4, 6, 9, 70, 140, 0])))


def _ints(rng, whole):
    return [whole() * rng.choice([1, 1, 8]) % 2**63 - 9 for _ in range(rng.choice([1, 2, 4, 5, 9, 30]))]


TEXT = Theme(
    {
        "T": """
{T} + {T}; {T} + {T}; {T} * ({I} % 4); {T}[{X}]; {T}[{X}:]; {T}[::-1]; str({N}); str({I}); repr({T}); str({L}); bin({I})
hex({I}); oct({I}); chr({I} % 300); {T}.join({T}); "".join(str(v) for v in {L}); ",".join([{T}, {T}]); {T}.upper()
{T}.lower(); {T}.strip(); {T}.lstrip({T}); {T}.title(); {T}.swapcase(); {T}.replace({T}[:2], "_"); {T}.zfill({I} % 9)
{T}.center({I} % 9, "*"); {T}.split()[{X}]; {T}.split({T})[0]; {T}.partition({T})[{X}]; f'«a»«t»-«x:.2f»«m!r»'
f'«t!r:>«b % 9»»«xs»'; format({N}, "08.3f"); "%s|%5d" % ({T}, {I}); "«»«»".format({N}, {T}); max({T}, {T}); {T} or {T}
"".join(sorted({T})); {T} if {B} else {T}[0]; {T}.encode().decode(); {T}.encode().hex(); str(({N}, {T})); min({T})
""",
        "I": """len({T}); int({T}); int(str({I})); int({T}, 16); {T}.find({T}); {T}.count({T}); {T}.index({T}[:1])
ord({T})
{T}.rfind({T}, {X}); sum(map(int, str(abs({I})))); {I}.bit_count(); len({T}.splitlines())""",
        "F": "float({T}); float(str({F}))",
        "B": """{T} == {T}; {T} < {T}; {T} >= {T}; {T} in {T}; {T}.isdigit(); {T}.isalpha(); {T}.isalnum()
{T}.isupper()
{T}.islower(); {T}.isspace(); {T}.startswith({T}); {T}.endswith({T}); {T} in «"a", "1", "ab"»; {T} != {N}; not {T}""",
        "S": """t = {T}; t += {T}; t = {T}; words.append({T}); words[{X}] = {T}; words.sort(); words = {T}.split()
t, *words = {T}""",
    },
    {"T": ["s", "t", "t", "words[0]", '"a"', '"1"', '""', '"ab"']},
    {"t": _word, "words": lambda rng, whole: [_word(rng), _word(rng)]},
    loops=("for t in {T}[:5]:", "for a, t in enumerate(words[:3]):"),
)

_KEYS = {"K": "{I}; {I} % 5; {I} * 8; {N}; s[{X}]; s[:2]; ({I} % 3, {B}); None; tuple(xs[:2]); (a % 3, s)"}
_KEY_LEAVES = {"K": ["a", "b", "1", "a % 4", "xs[0]"]}

DICTS = Theme(
    {
        **_KEYS,
        "D": """«{K}: {I}, {K}: {N}»; «»; «v: n for n, v in enumerate({L})»; {D}.copy(); dict({D}); dict(zip({L}, {L}))
«**d, {K}: 0»; d | «{K}: 1»; dict.fromkeys({L}, 1); Counter({L}); «k: v for k, v in {D}.items() if v > {N}»""",
        "N": """{D}[{K}]; {D}.get({K}, {N}); d.pop({K}, 0); d.setdefault({K}, {I}); sum({D}.values()); len({D})
tally[{K}]
d.popitem()[1]; max(d.values()); len(groups[{K}]); tally.most_common({X})[0][1]""",
        "B": "{K} in {D}; {K} not in d.keys(); {D} == {D}; bool({D}); {N} in d.values()",
        "L": "list({D}.values()); groups[{K}]; [v for k, v in {D}.items()]",
        "S": """d[{K}] = {N}; d[{K}] = {I}; d[a] = d.get(a, 0) + 1; del d[{K}]; d.pop({K}, None); d.update({D})
d.clear()
d = dict({D}); tally[{K}] += {I}; tally.update({L}); groups[{K}].append({I}); groups = defaultdict(list); d |= dict({D})
for v in range({I} % 40):¶    d[v] = v¶    d.pop(v - 3, 0)""",
    },
    {**_KEY_LEAVES, "D": ["d", "d", "tally"]},
    {
        "d": lambda rng, whole: {1: 2, **dict.fromkeys(_ints(rng, whole), whole())},
        "tally": lambda rng, whole: Counter(_ints(rng, whole)),
        "groups": lambda rng, whole: defaultdict(list, {1: [whole()]}),
    },
    loops=("for key in {D}:", "for key, m in {D}.items():", "for m in d.values():"),
)

SETS = Theme(
    {
        **_KEYS,
        "E": """«{K}, {K}»; «24, 8, 0, 16, -1»; set(); set({L}); set({E}); set(s); «v * {I} for v in xs»; {E}.copy()
{E} | {E}
{E} & {E}; {E} - {E}; {E} ^ {E}; {E}.union({L}); {E}.intersection({L}); {E}.difference({L}); frozenset({E})
{E}.symmetric_difference({L}); set(range(0, {I} % 300, 4)); set(dict.fromkeys(xs))""",
        "I": "len({E})",
        "B": """{K} in {E}; {E} == {E}; {E} <= {E}; {E} > {E}; {E}.isdisjoint({L}); {E}.issubset({L})
{E}.issuperset({E})
{N} in «1, 2.5»""",
        "S": """e.add({K}); e.add({I}); e.discard({K}); e.remove({K}); found.append(e.pop()); e.update({L})
e |= {E}; e &= {E}
e -= {E}; e ^= {E}; e.clear(); found.append({E}); found.append({E}); found.append(list({E})); e, other = other, e
e.update(v + 1 for v in xs); e.difference_update({L}); e.intersection_update({L}); e = set({E})""",
    },
    {**_KEY_LEAVES, "E": ["e", "other"]},
    {"e": lambda rng, whole: set(_ints(rng, whole)), "other": lambda rng, whole: set(_ints(rng, whole))},
    ("found = []",),
    ("for key in {E}:", "for m in «8, 0»:"),
)

_CALLABLES = {"C": "lambda v: v * {N}; lambda v: v % 3; lambda v: -v; lambda v, k={I}: v + k; abs if {B} else halve"}
_CALLABLE_LEAVES = {"C": ["abs", "halve", "float", "helper", "math.floor"]}

ITERATORS = Theme(
    {
        **_CALLABLES,
        "G": """map({C}, {G}); map(max, {G}, {G}); filter({C}, {G}); filter(None, {G}); v + {N} for v in {G}
chain({G}, {G})
steps({L}, {I}); islice({G}, {I} % 5); islice(count({N}, {I}), {X}, 7, {X}); islice(cycle({G}), 7); repeat({N}, {I} % 4)
accumulate({G}); accumulate({G}, min, initial={N}); takewhile({C}, {G}); dropwhile({C}, {G}); filterfalse({C}, {G})
starmap(min, zip({G}, {G})); starmap(max, pairwise({G})); chain.from_iterable(grid); chain(*grid); map(sum, zip(*grid))
map(sum, permutations({L}[:3], {I} % 5)); map(sum, combinations({L}[:5], {X})); map(sum, product({L}[:3], {L}[:2]))
map(sum, combinations_with_replacement({L}[:3], {X})); map(sum, product({L}[:2], repeat={I} % 4)); iter({G}); span
map(sum, zip({G}, {G}, strict=True)); map(sum, enumerate({G})); tuple({G}); range({I} % 6); reversed(span)""",
        "N": """sum({G}); max({G}, default={N}); min({G}, key={C}); next(iter({G}), {N}); next(v for v in {G})
math.prod({G})
reduce(lambda u, v: u - v, {G}); span[{X}]; len(span)""",
        "B": "any({G}); {I} in span; tuple({G}) < ({N}, {N})",
        "L": "list({G}); list({G}); sorted({G}, key={C}); [*{G}, {N}]",
        "S": """ms.extend(islice({G}, 9)); ms = list({G}); m, *ms = iter({G})
ms[{X}:] = map({C}, xs); span = range({I} % 5, {I} % 9, {X})""",
    },
    {**_CALLABLE_LEAVES, "G": ["xs", "fs", "span"]},
    {"span": lambda rng, whole: range(whole() % 4, whole() % 9)},
    loops=("for m in {G}:", "for m in {G}:", "for a, m in enumerate({G}):"),
)

FUNCTIONS = Theme(
    {
        **_CALLABLES,
        "N": """{C}({N}); twice({C}, {N}); inner({N}); inner({N}, by={I}); nest({I} % 6); maker({N})({N})
max({N}, {N}, key={C})
helper(*({I}, {I})); count_of({N}); sum(walk())""",
        "B": """isinstance({N}, int); isinstance(m, (float, str)); isinstance({N}, bool | None); type({N}) is int
type(m) in (float, bool); isinstance({L}, list); type({N}) != float""",
        "L": "sorted({L}, key={C}); sorted({L}, key={C}, reverse={B}); [inner(v) for v in {L}]; list(map(inner, {L}))",
        "S": """xs.sort(key={C}); ms.sort(key=inner); inner({N}); push({I}); push = xs.append; m = inner({N})
try:¶    m = {N}¶except (ArithmeticError, IndexError):¶    m = -1
try:¶    a = {I}¶except Exception:¶    pass¶else:¶    b = {I}""",
    },
    _CALLABLE_LEAVES,
    opening=(
        "push, count_of = ms.append, xs.count",
        "def inner(v: float, by=2) -> float:¶    nonlocal m¶    m = v¶    return v * by + a",
        "def nest(n):¶    return nest(n - 1) + b if n else x",
        "def maker(k):¶    return lambda v: v - k + y",
        "def walk():¶    for v in fs[:3]:¶        yield v + a",
    ),
    loops=("for y in walk():",),
)

SEQUENCES = Theme(
    {
        "N": """pd[{X}]; pi[{X}]; raw[{X}]; sum(pd); queue[{X}]; queue.popleft(); queue.pop(); heapq.heappop(xs)
len(queue)
heapq.heappushpop(ms, {N}); heapq.heapreplace(xs, {I}); bisect.bisect({L}, {N}); bisect.bisect_left({L}, {N}, {X})
(tuple({L}) + ({N},))[{X}]; ({N}, {N}, {N})[{X}:][0]; xs.index({I}, {X}); bytes(raw)[{X}]""",
        "B": "{L} < {L}; {L} >= {L}; {N} in queue; {N} in pd; tuple({L}) == ({N}, {N}); pd == pd[:]",
        "L": """list(queue); pd.tolist(); list(pi[{X}:] + pi * 2); list(array('f', {L})); list(bytearray({I} % 5))
[*xs, *{L}]""",
        "S": """xs[{X}:{X}] = xs; ms[{X}:] = {L}[{X}:]; ms[::{X}] = {L}; xs[:{X}] = ({I}, {I}); del xs[{X}]
del ms[{X}:{X}]
del xs[{X}::{X}]; xs.remove({I}); xs *= {I} % 3; a, *ms = xs; *ms, x, y = fs; ms += ({N}, {N}); pd[{X}] = {N}
pi[{X}] += {I}
raw[{X}] = {I}; raw[::2] = bytes(len(raw[::2])); pd = array("d", {L}); pd[:] = pd[::-1]; pi = array("h", [0]) * 3
pi.append({I}); queue.append({I}); queue.appendleft({N}); queue.extend({L}); queue.clear(); queue = deque({L})
heapq.heapify(xs); heapq.heappush(xs, {I}); heapq.heappush(ms, {N}); bisect.insort(xs, {I})
xs += range(40)¶while len(xs) > 9:¶    a = xs.pop(0)""",
    },
    parameters={
        "pd": lambda rng, whole: array("d", [whole() / 3 for _ in range(3)]),
        "pi": lambda rng, whole: array("i", [whole() % 2**31 for _ in range(3)]),
        "raw": lambda rng, whole: bytearray(rng.randbytes(4)),
        "queue": lambda rng, whole: deque(_ints(rng, whole)),
    },
    loops=("for m in queue:", "for x in pd:"),
)

THEMES = [TEXT, DICTS, SETS, ITERATORS, FUNCTIONS, SEQUENCES]
