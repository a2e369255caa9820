"""Calls to the functions of the standard library, and to NumPy's constructors."""

import ast
import functools
import math
import sys

from .. import vocabulary
from . import (
    arguments,
    checks,
    classes,
    delegation,
    iteration,
    kinds,
    methods,
    numbers,
    objects,
    operators,
    sequences,
    strings,
    tables,
)
from .delegation import delegate
from .frame import Frame, Given
from .ir import Builder, Merge, Value, constant
from .kinds import BOOL, CHAR, FLOAT, INT, NONE, NP_BOOL, NP_FLOAT, NP_INT, RANGE, Seq, Tuple, Type, Unsupported
from .names import COUNTER_PINS, RANDOM_PINS
from .unit import prelude

# From this version on, `sum` carries the rounding error of floats along.
_COMPENSATED = sys.version_info >= (3, 12)


def call_function(f: Frame, name: str, call: ast.Call) -> Value:
    module, _, short = name.partition(".")
    if module == "numpy":
        return _array(f, short, call)
    if name in vocabulary.ITERATORS:
        raise Unsupported(f"uses {short} other than to loop over it")
    if result := _consumer(f, short, call) or _constructor(f, short, call):
        return result
    if (exposed := name.replace(".", "_")) in prelude():
        return methods.call_prelude(f, exposed, call)
    arguments.keywords(f, call)
    if module == "random":
        f.unit.pin(RANDOM_PINS)
        f.unit.uses_random = True
    emit = {"math": _math, "random": _random}.get(module, _builtin)

    def plain(*values: Value) -> Value:
        result = emit(f, short, list(values))
        if result is None:
            raise numbers.refuse(short, *values)
        return result

    return f.dispatch(plain, *map(f.expression, call.args))


def _consumer(f: Frame, name: str, call: ast.Call) -> Value | None:
    """The functions that need the syntax of their arguments, mostly because one may be an iterator."""
    match name, call.args, call.keywords:
        case "min" | "max", [_, *_], _:
            return _extreme(f, ast.Lt if name == "min" else ast.Gt, call)
        case ("sum", [_], _) | ("sum", [_, _], []):
            return _sum(f, call)
        case "any" | "all", [items], []:
            return _search(f, items, wanted=name == "any")
        case "list" | "tuple" | "deque", [items], []:
            return f.collect(items, kind=name)
        case "sorted", [_], _:
            return _sorted(f, call)
        case "next", [iterator] | [iterator, _], [] if iteration.is_lazy(f, iterator):
            return _next(f, call)
        case "reduce", [_, _] | [_, _, _], []:
            return _reduce(f, call)
        case "isinstance", [subject, wanted], []:
            return checks.is_instance(f, subject, wanted)
        case "range", _, _:
            return f.pack(iteration.bounds(f, call), RANGE)
    return None


def _constructor(f: Frame, name: str, call: ast.Call) -> Value | None:
    match name, call.args, call.keywords:
        case "list" | "tuple" | "deque", [], []:
            return sequences.allocate(f, sequences.new_family(f, name), "0", full=False)
        case "set" | "frozenset" | "dict" | "Counter", [] | [_], []:
            kind = "set" if name.endswith("set") else "dict"
            f.unit.pin(COUNTER_PINS if name == "Counter" else [])
            made = tables.new(f, kind, "" if name == kind else name)
            if name == "dict" and call.args and iteration.is_lazy(f, call.args[0]):
                # A pair may be a list, which the iterator changes before it gives the next.
                f.each(call.args[0], lambda pair: f.helper("define_pair", made, pair))
                return made
            filler = f"fill_{name.lower()}"
            return methods.call_prelude(f, filler, arguments.with_first(made, call)) if call.args else made
        case "defaultdict", [factory], []:
            variant = f"defaultdict({str(getattr(f.expression(factory).type, 'target', '')).removeprefix('builtins.')})"
            if variant not in classes.FACTORIES:
                raise Unsupported("makes a defaultdict whose factory is not a built-in class")
            return tables.new(f, "dict", variant)
        case "array", [code] | [code, _], []:
            variant = f"array({strings.literal(f, f.expression(code))!r})"
            if variant not in sequences.PACKINGS:
                raise Unsupported("makes an array.array whose type code is not compiled")
            return _packed(f, variant, call.args[1:])
        case "bytearray", [] | [_], []:
            return _packed(f, name, call.args)
        case "bytes", [] | [_], []:
            return f.helper("frozen_bytes", _packed(f, "bytearray", call.args))
    return None


