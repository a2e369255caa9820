"""Generates functions, and inputs for them with edge values."""

import math

import numpy as np
import themes

EDGE_INTS = [0, 1, -1, 2**31, 2**32 + 1, 2**53, 2**53 + 1, -(2**53) - 1, 2**62, 2**63 - 1, -(2**63), 3037000500]
BIG_INTS = [2**63, -(2**63) - 1, 10**30]
EDGE_FLOATS = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 2.675, 1e16, 1e-320, 1e308, -1e30, 2.0**53, 2.0**63, -(2.0**63)]
SPECIAL_FLOATS = [math.inf, -math.inf, math.nan]

# In a pattern, I is an int, F a float, N any number, B a condition, L a list, X an index, and i and f name variables.
INTS = """
{I} + {I}; {I} - {I}; {I} * {I}; {I} // {I}; {I} % {I}; {I} // 4; {I} % 8; {I} // -3; {I} % 7; {I} & {I}; {I} | {I}
{I} ^ {I}; {I} << ({I} % 70 - 1); {I} >> ({I} % 80 - 1); {I} ** 2; {I} ** ({I} % 6 - 1); -{I}; ~{I}; +{B}; abs({I})
({I} * {I} + {I}) % {I}; {I} * {I} % 1000000007; ({I} * {I} + {I}) & 0xFFFFFFFF; {I} * {I} & {I}; int({N}); round({N})
math.floor({N}); math.ceil({N}); math.trunc({N}); math.gcd({I}, {I}); math.isqrt({I}); pow({I}, {I} % 9, {I})
divmod({I}, {I})[{X}]; len({L}); xs[{X}]; xs[{X}]; grid[{X}][{X}]; sum(xs); max(xs); xs.count({N}); xs.index({I})
{I}.bit_length(); round({I}, -1); math.comb({I} % 70, {I} % 40); min({I}, {I}); {B} + {B}; {I} if {B} else {I}
random.randint({I} % 5, {I}); random.randrange({I}); random.randrange({I}, {I}, {I}); random.getrandbits({I} % 66)
random.choice(xs); ord(s[{X}]); len(s[{X}:]); LIMIT; TABLE[{X}]; helper({I}, {I}); helper(q={I}, p={I}); helper({I})
sum(v * {I} for v in xs if v != {I}); sum(n * v for n, v in enumerate(xs, {I})); ({I}, {I}, {I})[{X}]; xs.pop()
"""
FLOATS = """
{F} + {N}; {N} - {F}; {F} * {N}; {N} / {N}; {I} / {I}; {F} // {N}; {N} % {F}; {F} ** 2; abs({F}) ** 0.5; {I} ** -1
{F} ** ({I} % 5 - 2); -{F}; abs({F}); float({N}); round({F}, {I} % 4); math.sqrt(abs({N})); math.sqrt({N}); math.pi
math.sin({N}); math.cos({N}); math.tan({N}); math.atan({N}); math.exp({N}); math.log({N}); math.log({N}, {N})
math.log2({N}); math.log10({N}); math.tanh({N}); math.sinh({N}); math.cosh({N}); math.asin({N}); math.acos({N})
math.expm1({N}); math.log1p({N}); math.hypot({N}, {N}); math.atan2({N}, {N}); math.fabs({N}); math.pow({N}, {N})
math.fmod({N}, {N}); math.radians({N}); fs[{X}]; fs[{X}]; sum(fs, 0.0); random.random(); random.uniform({N}, {N})
"""
NUMBERS = """
{I}; {F}; m; m; {N} + {N}; {N} * {N}; {N} - {N}; {N} // {N}; {N} % {N}; min({N}, {N}); max({N}, {N}, {N}); {N} or {N}
{N} and {N}; {I} if {B} else {F}; sum({L}); min({L}); max(v + {N} for v in {L}); {B}; abs({N}); -{N}; ms[{X}]
sum(u * v for u, v in zip({L}, {L})); (m := {N}); divmod({N}, {N})[1]
"""
CONDITIONS = """
{N} < {N}; {N} <= {N}; {N} == {N}; {N} != {N}; {I} > {F}; {F} >= {I}; {I} < {I} <= {I}; not {N}; {B} and {B}; {B} or {B}
{B} ^ {B}; a % b == 0; {N} in {L}; {I} not in (1, 2.0, 3); any(v > {N} for v in {L}); all({L}); {L} == {L}; bool({L})
({N}, {I}) < ({N}, {I}); ({N}, {N}) == ({N}, {N}); math.isnan({N}); math.isinf({N}); math.isfinite({N}); m is None
s[{X}] == "a"; s[{X}] in "aé"; s == s[::-1]; s[{X}] < s[{X}]; m is True; (None if {B} else {N}) == None
(None if {B} else {I}) in [None, {N}]; (None if {B} else {I}, {I}) != (None, a); [None] * 2 == [None, {B} or None]
"""
LISTS = """
xs; xs; fs; ms; grid[{X}]; xs[{X}:{X}]; fs[::-1]; xs[{X}::{X}]; [{N}, {N}]; [{N}] * ({I} % 5); {L} + {L}; sorted({L})
[v * {N} for v in {L}]; [u + v for u in {L} for v in range(2) if u != v]; list(range({I} % 5, {I} % 9, {X})); {L} * 2
sorted({L}, reverse=True); list(reversed({L})); {L}.copy(); list(reversed(range({I} % 7, {I} % 9, {X})))
"""
STATEMENTS = """
{i} = {I}; {i} = {I}; {i} += {I}; {i} *= {I}; {i} ^= {I}; {f} = {F}; {f} += {N}; {f} *= {F}; m = {N}; m += {N}
a, b = b, {I}; xs[{X}] = {I}; xs[{X}] += {I}; fs[{X}] = {F}; ms[{X}] = {N}; grid[{X}][{X}] += {I}; xs.append({I})
ms.append({N}); xs.sort(); fs.sort(reverse=True); xs.reverse(); ms = {L}; ms += {L}; xs.insert({X}, {I}); xs.pop({X})
xs[{X}], xs[{X}] = {I}, {I}; grid.append(xs); grid[{X}] = xs[:]; random.shuffle(xs); late = {N}; ms.extend({L})
a, b = xs[:2]; assert {B} or {B} or {B}; ms.clear(); m = None if {B} else {N}
"""
ARRAY_NUMBERS = "; av[{X}]; ai[{X}]; am[{X}, {X}]; am[{X}][{X}]; av[{X}] ** 2; ai[{X}] * {I}; sum(av); am.shape[1]" * 2
ARRAY_STATEMENTS = (
    """; av[{X}] = {N}; ai[{X}] += {I}; am[{X}, {X}] *= {N}; av = np.ones(len(xs)); am[{X}][{X}] = {N}
ai = np.zeros_like(ai); am = np.zeros((3, {I} % 5), dtype=float); m = av[{X}] < {N}"""
    * 2
)

