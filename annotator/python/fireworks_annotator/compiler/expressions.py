"""Compiles expressions, in CPython's order of evaluation."""

import ast
from types import FunctionType

from . import kinds, library, numbers, operators, sequences
from .frame import Frame
from .ir import Value, constant, literal
from .kinds import CHAR, INT, Seq, Tuple, Unsupported
from .unit import prelude


def evaluate(f: Frame, node: ast.expr) -> Value:
    match node:
        case ast.Constant():
            return literal_value(f, node.value)
        case ast.Name() if key := f.variable(node.id):
            return f.load(key)
        case ast.Name() | ast.Attribute() if (binding := f.binding(node)) and not binding.rest:
            return f.input(f.unit.global_input(binding))
        case ast.Attribute():
            return library.attribute(f, f.expression(node.value), node.attr)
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
            return _divisibility(f, node) or _chain(f, f.expression(node.left), node.ops, node.comparators)
        case ast.IfExp():
            condition = operators.truth(f, f.expression(node.test))
            return f.choose(condition, lambda: _perhaps(f, node.body), lambda: _perhaps(f, node.orelse))
        case ast.Tuple() if len(node.elts) <= kinds.MAX_TUPLE:
            return f.pack([f.expression(element) for element in node.elts])
        case ast.List():
            return sequences.list_of(f, [f.expression(element) for element in node.elts])
        case ast.ListComp():
            return f.collect(node, comprehension=True)
        case ast.Subscript(slice=ast.Slice() as span):
            return _slice(f, f.expression(node.value), span)
        case ast.Subscript():
            return item(f, *subscript(f, node))
        case ast.Call():
            return _call(f, node)
    raise Unsupported(f"has an expression that is not compiled ({type(node).__name__})")


def literal_value(f: Frame, value: object) -> Value:
    if value is None or type(value) is bool or type(value) is int or type(value) is float:
        return constant(value)
    if type(value) is str and len(value) == 1:
        return Value(CHAR, str(ord(value)))
    return f.input(f.unit.constant_input(value))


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
        case ast.BinOp(ast.List([element]), ast.Mult()):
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
        return item(f, container, row), f.expression(node.slice)
    return f.expression(inner), f.expression(node.slice)


def item(f: Frame, container: Value, index: Value) -> Value:
    return f.dispatch(lambda plain, at: sequences.get_item(f, plain, at), container, index)


def _slice(f: Frame, seq: Value, span: ast.Slice) -> Value:
    bounds = [f.expression(part) if part else constant(None) for part in (span.lower, span.upper, span.step)]
    return f.dispatch(lambda plain: sequences.get_slice(f, plain, *bounds), seq)


def _call(f: Frame, node: ast.Call) -> Value:
    function = node.func
    if not f.source and isinstance(function, ast.Name) and (value := _prelude_call(f, function.id, node)):
        return value
    if name := f.library_function(function):
        return library.call_function(f, name, node)
    target = f.pinned(function)
    if type(target) is FunctionType and target in f.unit.sources:
        return f.call(target, node)
    binding = f.binding(function)
    if isinstance(function, ast.Attribute) and (binding is None or binding.rest):
        return library.call_method(f, f.expression(function.value), function.attr, node)
    raise Unsupported(f"calls {ast.unparse(function)}, which is not compiled")


def _prelude_call(f: Frame, name: str, node: ast.Call) -> Value | None:
    if name not in (*prelude(), "same", "shorten", "draw"):
        return None
    values = [f.expression(argument) for argument in node.args]
    if name == "same":
        return operators.same(f, *values)
    if name == "shorten":
        return sequences.shorten(f, values[0], f.coerce(values[1], INT).ll)
    if name == "draw":
        return Value(INT, f.op("call i64 @mt.next()"))
    return f.helper(name, *values)