def _packed(f: Frame, variant: str, contents: list[ast.expr]) -> Value:
    made = sequences.allocate(f, sequences.new_family(f, "packed", variant), "4", full=False)

    def fill(items: Value) -> Value:
        if items.type is INT and variant == "bytearray":
            return f.helper("put_zeros", made, items)
        # Anything else could be read as raw memory, or as text.
        raw = variant == "bytearray" and items.type is kinds.BYTES
        if not (raw or kinds.is_a(items.type, "list", "tuple", "range") or kinds.label(items.type) == variant):
            raise numbers.refuse(variant, items)
        f.each(Given(items), lambda item: sequences.push(f, made, item))
        return constant(None)

    for node in contents:
        f.dispatch(fill, f.collect(node) if iteration.is_lazy(f, node) else f.expression(node))
    return made


def _extreme(f: Frame, operator: type[ast.AST], call: ast.Call) -> Value:
    best, rank, options = (f.site, "best"), (f.site, "rank"), {}
    empty = f.alloca("i1", "true")

    def begin(size: str | None = None) -> None:
        options.update(arguments.keywords(f, call, "key", *["default"] * (len(call.args) == 1)))

    def better(best: Value, item: Value) -> Value:
        return f.choose(operators.truth(f, operators.compare(f, operator, item, best)), lambda: item, lambda: best)

    def step(item: Value) -> None:
        keyed = "key" in options and options["key"].type is not NONE
        mine = f.apply(options["key"], item) if keyed else item
        wins = f.choose(
            f.op(f"load i1, ptr {empty}"),
            lambda: constant(True),
            lambda: Value(BOOL, operators.truth(f, operators.compare(f, operator, mine, f.read(rank)))),
        )
        with f.when(operators.truth(f, wins)):
            f.write(best, item)
            f.write(rank, mine)
        f.do(f"store i1 false, ptr {empty}")

    if len(call.args) == 1:
        f.each(call.args[0], step, begin)
    elif call.keywords:
        f.each(Given(f.pack([f.expression(argument) for argument in call.args])), step, begin)
    else:
        return functools.reduce(better, [f.expression(argument) for argument in call.args])
    if "default" in options:
        return f.choose(f.op(f"load i1, ptr {empty}"), lambda: options["default"], lambda: f.read(best))
    f.guard(f.op(f"load i1, ptr {empty}"), "domain")
    return f.read(best)


def _next(f: Frame, call: ast.Call) -> Value:
    cursor, merge, ended = iteration.open_cursor(f, call.args[0]), Merge(f), f.label()
    default = [f.expression(argument) for argument in call.args[1:]]
    merge.add(cursor.advance(ended))
    f.start(ended)
    merge.add(default[0] if default else f.trip("domain"))
    return merge.result()


def _reduce(f: Frame, call: ast.Call) -> Value:
    total, function, empty = (f.site, "total"), f.expression(call.args[0]), f.alloca("i1", "true")

    def settle(value: Value) -> None:
        f.write(total, value)
        f.do(f"store i1 false, ptr {empty}")

    def begin(size: str | None) -> None:
        for initial in call.args[2:]:
            settle(f.expression(initial))

    def step(item: Value) -> None:
        settle(f.choose(f.op(f"load i1, ptr {empty}"), lambda: item, lambda: f.apply(function, f.read(total), item)))

    f.each(call.args[1], step, begin)
    f.guard(f.op(f"load i1, ptr {empty}"), "domain")
    return f.read(total)


