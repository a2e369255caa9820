"""Compiles expressions, in CPython's order of evaluation."""

import ast

from . import (
    callees,
    calls,
    checks,
    displays,
    hashing,
    kinds,
    library,
    numbers,
    operators,
    sequences,
    signatures,
    subscripts,
)
from .frame import Frame, Given
from .ir import Value, constant, literal
from .kinds import INT, Seq, Tuple, Unsupported


def evaluate(f: Frame, node: ast.expr) -> Value:
    match node:
        case Given():
            return node.value
        case ast.Constant():
            return callees.literal_value(f, node.value)
        case ast.Name() if key := f.variable(node.id):
            return f.load(key)
        case ast.Name() | ast.Attribute() if name := f.library_function(node):
            return f.pack([], signatures.library_record(name))
        case ast.Name() | ast.Attribute() if (binding := f.binding(node)) and not binding.rest:
            function = callees.own(f, f.pinned(node)) if callees.source_of(f, binding.value) else None
            return function or f.input(f.unit.global_input(binding))
        case ast.Attribute(owner, name):
            return f.dispatch(
                lambda plain: library.attribute(f, plain, name) or calls.bound_method(f, plain, name),
                f.expression(owner),
            )
        case ast.NamedExpr():
            value = f.expression(node.value)
            f.assign(node.target, value)
            return value
        case ast.UnaryOp():
            return _unary(f, node)
        case ast.BinOp():
            return _binary(f, node)
        case ast.BoolOp():
            return _short_circuit(f, node.values, stop_if=isinstance(node.op, ast.Or))
        case ast.Compare():
            special = _divisibility(f, node) or _among_constants(f, node) or checks.compare_type(f, node)
            return special or _chain(f, f.expression(node.left), node.ops, node.comparators)
        case ast.IfExp():
            condition = operators.truth(f, f.expression(node.test))
            return f.choose(condition, lambda: _perhaps(f, node.body), lambda: _perhaps(f, node.orelse))
        case ast.Tuple() | ast.List():
            return displays.sequence(f, node)
        case ast.Set():
            return displays.set_display(f, node)
        case ast.Dict():
            return displays.dict_display(f, node)
        case ast.ListComp() | ast.SetComp() | ast.DictComp():
            return displays.comprehension(f, node)
        case ast.JoinedStr():
            return displays.text(f, node)
        case ast.Lambda():
            return callees.define(f, node)
        case ast.Subscript(slice=ast.Slice() as span):
            return subscripts.get_slice(f, f.expression(node.value), bounds(f, span))
        case ast.Subscript():
            return subscripts.get(f, *subscript(f, node))
        case ast.Call():
            return calls.call(f, node)
        case ast.GeneratorExp():
            raise Unsupported("uses a generator expression other than to loop over it")
    raise Unsupported(f"has an expression that is not compiled ({type(node).__name__})")


def _perhaps(f: Frame, node: ast.expr) -> Value:
    with f.maybe():
        return f.expression(node)


def _unary(f: Frame, node: ast.UnaryOp) -> Value:
    value = f.expression(node.operand)
    if isinstance(node.op, ast.Not):
        return operators.negate(f, value)
    if isinstance(node.op, ast.USub) and (known := literal(value)) is not None and known > -(2**63):
        return constant(-known)
    return f.dispatch(lambda plain: numbers.unary(f, type(node.op), plain), value)


def _binary(f: Frame, node: ast.BinOp) -> Value:
    match node:
        case ast.BinOp(ast.List([element]), ast.Mult()) if not isinstance(element, ast.Starred):
            filler = f.expression(element)
            times = f.narrow(f.expression(node.right), lambda kind: kind is INT, "an int")
            return sequences.filled(f, filler, f.coerce(times, INT))
        case ast.BinOp(ast.BinOp(x, ast.Mult(), y), ast.Mod() | ast.BitAnd()):
            return _reduced(f, node, x, y, None)
        case ast.BinOp(ast.BinOp(ast.BinOp(x, ast.Mult(), y), ast.Add(), addend), ast.Mod() | ast.BitAnd()):
            return _reduced(f, node, x, y, addend)
    left, right = f.expression(node.left), f.expression(node.right)
    base, exponent = literal(left), literal(right)
    if isinstance(node.op, ast.Pow) and base is not None and exponent is not None and 0 <= exponent < 64:
        if abs(base**exponent) < 2**63:
            return constant(base**exponent)
    return operators.binary(f, type(node.op), left, right)


