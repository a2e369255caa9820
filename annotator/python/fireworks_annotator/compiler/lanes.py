"""Works out an inner loop's sum for several turns of the outer loop at once, in vector registers.

    for j in range(...):
        total = 0
        for k in range(...):
            total += <sums and products of items at j plus an offset, and of things that do not depend on j>

Matrix products, column sums and convolutions have this shape. Each lane adds its terms in the original order, so floats
round as they do in CPython. Ints need no overflow checks in the loop: one test afterwards shows that every operand was
small enough. Whenever a test fails, the ordinary loop runs instead.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from .. import syntax
from . import numbers, sequences
from .frame import Frame
from .ir import Value, constant
from .kinds import FLOAT, INT, Seq, Type, Unsupported

_WIDTH = 8
_OPERATIONS: dict[type[ast.AST], str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
# What a term may be made of. None of it has an effect, so it can be evaluated early and once for all lanes.
_PURE = (ast.Name, ast.Constant, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Load)


@dataclass(frozen=True)
class Sum:
    outer: ast.For
    inner: ast.For
    j: str
    total: str
    initial: int | float
    term: ast.expr


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def find(outer: ast.For) -> Iterator[Sum]:
    """The loops directly inside `outer` that have the shape."""
    changing = set().union(*map(syntax.stored, outer.body))
    for before, inner in zip(outer.body, outer.body[1:], strict=False):
        match outer.target, before, inner:
            case (
                ast.Name(j),
                ast.Assign([ast.Name(total)], ast.Constant(int() | float() as initial)),
                ast.For(ast.Name(k), bounds, [ast.AugAssign(ast.Name(added), ast.Add(), term)], []) as loop,
            ) if (
                added == total != k
                and j not in changing
                and j in _names(term)
                and changing.isdisjoint(_names(term) - {k})
                and _names(bounds).isdisjoint({j, *changing})
                and all(isinstance(part, _PURE) for part in ast.walk(term))
                and abs(initial) < 2**31
            ):
                yield Sum(outer, loop, j, total, initial, term)


class Lanes:
    """The results that one run of the outer loop has worked out ahead."""

    def __init__(self, f: Frame, shape: Sum, start: str, stop: str) -> None:
        self._f = f
        self._shape = shape
        self._stop = stop
        wide = f.op(f"icmp uge i64 {f.op(f'sub i64 {stop}, {start}')}, {_WIDTH}")
        self._enabled = f.alloca("i1", wide)
        # The turn that the results end before, and the inner loop's bounds when they were made.
        self._key = [f.alloca("i64", value) for value in (start, "0", "0")]
        self._results = f.alloca(f"<{_WIDTH} x i64>")
        self._kind: Type = INT
        self._base = self._failed = self._half = self._sizes = ""
        self._degree = 0

    def shortcut(self, low: str, high: str, done: str) -> None:
        """Stand in for the inner loop and go to `done`, or else fall through to it."""
        with self._f.maybe():
            self._f.attempt(lambda: self._shortcut(low, high, done), trip=False)

    def _shortcut(self, low: str, high: str, done: str) -> None:
        f, shape = self._f, self._shape
        j = self._int(f.load(shape.j))
        ordinary, self._failed = f.label(), f.label()
        f.leave_unless(f.op(f"load i1, ptr {self._enabled}"), ordinary)
        f.leave_unless(f.op(f"icmp slt i64 {low}, {high}"), ordinary)
        end, old_low, old_high = (f.op(f"load i64, ptr {cell}") for cell in self._key)
        moved = f.op(f"or i1 {f.op(f'icmp ne i64 {old_low}, {low}')}, {f.op(f'icmp ne i64 {old_high}, {high}')}")
        with f.when(f.op(f"or i1 {moved}, {f.op(f'icmp sge i64 {j}, {end}')}")):
            # The last block overlaps the one before it, so there is no remainder.
            self._base = f.op(f"call i64 @llvm.smin.i64(i64 {j}, i64 {f.op(f'sub i64 {self._stop}, {_WIDTH}')})")
            self._block(low, high)
            for cell, value in zip(self._key, (f.op(f"add i64 {self._base}, {_WIDTH}"), low, high), strict=True):
                f.do(f"store i64 {value}, ptr {cell}")
        lane = f.op(f"sub i64 {j}, {f.op(f'load i64, ptr {self._key[0]}')}")
        address = f.op(f"getelementptr i64, ptr {self._results}, i64 {f.op(f'add i64 {lane}, {_WIDTH}')}")
        f.write(shape.total, Value(self._kind, f.op(f"load {self._kind.ll}, ptr {address}")))
        f.assign(shape.inner.target, Value(INT, f.op(f"sub i64 {high}, 1")))
        f.jump(done)
        f.start(self._failed)
        f.do(f"store i1 false, ptr {self._enabled}")
        f.start(ordinary)

    def _block(self, low: str, high: str) -> None:
        f, shape = self._f, self._shape
        turns = numbers.checked(f, "sub", high, low)
        self._kind = self._probe(low)
        if self._kind is INT and isinstance(shape.initial, float):
            raise Unsupported("adds ints to a float")
        vector = self._vector()
        initial = constant(float(shape.initial) if self._kind is FLOAT else int(shape.initial))
        sums = f.alloca(vector, self._splat(initial.ll))
        if self._kind is INT:
            self._choose_limit(turns)
        with f.repeat(turns) as turn:
            f.assign(shape.inner.target, Value(INT, f.op(f"add nsw i64 {low}, {turn}")))
            term = self._evaluate(shape.term)
            f.do(f"store {vector} {self._apply('add', f.op(f'load {vector}, ptr {sums}'), term)}, ptr {sums}")
        if self._kind is INT:
            seen = f.op(f"call i64 @llvm.vector.reduce.or.v8i64({vector} {f.op(f'load {vector}, ptr {self._sizes}')})")
            f.leave_if(f.op(f"icmp uge i64 {seen}, {f.op(f'shl i64 {self._half}, 1')}"), self._failed)
        f.do(f"store {vector} {f.op(f'load {vector}, ptr {sums}')}, ptr {self._results}")

    def _probe(self, low: str) -> Type:
        """The type of the items, once it is clear that the outer loop changes nothing that the term reads."""
        f, shape = self._f, self._shape
        f.assign(shape.inner.target, Value(INT, low))
        first = len(f.module.reads)
        leaves = self._leaves(shape.term)
        rows = [f.expression(row.value).type for row in leaves if isinstance(row, ast.Subscript) and self._varies(row)]
        for leaf in leaves:
            f.expression(leaf)
        changed = f.unit.loop_writes.get((f.name, shape.outer))
        if changed is None or any(family.name in changed for family in f.module.reads[first:]):
            raise Unsupported("the outer loop changes what the term reads")
        for kind in (INT, FLOAT):
            if all(isinstance(row, Seq) and row.kind != "array" and row.item is kind for row in rows):
                return kind
        raise Unsupported("the items are not all ints or all floats")

    def _choose_limit(self, turns: str) -> None:
        """Operands within plus or minus `_half` keep the whole sum within 63 bits."""
        f, term = self._f, self._shape.term
        self._degree, terms = self._growth(term)
        unused = f.op(f"call i64 @llvm.ctlz.i64(i64 {turns}, i1 false)")
        spare = f.op(f"sub i64 {unused}, {2 + terms.bit_length()}")
        f.leave_if(f.op(f"icmp slt i64 {spare}, 0"), self._failed)
        self._half = f.op(f"shl i64 1, {f.op(f'udiv i64 {spare}, {self._degree}')}")
        self._sizes = f.alloca(self._vector(), "zeroinitializer")

    def _growth(self, node: ast.expr) -> tuple[int, int]:
        """The degree of the term as a polynomial in its operands, and how many products it expands to."""
        if not (isinstance(node, ast.BinOp) and self._varies(node)):
            return 1, 1
        left, right = self._growth(node.left), self._growth(node.right)
        if isinstance(node.op, ast.Mult):
            return left[0] + right[0], left[1] * right[1]
        return max(left[0], right[0]), left[1] + right[1]

    def _varies(self, node: ast.expr) -> bool:
        return self._shape.j in _names(node)

    def _leaves(self, node: ast.expr) -> list[ast.expr]:
        if self._varies(node) and isinstance(node, ast.BinOp) and type(node.op) in _OPERATIONS:
            return self._leaves(node.left) + self._leaves(node.right)
        if self._varies(node) and not (isinstance(node, ast.Subscript) and not self._varies(node.value)):
            raise Unsupported("the term depends on the outer loop in another way")
        return [node]

    def _evaluate(self, node: ast.expr) -> str:
        f = self._f
        if isinstance(node, ast.BinOp) and self._varies(node):
            return self._apply(_OPERATIONS[type(node.op)], self._evaluate(node.left), self._evaluate(node.right))
        if isinstance(node, ast.Subscript) and self._varies(node):
            return self._operand(self._items(f.expression(node.value), self._position(node.slice)))
        value = f.expression(node)
        if value.type not in (INT, self._kind):
            raise Unsupported("an operand is not of the items' type")
        return self._operand(self._splat(value.ll if self._kind is INT else numbers.as_float(f, value)))

    def _position(self, index: ast.expr) -> str:
        """The first lane's index, which the other lanes follow one by one."""
        f = self._f
        if isinstance(index, ast.Name):
            return self._base
        if isinstance(index, ast.BinOp) and isinstance(index.op, ast.Add | ast.Sub):
            swap = isinstance(index.op, ast.Add) and self._varies(index.right)
            moving, fixed = (index.right, index.left) if swap else (index.left, index.right)
            if not self._varies(fixed):
                name = _OPERATIONS[type(index.op)]
                return numbers.checked(f, name, self._position(moving), self._int(f.expression(fixed)))
        raise Unsupported("the index does not advance by one")

    def _items(self, row: Value, position: str) -> str:
        f = self._f
        f.leave_if(f.op(f"icmp slt i64 {position}, 0"), self._failed)
        last = f.op(f"sub nsw i64 {sequences.length(f, row)}, {_WIDTH}")
        f.leave_if(f.op(f"icmp sgt i64 {position}, {last}"), self._failed)
        address = f.op(f"getelementptr inbounds i64, ptr {sequences.data(f, row)}, i64 {position}")
        return f.op(f"load {self._vector()}, ptr {address}, align 8, {f.module.region(row.type.name)}")

    def _operand(self, lanes: str) -> str:
        f, vector = self._f, self._vector()
        if self._kind is FLOAT:
            return lanes
        shifted = self._apply("add", lanes, self._splat(self._half))
        f.do(
            f"store {vector} {self._apply('or', f.op(f'load {vector}, ptr {self._sizes}'), shifted)}, ptr {self._sizes}"
        )
        if self._degree == 1:
            return lanes
        # Factors that pass the test fit in 32 bits, which processors multiply much faster.
        return self._apply("ashr", self._apply("shl", lanes, "splat (i64 32)"), "splat (i64 32)")

    def _apply(self, name: str, left: str, right: str) -> str:
        return self._f.op(f"{'f' * (self._kind is FLOAT)}{name} {self._vector()} {left}, {right}")

    def _splat(self, scalar: str) -> str:
        f, vector = self._f, self._vector()
        first = f.op(f"insertelement {vector} poison, {self._kind.ll} {scalar}, i64 0")
        return f.op(f"shufflevector {vector} {first}, {vector} poison, <{_WIDTH} x i32> zeroinitializer")

    def _vector(self) -> str:
        return f"<{_WIDTH} x {self._kind.ll}>"

    @staticmethod
    def _int(value: Value) -> str:
        if value.type is not INT:
            raise Unsupported("an index is not always an int")
        return value.ll