def _sum(f: Frame, call: ast.Call) -> Value:
    key, error = (f.site, "sum"), f.alloca("double", "0.0")

    def begin(size: str | None) -> None:
        start, *_ = *map(f.expression, call.args[1:]), *arguments.keywords(f, call, "start").values(), constant(0)
        # Any other start takes CPython off the path that is followed here.
        if not set(kinds.members(start.type)) <= {INT, FLOAT}:
            raise numbers.refuse("sum's start", start)
        f.write(key, start)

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

    f.each(call.args[0], lambda item: f.write(key, f.dispatch(add, f.read(key), item)), begin)
    return f.dispatch(settle, f.read(key))


def _search(f: Frame, iterable: ast.expr, *, wanted: bool) -> Value:
    answer, after = f.alloca("i1", constant(wanted).ll), f.label()
    f.each(iterable, lambda item: (f.leave_if if wanted else f.leave_unless)(operators.truth(f, item), after))
    f.do(f"store {constant(not wanted)}, ptr {answer}")
    f.start(after)
    return Value(BOOL, f.op(f"load i1, ptr {answer}"))


def _sorted(f: Frame, call: ast.Call) -> Value:
    # CPython evaluates the keywords after the iterable, but before it takes the first item.
    options: list[ast.Call] = []
    rest = ast.Call(call.func, [], call.keywords)
    items = f.collect(call.args[0], before=lambda: options.append(arguments.evaluated(f, rest)))
    methods.call(f, items, "sort", options[0])
    return items


def _whole(b: Builder, value: Value, rounding: str | None) -> Value:
    if value.type in numbers.INTEGERS:
        return Value(INT, numbers.as_int(b, value))
    number = numbers.as_float(b, value)
    return numbers.truncate(b, b.op(f"call double @llvm.{rounding}.f64(double {number})") if rounding else number)


def _builtin(b: Builder, name: str, values: list[Value]) -> Value | None:
    match name, [value.type for value in values]:
        case "len", [_]:
            return operators.size(b, values[0])
        case "int" | "float" | "str" | "bool", []:
            return strings.constant(b, "") if name == "str" else constant(classes.BUILT_IN[name]())
        case "str" | "repr", [_]:
            return strings.text_of(b, values[0], quoted=name == "repr")
        case "format", [_] | [_, kinds.CHAR | kinds.STR]:
            return strings.formatted(b, values[0], values[1] if values[1:] else None)
        case (
            ("ascii", [_])
            | ("hex" | "oct", [kinds.INT | kinds.BOOL])
            | ("float", [kinds.CHAR | kinds.STR])
            | ("int", [kinds.BYTES] | [_, kinds.INT])
        ):
            return delegate(b, f"builtins_{name}", *values)
        case "int", [kinds.STR]:
            return b.helper("parse_int", *values)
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
            return delegate(b, f"round_{kind.name}", *values)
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
    if name == "gcd" and len(values) == 2:
        return b.helper("gcd", *(numbers.integer(b, value) for value in values))
    if f"math_{name}" in delegation.FUNCTIONS:
        return delegate(b, f"math_{name}", *values)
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
            | ("choice", [Seq(kind="list" | "str" | "tuple") | Tuple() | kinds.RANGE])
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
    if (
        any(keyword.arg != "dtype" for keyword in call.keywords)
        or not call.args
        or len(types) > (not name.endswith("_like"))
    ):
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
        kind = f.module.family(f.site, "array", item, len(sizes))
        array = objects.new_array(f, kind, [size.ll for size in sizes])
        fill = int(name == "ones")
        with f.repeat(sequences.total(f, array)) as position:
            sequences.store(f, array, position, Value(item, constant(float(fill) if item is NP_FLOAT else fill).ll))
        return array

    return f.dispatch(make, f.expression(call.args[0]))


def attribute(b: Builder, owner: Value, name: str) -> Value | None:
    if not kinds.is_a(owner.type, "array") or name not in vocabulary.ATTRIBUTES:
        return None
    return sequences.shape(b, owner) if name == "shape" else Value(INT, sequences.total(b, owner))
