"""Calls to built-in functions, `math`, `random`, NumPy's constructors and the methods of lists."""

import ast
import math
import sys
from collections.abc import Callable

from .. import vocabulary
from . import kinds, numbers, objects, operators, sequences
from .frame import Frame
from .ir import Builder, Value, constant
from .kinds import BOOL, CHAR, FLOAT, INT, NP_BOOL, NP_FLOAT, NP_INT, Seq, Tuple, Type, Unsupported
from .names import RANDOM_PINS

# From this version on, `sum` carries the rounding error of floats along.
_COMPENSATED = sys.version_info >= (3, 12)
_DELEGATES = {name: getattr(math, name) for name in vocabulary.DELEGATED_FLOAT | vocabulary.DELEGATED_INT}
_ROUND = round


def call_function(f: Frame, name: str, call: ast.Call) -> Value:
    module, _, short = name.partition(".")
    if any(keyword.arg != vocabulary.KEYWORDS.get(name) or not keyword.arg for keyword in call.keywords):
        raise Unsupported(f"passes a keyword to {short}")
    count = len(call.args)
    if module == "numpy":
        return _array(f, short, call)
    if short in vocabulary.ITERATORS:
        raise Unsupported(f"uses {short} other than to loop over it")
    if short in ("min", "max") and count:
        return _extreme(f, ast.Lt if short == "min" else ast.Gt, call)
    if short == "sum" and count in (1, 2):
        return _sum(f, call)
    if short in ("any", "all") and count == 1:
        return _search(f, call.args[0], wanted=short == "any")
    if short == "list" and count == 1:
        return f.collect(call.args[0])
    if short == "sorted" and count == 1:
        return _sorted(f, call)
    if module == "random":
        f.unit.pin(RANDOM_PINS)
        f.unit.uses_random = True
    emit = {"builtins": _builtin, "math": _math, "random": _random}[module]

    def plain(*values: Value) -> Value:
        result = emit(f, short, list(values))
        if result is None:
            raise numbers.refuse(short, *values)
        return result

    return f.dispatch(plain, *map(f.expression, call.args))


def _extreme(f: Frame, operator: type[ast.AST], call: ast.Call) -> Value:
    def better(best: Value, item: Value) -> Value:
        return f.choose(operators.truth(f, operators.compare(f, operator, item, best)), lambda: item, lambda: best)

    if len(call.args) > 1:
        best, *others = [f.expression(argument) for argument in call.args]
        for other in others:
            best = better(best, other)
        return best
    empty = f.alloca("i1", "true")

    def step(item: Value) -> None:
        f.write(call, f.choose(f.op(f"load i1, ptr {empty}"), lambda: item, lambda: better(f.read(call), item)))
        f.do(f"store i1 false, ptr {empty}")

    f.each(call.args[0], step)
    f.guard(f.op(f"load i1, ptr {empty}"), "domain")
    return f.read(call)


def _sum(f: Frame, call: ast.Call) -> Value:
    error = f.alloca("double", "0.0")

    def begin(size: str | None) -> None:
        start = f.expression(call.args[1]) if len(call.args) == 2 else constant(0)
        # Any other start takes CPython off the path that is followed here.
        if not set(kinds.members(start.type)) <= {INT, FLOAT}:
            raise numbers.refuse("sum's start", start)
        f.write(call, start)

    def add(total: Value, item: Value) -> Value:
        if _COMPENSATED and total.type is FLOAT and item.type is FLOAT:
            carried = f.helper("compensate", total, item, Value(FLOAT, f.op(f"load double, ptr {error}")))
            f.do(f"store {f.coerce(carried, FLOAT)}, ptr {error}")
        elif _COMPENSATED and total.type is FLOAT and item.type in (NP_FLOAT, NP_INT):
            total = settle(total)
        return numbers.binary(f, ast.Add, total, item)

    def settle(total: Value) -> Value:
        if not _COMPENSATED or total.type is not FLOAT:
            return total
        return f.coerce(f.helper("settle", total, Value(FLOAT, f.op(f"load double, ptr {error}"))), FLOAT)

    f.each(call.args[0], lambda item: f.write(call, f.dispatch(add, f.read(call), item)), begin)
    return f.dispatch(settle, f.read(call))


def _search(f: Frame, iterable: ast.expr, *, wanted: bool) -> Value:
    answer, after = f.alloca("i1", constant(wanted).ll), f.label()
    f.each(iterable, lambda item: (f.leave_if if wanted else f.leave_unless)(operators.truth(f, item), after))
    f.do(f"store {constant(not wanted)}, ptr {answer}")
    f.start(after)
    return Value(BOOL, f.op(f"load i1, ptr {answer}"))


def _sorted(f: Frame, call: ast.Call) -> Value:
    # CPython evaluates `reverse` after the iterable, but before it takes the first item.
    reverse: list[Value] = []
    items = f.collect(call.args[0], before=lambda: reverse.extend(_keywords(f, call)))
    _sort(f, items, reverse)
    return items


