"""Python's operators on values of any compiled type: chooses between arithmetic, sequences and the prelude."""

import ast

from . import kinds, numbers, sequences
from .ir import Builder, Merge, Value, constant
from .kinds import BOOL, CHAR, FLOAT, INT, NONE, NP_BOOL, NP_FLOAT, NP_INT, Seq, Tuple, Type, Unsupported

_PLAIN = (INT, BOOL, FLOAT, NONE, CHAR)


def truth(b: Builder, value: Value) -> str:
    def plain(value: Value) -> Value:
        kind = value.type
        if kind in (BOOL, NP_BOOL, NONE):
            return Value(BOOL, "false" if kind is NONE else value.ll)
        if kind in (INT, NP_INT):
            return Value(BOOL, b.op(f"icmp ne {value}, 0"))
        if kind in (FLOAT, NP_FLOAT):
            return Value(BOOL, b.op(f"fcmp une {value}, 0.0"))
        if isinstance(kind, Seq):
            if kind.kind == "array":
                raise numbers.refuse("a truth test", value)
            return Value(BOOL, b.op(f"icmp ne i64 {sequences.length(b, value)}, 0"))
        return constant(kind != Tuple(()))

    return b.coerce(b.dispatch(plain, value), BOOL).ll


def negate(b: Builder, value: Value) -> Value:
    condition = truth(b, value)
    if condition in ("true", "false"):
        return constant(condition == "false")
    return Value(BOOL, b.op(f"xor i1 {condition}, true"))


def binary(b: Builder, operator: type[ast.AST], left: Value, right: Value, *, in_place: bool = False) -> Value:
    def plain(left: Value, right: Value) -> Value:
        if operator is ast.Add and kinds.is_list(left.type) and kinds.is_list(right.type):
            return b.helper("extended" if in_place else "concatenated", left, right)
        if operator is ast.Mult and kinds.is_list(left.type) and right.type in (INT, BOOL) and not in_place:
            return sequences.repeated(b, left, right)
        if operator is ast.Mult and kinds.is_list(right.type) and left.type in (INT, BOOL):
            return sequences.repeated(b, right, left)
        return numbers.binary(b, operator, left, right)

    return b.dispatch(plain, left, right)


def _is(kind: Type, name: str) -> bool:
    return isinstance(kind, Seq) and kind.kind == name


def compare(b: Builder, operator: type[ast.AST], left: Value, right: Value) -> Value:
    if operator in (ast.NotIn, ast.IsNot):
        return negate(b, compare(b, ast.In if operator is ast.NotIn else ast.Is, left, right))
    if operator is ast.In:
        return b.dispatch(lambda container: _contains(b, container, left), right)
    if operator is ast.Is:
        return b.dispatch(lambda x, y: _identical(b, x, y), left, right)
    return b.dispatch(lambda x, y: _order(b, operator, x, y), left, right)


def _identical(b: Builder, left: Value, right: Value) -> Value:
    if left.type is BOOL and right.type is BOOL:
        return numbers.compare(b, ast.Eq, left, right)
    if {left.type, right.type}.isdisjoint((NONE, BOOL)):
        raise numbers.refuse("`is`", left, right)
    return constant(left.type is right.type)


def _contains(b: Builder, container: Value, item: Value) -> Value:
    # Strings and bytes look for a substring, and arrays compare by their own rules.
    if _is(container.type, "str"):
        item = b.narrow(item, lambda kind: kind is CHAR, "one character")
    elif not (kinds.is_list(container.type) or isinstance(container.type, Tuple)):
        raise numbers.refuse("`in`", container)
    return b.helper("contains", container, item)


def same(b: Builder, left: Value, right: Value) -> Value:
    """Equality as containers test it. They take an object to equal itself, which a copy of a NaN cannot tell."""

    def plain(left: Value, right: Value) -> Value:
        if left.type in (FLOAT, NP_FLOAT):
            b.guard(b.op(f"fcmp uno {left}, 0.0"), "domain")
        return Value(BOOL, truth(b, _order(b, ast.Eq, left, right)))

    return b.dispatch(plain, left, right)


def _order(b: Builder, operator: type[ast.AST], left: Value, right: Value) -> Value:
    x, y = left.type, right.type
    if x in numbers.NUMBERS and y in numbers.NUMBERS:
        return numbers.compare(b, operator, left, right)
    if x is CHAR and y is CHAR:
        return Value(BOOL, b.op(f"icmp {numbers.PREDICATES[operator][0]} {left}, {right.ll}"))
    if isinstance(x, Tuple) and isinstance(y, Tuple):
        return _order_tuples(b, operator, left, right)
    if operator is ast.NotEq:
        return negate(b, _order(b, ast.Eq, left, right))
    if operator is ast.Eq:
        if any(_is(x, name) and _is(y, name) for name in ("list", "str")):
            return b.helper("equal", left, right)
        if (x is CHAR and _is(y, "str")) or (y is CHAR and _is(x, "str")):
            return b.helper("is_character", *((right, left) if x is CHAR else (left, right)))
        if all(kind in _PLAIN or isinstance(kind, Tuple) or _is(kind, "list") or _is(kind, "str") for kind in (x, y)):
            # What is left is two Nones, or two types that are never equal.
            return constant(x is NONE and y is NONE)
    raise numbers.refuse(operator.__name__, left, right)


def _order_tuples(b: Builder, operator: type[ast.AST], left: Value, right: Value) -> Value:
    xs, ys, merge = b.unpack(left), b.unpack(right), Merge(b)
    for x, y in zip(xs, ys, strict=False):
        with b.when(negate(b, same(b, x, y)).ll):
            decided = operator in (ast.Eq, ast.NotEq)
            merge.add(constant(operator is ast.NotEq) if decided else compare(b, operator, x, y))
    merge.add(numbers.compare(b, operator, constant(len(xs)), constant(len(ys))))
    return merge.result()


def require_sortable(kind: Type) -> None:
    """Any stable sort agrees with CPython's only where every two items compare, so only such lists are sorted."""
    options = kinds.members(kind)
    if isinstance(kind, Tuple):
        for item in kind.items:
            require_sortable(item)
    elif kind is not CHAR and not all(option in (INT, BOOL, FLOAT) for option in options):
        if kind not in (NP_INT, NP_FLOAT):
            raise Unsupported(f"sorts a list of {' or '.join(map(kinds.label, options))}")
