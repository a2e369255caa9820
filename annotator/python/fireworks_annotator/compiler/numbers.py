"""Arithmetic and comparison of plain numbers, with a guard wherever the machine and CPython part ways."""

import ast

from . import kinds
from .ir import Builder, Value, constant, literal
from .kinds import BOOL, FLOAT, INT, NP_BOOL, NP_FLOAT, NP_INT, Type, Unsupported

INTEGERS = (INT, BOOL, NP_INT)
NUMBERS = (*INTEGERS, FLOAT, NP_FLOAT)
_NUMPY = (NP_INT, NP_FLOAT)
_MIN = -(2**63)
_INFINITY = constant(float("inf")).ll

# These are finite wherever their argument is.
_BOUNDED = ("atan", "cos", "sin", "tanh")

_CHECKED: dict[type[ast.AST], str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
_BITWISE: dict[type[ast.AST], str] = {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
PREDICATES: dict[type[ast.AST], tuple[str, str]] = {
    ast.Eq: ("eq", "oeq"),
    ast.NotEq: ("ne", "une"),
    ast.Lt: ("slt", "olt"),
    ast.LtE: ("sle", "ole"),
    ast.Gt: ("sgt", "ogt"),
    ast.GtE: ("sge", "oge"),
}


def refuse(operation: str, *values: Value) -> Unsupported:
    return Unsupported(f"applies {operation} to {' and '.join(kinds.label(value.type) for value in values)}")


def as_int(b: Builder, value: Value) -> str:
    if value.type not in INTEGERS:
        raise Unsupported(f"uses {kinds.label(value.type)} as an integer")
    return b.op(f"zext {value} to i64") if value.type is BOOL else value.ll


def integer(b: Builder, value: Value) -> Value:
    """Any value that can serve as an index, as an int."""
    return b.coerce(b.dispatch(lambda plain: Value(INT, as_int(b, plain)), value), INT)


def as_float(b: Builder, value: Value) -> str:
    if value.type not in NUMBERS:
        raise Unsupported(f"uses {kinds.label(value.type)} as a number")
    return b.op(f"sitofp i64 {as_int(b, value)} to double") if value.type in INTEGERS else value.ll


def magnitude(b: Builder, number: str) -> str:
    return b.op(f"call double @llvm.fabs.f64(double {number})")


def finite(b: Builder, number: str) -> str:
    """CPython raises, and NumPy warns, for most infinite or undefined results, so all of them go back."""
    b.guard(b.op(f"fcmp uge double {magnitude(b, number)}, {_INFINITY}"), "domain")
    return number


def libm(b: Builder, name: str, *arguments: str) -> str:
    # `nobuiltin` stops LLVM from putting its own arithmetic, which may round otherwise, in the C library's place.
    types = ", ".join("double" for _ in arguments)
    b.module.definitions[name] = f"declare double @{name}({types}) nobuiltin nounwind willreturn memory(none)"
    listed = ", ".join(f"double {finite(b, argument)}" for argument in arguments)
    result = b.op(f"call double @{name}({listed})")
    return result if name in _BOUNDED else finite(b, result)


def truncate(b: Builder, number: str) -> Value:
    b.guard(b.op(f"fcmp uge double {magnitude(b, number)}, {constant(2.0**63).ll}"), "overflow")
    return Value(INT, b.op(f"fptosi double {number} to i64"))


def checked(b: Builder, name: str, left: str, right: str) -> str:
    pair = b.op(f"call {{i64, i1}} @llvm.s{name}.with.overflow.i64(i64 {left}, i64 {right})")
    b.guard(b.op(f"extractvalue {{i64, i1}} {pair}, 1"), "overflow")
    return b.op(f"extractvalue {{i64, i1}} {pair}, 0")


def _inexact(b: Builder, number: str) -> str:
    """Whether an integer may have no float equal to it."""
    return b.op(f"icmp ugt i64 {b.op(f'add i64 {number}, {2**53}')}, {2**54}")


def binary(b: Builder, operator: type[ast.AST], left: Value, right: Value) -> Value:
    types = (left.type, right.type)
    if left.type not in NUMBERS or right.type not in NUMBERS:
        raise refuse(operator.__name__, left, right)
    numpy = any(kind in _NUMPY for kind in types)
    b.module.uses_numpy |= numpy
    if operator is ast.Pow and NP_INT in types and not all(kind in INTEGERS for kind in types):
        # NumPy takes this through its array loop, whose vector code rounds differently.
        raise refuse("Pow", left, right)
    if types == (BOOL, BOOL) and operator in _BITWISE:
        return Value(BOOL, b.op(f"{_BITWISE[operator]} {left}, {right.ll}"))
    if left.type in INTEGERS and right.type in INTEGERS:
        exponent = literal(right) if operator is ast.Pow and not numpy else None
        if operator is ast.Div:
            too_big = [_inexact(b, as_int(b, value)) for value in (left, right)]
            b.guard(b.op(f"or i1 {too_big[0]}, {too_big[1]}"), "precision")
        elif exponent is None or exponent >= 0:
            return Value(NP_INT if numpy else INT, _integral(b, operator, as_int(b, left), as_int(b, right)))
    result = _floating(b, operator, as_float(b, left), as_float(b, right))
    if result is None:
        raise refuse(operator.__name__, left, right)
    return Value(NP_FLOAT, finite(b, result)) if numpy else Value(FLOAT, result)


def _integral(b: Builder, operator: type[ast.AST], x: str, y: str) -> str:
    if operator in _CHECKED:
        return checked(b, _CHECKED[operator], x, y)
    if operator in _BITWISE:
        return b.op(f"{_BITWISE[operator]} i64 {x}, {y}")
    if operator is ast.Pow:
        if y == "2":
            return checked(b, "mul", x, x)
        return b.coerce(b.helper("power", Value(INT, x), Value(INT, y)), INT).ll
    if operator in (ast.LShift, ast.RShift):
        b.guard(b.op(f"icmp slt i64 {y}, 0"), "domain")
        if operator is ast.RShift:
            return b.op(f"ashr i64 {x}, {b.op(f'call i64 @llvm.smin.i64(i64 {y}, i64 63)')}")
        b.guard(b.op(f"icmp sgt i64 {y}, 63"), "overflow")
        shifted = b.op(f"shl i64 {x}, {y}")
        b.guard(b.op(f"icmp ne i64 {b.op(f'ashr i64 {shifted}, {y}')}, {x}"), "overflow")
        return shifted
    if operator not in (ast.FloorDiv, ast.Mod):
        raise Unsupported(f"applies {operator.__name__} to integers")
    if y.isdigit() and int(y).bit_count() == 1:
        return b.op(f"and i64 {x}, {int(y) - 1}" if operator is ast.Mod else f"ashr i64 {x}, {int(y).bit_length() - 1}")
    rest = _machine_remainder(b, x, y)
    if operator is ast.Mod:
        return _floored(b, rest, y)
    borrow = b.op(f"sext i1 {_wrong_sign(b, rest, y)} to i64")
    return b.op(f"add i64 {b.op(f'sdiv i64 {x}, {y}')}, {borrow}")


def _machine_remainder(b: Builder, x: str, y: str) -> str:
    # One test on the usual path covers both divisors that the processor can fault on.
    with b.when(b.op(f"icmp slt i64 {y}, 1")):
        b.guard(b.op(f"icmp eq i64 {y}, 0"), "zero")
        b.guard(b.op(f"icmp eq i64 {x}, {_MIN}"), "overflow")
    return b.op(f"srem i64 {x}, {y}")


def _wrong_sign(b: Builder, rest: str, divisor: str) -> str:
    differs = b.op(f"icmp slt i64 {b.op(f'xor i64 {rest}, {divisor}')}, 0")
    return b.op(f"and i1 {differs}, {b.op(f'icmp ne i64 {rest}, 0')}")


def _floored(b: Builder, rest: str, divisor: str) -> str:
    """Python's remainder, which has the divisor's sign, from the machine's."""
    return b.op(f"select i1 {_wrong_sign(b, rest, divisor)}, i64 {b.op(f'add i64 {rest}, {divisor}')}, i64 {rest}")


def divides(b: Builder, x: Value, y: Value) -> Value:
    """`x % y == 0` for ints, where the remainder's sign does not matter."""
    return Value(BOOL, b.op(f"icmp eq i64 {_machine_remainder(b, x.ll, y.ll)}, 0"))


def reduced_product(b: Builder, operator: type[ast.AST], x: Value, y: Value, addend: Value, modulus: Value) -> Value:
    """`(x * y + addend) % modulus`, or `& modulus`, for ints. The product may pass 64 bits, as in hashes."""
    wide = [b.op(f"sext {value} to i128") for value in (x, y, addend)]
    total = b.op(f"add i128 {b.op(f'mul i128 {wide[0]}, {wide[1]}')}, {wide[2]}")
    low = b.op(f"trunc i128 {total} to i64")
    large = b.op(f"icmp ne i128 {total}, {b.op(f'sext i64 {low} to i128')}")
    if operator is ast.BitAnd:
        b.guard(b.op(f"and i1 {large}, {b.op(f'icmp slt {modulus}, 0')}"), "overflow")
        return Value(INT, b.op(f"and i64 {low}, {modulus.ll}"))

    def wide_remainder() -> Value:
        b.guard(b.op(f"icmp eq {modulus}, 0"), "zero")
        return Value(INT, _floored(b, b.op(f"call i64 @wide.remainder(i128 {total}, {modulus})"), modulus.ll))

    return b.choose(large, wide_remainder, lambda: Value(INT, _integral(b, ast.Mod, low, modulus.ll)))


def _floating(b: Builder, operator: type[ast.AST], x: str, y: str) -> str | None:
    if operator in _CHECKED:
        return b.op(f"f{_CHECKED[operator]} double {x}, {y}")
    if operator is ast.Pow:
        return libm(b, "pow", x, y)
    if operator not in (ast.Div, ast.FloorDiv, ast.Mod):
        return None
    b.guard(b.op(f"fcmp oeq double {y}, 0.0"), "zero")
    if operator is ast.Div:
        return b.op(f"fdiv double {x}, {y}")
    rest = libm(b, "fmod", x, y)
    exact = b.op(f"fcmp oeq double {rest}, 0.0")
    differs = b.op(f"xor i1 {b.op(f'fcmp olt double {rest}, 0.0')}, {b.op(f'fcmp olt double {y}, 0.0')}")
    if operator is ast.Mod:
        moved = b.op(f"select i1 {differs}, double {b.op(f'fadd double {rest}, {y}')}, double {rest}")
        return b.op(f"select i1 {exact}, double {_signed_zero(b, y)}, double {moved}")
    # The quotient is a whole number but for rounding, and is snapped to the nearest as CPython does.
    quotient = b.op(f"fdiv double {b.op(f'fsub double {x}, {rest}')}, {y}")
    borrow = b.op(f"select i1 {exact}, i1 false, i1 {differs}")
    quotient = b.op(f"select i1 {borrow}, double {b.op(f'fsub double {quotient}, 1.0')}, double {quotient}")
    below = b.op(f"call double @llvm.floor.f64(double {finite(b, quotient)})")
    nearer = b.op(f"fcmp ogt double {b.op(f'fsub double {quotient}, {below}')}, 0.5")
    snapped = b.op(f"select i1 {nearer}, double {b.op(f'fadd double {below}, 1.0')}, double {below}")
    zero = _signed_zero(b, b.op(f"fdiv double {x}, {y}"))
    return b.op(f"select i1 {b.op(f'fcmp oeq double {quotient}, 0.0')}, double {zero}, double {snapped}")


def _signed_zero(b: Builder, sign: str) -> str:
    return b.op(f"call double @llvm.copysign.f64(double 0.0, double {sign})")


def _promoted(kind: Type) -> Type:
    return INT if kind is BOOL else kind


def unary(b: Builder, operator: type[ast.AST], value: Value) -> Value:
    # Inverting a bool warns from Python 3.12 on.
    if value.type not in ((INT, NP_INT) if operator is ast.Invert else NUMBERS):
        raise refuse(operator.__name__, value)
    if value.type not in INTEGERS:
        return Value(value.type, b.op(f"fneg {value}")) if operator is ast.USub else value
    number = as_int(b, value)
    if operator is not ast.UAdd:
        number = checked(b, "sub", "0", number) if operator is ast.USub else b.op(f"xor i64 {number}, -1")
    return Value(_promoted(value.type), number)


def absolute(b: Builder, value: Value) -> Value:
    if value.type not in INTEGERS:
        return Value(value.type, magnitude(b, as_float(b, value)))
    number = as_int(b, value)
    b.guard(b.op(f"icmp eq i64 {number}, {_MIN}"), "overflow")
    return Value(_promoted(value.type), b.op(f"call i64 @llvm.abs.i64(i64 {number}, i1 true)"))


def compare(b: Builder, operator: type[ast.AST], left: Value, right: Value) -> Value:
    kind = NP_BOOL if left.type in _NUMPY or right.type in _NUMPY else BOOL
    integral, floating = PREDICATES[operator]
    if left.type in INTEGERS and right.type in INTEGERS:
        return Value(kind, b.op(f"icmp {integral} i64 {as_int(b, left)}, {as_int(b, right)}"))
    x, y = as_float(b, left), as_float(b, right)
    for value in (left, right):
        if value.type in (INT, NP_INT):
            # Rounding keeps order, so it can only mislead by making the two equal.
            with b.when(_inexact(b, value.ll)):
                b.guard(b.op(f"fcmp oeq double {x}, {y}"), "precision")
    return Value(kind, b.op(f"fcmp {floating} double {x}, {y}"))
