"""Iterators: ranges, sequences and tuples, and `enumerate`, `zip` and `reversed` over them."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from . import numbers, sequences
from .frame import Frame
from .ir import NOTHING, Value, constant, literal
from .kinds import INT, NEVER, Tuple, Unsupported


@dataclass(frozen=True)
class Cursor:
    # Gives the next item, or leaves for the label.
    advance: Callable[[str], Value]
    # About how many items there are.
    size: Callable[[], str]
    # The start and stop of a range that counts up by one.
    span: tuple[str, str] | None = None


def open_cursor(f: Frame, node: ast.expr) -> Cursor:
    name = f.library_function(node.func) if isinstance(node, ast.Call) else None
    if isinstance(node, ast.Call):
        if name == "builtins.range":
            return _range(f, *_bounds(f, node))
        if name == "builtins.enumerate" and 1 <= len(node.args) <= 2 - len(node.keywords):
            return _enumerate(f, node)
        if name == "builtins.zip" and node.args and not node.keywords:
            cursors = [open_cursor(f, argument) for argument in node.args]
            return Cursor(lambda done: f.pack([cursor.advance(done) for cursor in cursors]), lambda: "4")
        if name == "builtins.reversed" and len(node.args) == 1 and not node.keywords:
            return _reversed(f, node.args[0])
    return _sequence(f, f.expression(node), backward=False)


def _bounds(f: Frame, call: ast.Call) -> tuple[Value, Value, Value]:
    if not 1 <= len(call.args) <= 3 or call.keywords:
        raise Unsupported("calls range with the wrong arguments")
    given = [numbers.integer(f, f.expression(argument)) for argument in call.args]
    start, stop, step = ([constant(0), *given, constant(1)] if len(given) == 1 else [*given, constant(1)])[:3]
    if not literal(step):
        f.guard(f.op(f"icmp eq {step}, 0"), "domain")
    return start, stop, step


def _count(f: Frame, start: Value, stop: Value, step: Value) -> Value:
    if literal(step) == 1:
        return Value(INT, f.op(f"call i64 @llvm.smax.i64(i64 {numbers.checked(f, 'sub', stop.ll, start.ll)}, i64 0)"))
    return f.coerce(f.helper("range_length", start, stop, step), INT)


def _range(f: Frame, start: Value, stop: Value, step: Value) -> Cursor:
    cell = f.alloca("i64", start.ll)

    def advance(done: str) -> Value:
        current = f.op(f"load i64, ptr {cell}")
        below, above = (f.op(f"icmp {order} i64 {current}, {stop.ll}") for order in ("slt", "sgt"))
        f.leave_unless(f.op(f"select i1 {f.op(f'icmp sgt {step}, 0')}, i1 {below}, i1 {above}"), done)
        unit = literal(step) in (1, -1)
        following = f.op(f"add nsw i64 {current}, {step.ll}") if unit else numbers.checked(f, "add", current, step.ll)
        f.do(f"store i64 {following}, ptr {cell}")
        return Value(INT, current)

    return Cursor(advance, lambda: _count(f, start, stop, step).ll, (start.ll, stop.ll) if literal(step) == 1 else None)


def _enumerate(f: Frame, call: ast.Call) -> Cursor:
    if any(keyword.arg != "start" for keyword in call.keywords):
        raise Unsupported("calls enumerate with the wrong arguments")
    inner = open_cursor(f, call.args[0])
    starts = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    cell = f.alloca("i64", numbers.integer(f, f.expression(starts[0])).ll if starts else "0")

    def advance(done: str) -> Value:
        item = inner.advance(done)
        number = f.op(f"load i64, ptr {cell}")
        f.do(f"store i64 {numbers.checked(f, 'add', number, '1')}, ptr {cell}")
        return f.pack([Value(INT, number), item])

    return Cursor(advance, inner.size)


def _reversed(f: Frame, node: ast.expr) -> Cursor:
    if not (isinstance(node, ast.Call) and f.library_function(node.func) == "builtins.range"):
        return _sequence(f, f.expression(node), backward=True)
    start, stop, step = _bounds(f, node)
    span = numbers.checked(f, "mul", _count(f, start, stop, step).ll, step.ll)
    before = Value(INT, numbers.checked(f, "sub", start.ll, step.ll))
    back = numbers.unary(f, ast.USub, step)
    return _range(f, Value(INT, numbers.checked(f, "add", before.ll, span)), before, back)


def _sequence(f: Frame, value: Value, *, backward: bool) -> Cursor:
    seq = f.narrow(value, lambda kind: sequences.is_flat(kind) or isinstance(kind, Tuple), "one kind of sequence")
    if seq.type == NEVER:
        return Cursor(lambda done: NOTHING, lambda: "0")

    def size() -> str:
        return str(len(seq.type.items)) if isinstance(seq.type, Tuple) else sequences.length(f, seq)

    cell = f.alloca("i64", f.op(f"sub nsw i64 {size()}, 1") if backward else "0")

    def advance(done: str) -> Value:
        # The length is read at each turn, because the loop may change it.
        position = f.op(f"load i64, ptr {cell}")
        f.leave_unless(f.op(f"icmp ult i64 {position}, {size()}"), done)
        f.do(f"store i64 {f.op(f'add nsw i64 {position}, {-1 if backward else 1}')}, ptr {cell}")
        if isinstance(seq.type, Tuple):
            return sequences.get_item(f, seq, Value(INT, position))
        return sequences.load(f, seq, position)

    return Cursor(advance, size)