_HEADER = """\
import math
import random
import numpy as np
LIMIT = 12
TABLE = [3, 1, 4, 1, 5]
def helper(p, q=3):
    return p * q - 1 if p < q else helper(p % 5, 5) + q
def descend(n):
    return descend(n - 1) + 1 if n > 0 else 0
"""


def _patterns(text):
    return [pattern.strip() for line in text.splitlines() for pattern in line.split(";") if pattern.strip()]


class Program:
    """A module whose function `f` is random."""

    def __init__(self, rng):
        self.rng = rng
        self.arrays = rng.random() < 0.15
        self.extra = rng.choice([None] * 16 + ["deep", "large", "sums", "sums"])
        self.theme = rng.choice(themes.THEMES) if rng.random() < 0.6 and not self.arrays else themes.Theme({})
        self._tables = {
            "I": _patterns(INTS),
            "F": _patterns(FLOATS),
            "N": _patterns(NUMBERS + ARRAY_NUMBERS * self.arrays),
            "B": _patterns(CONDITIONS),
            "L": _patterns(LISTS),
            "S": _patterns(STATEMENTS + ARRAY_STATEMENTS * self.arrays),
        }
        self._themed = {kind: _patterns(text) for kind, text in self.theme.patterns.items()}
        body = [*self._opening(), *self._block(rng.randint(0, 1), 1), *self._loop(1)]
        results = ["a", "b", "x", "y", "m", "ms", self._fill("{N}", 2), *["av", "am"] * self.arrays]
        results += [*self.theme.parameters, *["found"] * ("found = []" in self.theme.opening)]
        if any("late" in line for line in body):
            results.append("late")
        more = "".join(f", {name}" for name in (*["av", "ai", "am"] * self.arrays, *self.theme.parameters))
        lines = [f"def f(a, b, x, y, xs, fs, grid, s, size{more}):", *_indent([*body, f"return {', '.join(results)}"])]
        text = "\n".join(lines).replace("«", "{").replace("»", "}")
        self.source = f"{_HEADER}{themes.HEADER * bool(self._themed)}{text}\n"

    def _opening(self):
        rng = self.rng
        lines = [f"m = {rng.choice(['0', '1', '0.5', 'True', 'x', 'a'])}", "ms = [0, 1, 2]", *self.theme.opening]
        if self.extra == "deep":
            lines.append("descend(size)")
        if self.extra == "large":
            lines.append("len([0] * size)")
        if self.extra == "sums":
            row = rng.choice(["xs", "fs"])
            items = [f"{row}[j]", f"{row}[j + k]", f"{row}[j - k]", *["grid[k][j]"] * 2 * (row == "xs")]
            term = rng.choice(["{} * {}", "{} - {}", "{0} * {0} * {1}", "({0} + a) * ({1} - k)"])
            lines += [
                f"for j in range({rng.choice(['0', '1', '2'])}, len({row}) - {rng.choice('023')}):",
                f"    t = {rng.choice(['0', '0', '7', '0.0'])}",
                f"    for k in range({rng.choice(['3', 'len(grid)', 'b % 4'])}):",
                "        t += " + term.format(rng.choice(items), rng.choice([*items, f"{row}[k]", "a"])),
                "    " + rng.choice(["ms.append(t)", "ms.append(t)", f"ms.append(t); {row}[j] = {row}[0]"]),
            ]
        return lines

    def _pattern(self, kind):
        """The theme gives most of the statements, and some of each other kind that it shares."""
        share = 1 if kind not in self._tables else 0.7 if kind == "S" else 0.35
        return self.rng.choice(
            (self._themed if kind in self._themed and self.rng.random() < share else self._tables)[kind]
        )

    def _fill(self, pattern, depth):
        rng = self.rng
        head, brace, rest = pattern.partition("{")
        if not brace:
            return pattern
        kind, _, rest = rest.partition("}")
        if kind in "if":
            text = rng.choice("ab" if kind == "i" else "xy")
        elif kind == "X":
            text = rng.choice(["0", "1", "1", "-1", "2", "-2", "(a % 3)", "(b % 3 - 1)", "(a % 2 + 1)"] * 3 + ["a"])
        elif depth > 0 and rng.random() < 0.75:
            text = f"({self._fill(self._pattern(kind), depth - 1)})"
        else:
            text = self._leaf(kind)
        return head + text + self._fill(rest, depth)

    def _leaf(self, kind):
        rng = self.rng
        kind = rng.choice("IIFFm") if kind == "N" else kind
        number = rng.choice(EDGE_INTS[:-2]) if rng.random() < 0.1 else rng.randint(-3, 12)
        return rng.choice(
            {
                "I": ["a", "b", f"({number})"],
                "F": ["x", "y", f"({rng.choice(EDGE_FLOATS)!r})"],
                "m": ["m"],
                "B": ["(a < b)", "(x >= y)", "True"],
                "L": ["xs", "fs", "ms"],
                **self.theme.leaves,
            }[kind]
        )

    def _block(self, length, depth, *, in_loop=False):
        rng, lines = self.rng, []
        for _ in range(length):
            roll = rng.random()
            if depth and roll < 0.12:
                lines += self._loop(depth - 1)
            elif depth and roll < 0.35:
                exits = [f"return {self._fill('{N}', 1)}", "return", "raise ValueError(a)"]
                taken = self._block(1, depth - 1, in_loop=in_loop)
                taken += [rng.choice(exits + ["break", "continue"] * 2 * in_loop)] * (rng.random() < 0.4)
                lines += [f"if {self._fill('{B}', 2)}:", *_indent(taken)]
                lines += ["else:", *_indent(self._block(1, 0))] * (rng.random() < 0.4)
            else:
                lines.append(self._fill(self._pattern("S"), rng.choice([1, 2, 2])))
        return lines

    def _loop(self, depth):
        rng, turn = self.rng, f"turn{depth}"
        head = rng.choice(
            [
                ["for i in range(2):"],
                ["for i in range({I} % 4):"],
                ["for b in range({I} % 3, {I} % 5 - 1, {X}):"],
                ["for i in range({I} % 3, {I} % 14):", "    a += i if i % 4 == 1 else b"],
                ["for m in {L}:"],
                ["for a, y in enumerate(fs):"],
                ["for b, x in zip(reversed(xs), fs):"],
                ["for m in ({N}, {N}):"],
                [f"{turn} = 0", f"while {turn} < 3 and ({{B}} or {{B}}):", f"    {turn} += 1"],
                *([loop] for loop in self.theme.loops * 2),
            ]
        )
        lines = [self._fill(line, 1) for line in head] + _indent(self._block(rng.randint(1, 2), depth, in_loop=True))
        return lines + ["else:", *_indent(self._block(1, 0))] * (rng.random() < 0.15)

    def arguments(self, edginess):
        """Inputs of the usual types, where each number is an edge value with this probability."""
        rng = self.rng

        def whole():
            return rng.choice(EDGE_INTS) if rng.random() < edginess else rng.choice([-1, 1, 1]) * rng.randint(1, 20)

        def real():
            return rng.choice(EDGE_FLOATS + SPECIAL_FLOATS) if rng.random() < edginess else rng.uniform(-2, 6)

        def several(make):
            size = rng.randint(10, 21) if self.extra == "sums" else rng.randint(3, 5)
            return [make() for _ in range(rng.randint(0, 2) if rng.random() < edginess / 2 else size)]

        grid = [several(whole) for _ in range(3)]
        if self.extra == "sums" and rng.random() < 0.7:
            grid = [[whole() for _ in range(21)] for _ in range(3)]
        text = "".join(rng.choices("abé😀", k=rng.randint(3, 5)))
        values = [whole(), whole(), real(), real(), several(whole), several(real), grid, text, rng.randint(0, 9)]
        if self.arrays:
            matrix = np.array([[real() for _ in range(3)] for _ in range(3)])
            values += [np.array(several(real), dtype=float), np.array(several(whole), dtype=np.int64), matrix]
        return values + [make(rng, whole) for make in self.theme.parameters.values()]

    def distort(self, values):
        """Make inputs unusual in one of the ways that types alone do not show, or in type."""
        rng = self.rng
        match rng.randrange(8):
            case 0:
                values[rng.randrange(2)] = rng.choice(BIG_INTS)
            case 1:
                values[rng.randrange(4)] = rng.choice([True, None, 2, 2.5])
            case 2:
                values[6][0] = values[4]
            case 3:
                values[6][1] = values[6][0]
            case 4:
                values[4].append(rng.choice([1.5, True, None, 2**70]))
            case _ if self.extra in ("deep", "large"):
                values[8] = 9_000_000 if self.extra == "large" else rng.randint(880, 1000)
        return values


def _indent(lines):
    return [f"    {line}" for statement in lines for line in statement.split("¶")]