def _keywords(f: Frame, call: ast.Call) -> list[Value]:
    return [f.expression(keyword.value) for keyword in call.keywords]


def _sort(f: Frame, items: Value, reverse: list[Value]) -> Value:
    operators.require_sortable(sequences.family(items).item)
    if not reverse:
        return f.helper("sort", items)
    return f.helper("sort_either_way", items, f.narrow(reverse[0], lambda kind: kind is BOOL, "a bool"))


def _delegate(b: Builder, function: Callable[..., object], arguments: list[Value], kind: Type) -> Value:
    """Have CPython itself work out a pure function."""
    result = objects.call(b, function, [objects.box(b, argument) for argument in arguments])
    with b.when(b.op(f"icmp eq ptr {result}, null")):
        b.do("call void @PyErr_Clear()")
        b.trip("domain")
    b.do(f"call void @hold(ptr {result})")
    return objects.unbox(b, kind, result, mismatch="type")


def _whole(b: Builder, value: Value, rounding: str | None) -> Value:
    if value.type in numbers.INTEGERS:
        return Value(INT, numbers.as_int(b, value))
    number = numbers.as_float(b, value)
    return numbers.truncate(b, b.op(f"call double @llvm.{rounding}.f64(double {number})") if rounding else number)


def _builtin(b: Builder, name: str, values: list[Value]) -> Value | None:
    match name, [value.type for value in values]:
        case "len", [Seq()]:
            return Value(INT, sequences.length(b, values[0]))
        case "len", [Tuple(items)]:
            return constant(len(items))
        case "list", []:
            return sequences.list_of(b, [])
        case "abs", [_]:
            return numbers.absolute(b, values[0])
        case "bool", [_]:
            return Value(BOOL, operators.truth(b, values[0]))
        case "float", [_]:
            return Value(FLOAT, numbers.as_float(b, values[0]))
        case "int", [kinds.CHAR]:
            return b.helper("digit", *values)
        case "int", [kind]:
            return _whole(b, Value(BOOL, values[0].ll) if kind is NP_BOOL else values[0], None)
        case "round", [kinds.INT | kinds.BOOL | kinds.FLOAT]:
            return _whole(b, values[0], "roundeven")
        case "round", [kinds.INT | kinds.FLOAT as kind, kinds.INT]:
            return _delegate(b, _ROUND, values, kind)
        case "divmod", [_, _]:
            return b.pack([numbers.binary(b, operator, *values) for operator in (ast.FloorDiv, ast.Mod)])
        case "pow", [_, _]:
            return numbers.binary(b, ast.Pow, *values)
        case "pow", [kinds.INT, kinds.INT, kinds.INT]:
            return b.helper("modular_power", *values)
        case "ord", [kinds.CHAR]:
            return Value(INT, b.op(f"zext {values[0]} to i64"))
        case "ord", [Seq(kind="str")]:
            return b.helper("code_point", *values)
        case "chr", [kinds.INT]:
            b.guard(b.op(f"icmp ugt {values[0]}, {sys.maxunicode}"), "domain")
            return Value(CHAR, b.op(f"trunc {values[0]} to i32"))
    return None


def _math(b: Builder, name: str, values: list[Value]) -> Value | None:
    if any(value.type not in numbers.NUMBERS for value in values):
        return None
    if name == "copysign" and len(values) == 2:
        # This alone can see the sign of a NaN, which LLVM does not preserve.
        b.guard(b.op(f"fcmp uno double {numbers.as_float(b, values[1])}, 0.0"), "domain")
    if name in _DELEGATES and values:
        return _delegate(b, _DELEGATES[name], values, INT if name in vocabulary.DELEGATED_INT else FLOAT)
    if name == "gcd" and len(values) == 2:
        return b.helper("gcd", *(numbers.integer(b, value) for value in values))
    floats = [numbers.as_float(b, value) for value in values]
    match name, floats:
        case ("floor" | "ceil" | "trunc", [_]) if values[0].type is not NP_INT:
            return _whole(b, values[0], None if name == "trunc" else name)
        case "sqrt" | "isqrt", [x]:
            b.guard(b.op(f"fcmp olt double {x}, 0.0"), "domain")
            root = b.op(f"call double @llvm.sqrt.f64(double {x})")
            if name == "isqrt":
                return b.helper("isqrt", numbers.integer(b, values[0]), numbers.truncate(b, root))
            return Value(FLOAT, root)
        case "fabs", [x]:
            return Value(FLOAT, numbers.magnitude(b, x))
        case "isnan" | "isinf" | "isfinite", [x]:
            test = {"isnan": "uno", "isinf": "oeq", "isfinite": "olt"}[name]
            return Value(BOOL, b.op(f"fcmp {test} double {numbers.magnitude(b, x)}, {constant(math.inf).ll}"))
        case "log", [_, _]:
            return numbers.binary(b, ast.Div, *(Value(FLOAT, numbers.libm(b, "log", x)) for x in floats))
        case ("log", [_]) | ("pow", [_, _]):
            return Value(FLOAT, numbers.libm(b, name, *floats))
        case (_, [x]) if name in vocabulary.LIBM:
            return Value(FLOAT, numbers.libm(b, name, x))
    return None