def _reduced(f: Frame, node: ast.BinOp, x: ast.expr, y: ast.expr, addend: ast.expr | None) -> Value:
    """`(x * y + addend) % modulus`, whose product may be wide if all four are ints."""
    factors = [f.expression(x), f.expression(y)]
    # Multiplying numbers has no effect that a later operand could see. Multiplying a list has.
    if any(factor.type is not INT for factor in factors):
        total = operators.binary(f, ast.Mult, *factors)
        total = operators.binary(f, ast.Add, total, f.expression(addend)) if addend else total
        return operators.binary(f, type(node.op), total, f.expression(node.right))
    extra = f.expression(addend) if addend else constant(0)

    def plain(extra: Value, modulus: Value) -> Value:
        if extra.type is INT and modulus.type is INT:
            return numbers.reduced_product(f, type(node.op), factors[0], factors[1], extra, modulus)
        total = numbers.binary(f, ast.Add, numbers.binary(f, ast.Mult, *factors), extra)
        return numbers.binary(f, type(node.op), total, modulus)

    return f.dispatch(plain, extra, f.expression(node.right))


def _divisibility(f: Frame, node: ast.Compare) -> Value | None:
    match node:
        case ast.Compare(ast.BinOp(ast.Name() as x, ast.Mod(), ast.Name() as y), [ast.Eq()], [ast.Constant(0)]):
            left, right = f.expression(x), f.expression(y)
            if left.type is INT and right.type is INT:
                return numbers.divides(f, left, right)
    return None


def _among_constants(f: Frame, node: ast.Compare) -> Value | None:
    """`x in {1, 2, 3}` for a few constants, which needs no table."""
    match node:
        case ast.Compare(left, [ast.In() | ast.NotIn() as test], [ast.Set(options)]):
            if len(options) <= kinds.MAX_TUPLE and all(isinstance(option, ast.Constant) for option in options):
                value = f.expression(left)
                if not set(kinds.members(value.type)) <= {INT, kinds.BOOL, kinds.FLOAT, kinds.NONE, *kinds.TEXTS}:
                    hashing.hash_of(f, value)
                return operators.compare(f, type(test), value, f.pack([f.expression(option) for option in options]))
    return None


def _short_circuit(f: Frame, operands: list[ast.expr], *, stop_if: bool) -> Value:
    value = f.expression(operands[0])
    if len(operands) == 1:
        return value
    stop = operators.truth(f, value) if stop_if else operators.negate(f, value).ll
    with f.maybe():
        return f.choose(stop, lambda: value, lambda: _short_circuit(f, operands[1:], stop_if=stop_if))


def _chain(f: Frame, left: Value, ops: list[ast.cmpop], operands: list[ast.expr]) -> Value:
    right = f.expression(operands[0])
    result = operators.compare(f, type(ops[0]), left, right)
    if len(ops) == 1:
        return result
    with f.maybe():
        return f.choose(operators.truth(f, result), lambda: _chain(f, right, ops[1:], operands[1:]), lambda: result)


def subscript(f: Frame, node: ast.Subscript) -> tuple[Value, Value]:
    """The container and the index. `grid[i][j]` on a 2-D array becomes `grid[i, j]`, as rows are views."""
    inner = node.value
    if isinstance(inner, ast.Subscript) and not isinstance(inner.slice, ast.Slice):
        container, row = subscript(f, inner)
        if isinstance(container.type, Seq) and container.type.ndim == 2 and not isinstance(row.type, Tuple):
            return container, f.pack([row, f.expression(node.slice)])
        return subscripts.get(f, container, row), f.expression(node.slice)
    return f.expression(inner), f.expression(node.slice)


def bounds(f: Frame, span: ast.Slice) -> list[Value]:
    return [f.expression(part) if part else constant(None) for part in (span.lower, span.upper, span.step)]