def _random(b: Builder, name: str, values: list[Value]) -> Value | None:
    match name, [value.type for value in values]:
        case "randrange", [kinds.INT]:
            return b.helper("below", *values)
        case "randrange", [kinds.INT, kinds.INT]:
            return b.helper(name, *values, constant(1))
        case (
            ("random", [])
            | ("getrandbits", [kinds.INT])
            | ("randint", [kinds.INT, kinds.INT])
            | ("randrange", [kinds.INT, kinds.INT, kinds.INT])
            | ("uniform", [_, _])
            | ("choice", [Seq(kind="list" | "str") | Tuple()])
            | ("shuffle", [Seq(kind="list")])
        ):
            return b.helper(name, *values)
    return None


def _dtype(f: Frame, node: ast.expr) -> Type:
    given = node.value if isinstance(node, ast.Constant) else f.pinned(node)
    for kind, plain in ((NP_FLOAT, float), (NP_INT, int)):
        exact = sys.modules["numpy"].dtype(kind.name).type
        if given is plain or given is exact or (type(given) is str and given == kind.name):
            return kind
    raise Unsupported("makes an array that is neither float64 nor int64")


def _array(f: Frame, name: str, call: ast.Call) -> Value:
    types = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    if not call.args or len(types) > (not name.endswith("_like")):
        raise Unsupported(f"calls {name} with arguments that are not compiled")
    f.module.uses_numpy = True

    def make(given: Value) -> Value:
        item = _dtype(f, types[0]) if types else NP_FLOAT
        if name.endswith("_like"):
            if not isinstance(given.type, Seq) or given.type.kind != "array":
                raise numbers.refuse(name, given)
            item, given = given.type.item, sequences.shape(f, given)
        sizes = f.unpack(given) if isinstance(given.type, Tuple) else [given]
        if len(sizes) not in (1, 2) or any(size.type not in (INT, NP_INT) for size in sizes):
            raise numbers.refuse(name, given)
        kind = f.module.family((f.name, call), "array", item, len(sizes))
        array = objects.new_array(f, kind, [size.ll for size in sizes])
        fill = int(name == "ones")
        with f.repeat(sequences.total(f, array)) as position:
            sequences.store(f, array, position, Value(item, constant(float(fill) if item is NP_FLOAT else fill).ll))
        return array

    return f.dispatch(make, f.expression(call.args[0]))


def call_method(f: Frame, owner: Value, name: str, call: ast.Call) -> Value:
    if any(keyword.arg != vocabulary.KEYWORDS.get(name) or not keyword.arg for keyword in call.keywords):
        raise Unsupported(f"passes a keyword to {name}")
    values = [f.expression(argument) for argument in call.args]

    def plain(owner: Value) -> Value:
        if name == "bit_length" and owner.type in (INT, BOOL) and not values:
            size = f.op(f"call i64 @llvm.abs.i64(i64 {numbers.as_int(f, owner)}, i1 false)")
            return Value(INT, f.op(f"sub i64 64, {f.op(f'call i64 @llvm.ctlz.i64(i64 {size}, i1 false)')}"))
        sequences.require_list(owner, name)
        match name, values:
            case "append", [item]:
                return sequences.append(f, owner, item)
            case "clear", []:
                return sequences.shorten(f, owner, "0")
            case "sort", []:
                return _sort(f, owner, _keywords(f, call))
            case "pop", [] | [_]:
                return f.helper(name, owner, numbers.integer(f, values[0]) if values else constant(-1))
            case "insert", [position, item]:
                return f.helper(name, owner, numbers.integer(f, position), item)
            case "extend", [more]:
                f.helper("extended", owner, more)
                return constant(None)
            case ("copy" | "reverse", []) | ("count" | "index", [_]):
                return f.helper(name, owner, *values)
        raise Unsupported(f"calls {name} with arguments that are not compiled")

    return f.dispatch(plain, owner)


def attribute(b: Builder, owner: Value, name: str) -> Value:
    def plain(owner: Value) -> Value:
        if not isinstance(owner.type, Seq) or owner.type.kind != "array" or name not in vocabulary.ATTRIBUTES:
            raise Unsupported(f"reads the attribute {name} of {kinds.label(owner.type)}")
        return sequences.shape(b, owner) if name == "shape" else Value(INT, sequences.total(b, owner))

    return b.dispatch(plain, owner)
