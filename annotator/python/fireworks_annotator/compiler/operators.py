"""Python's operators on values of any compiled type: chooses between arithmetic, sequences and the prelude."""

import ast
from functools import reduce

from . import delegation, kinds, numbers, sequences, strings
from .ir import Builder, Merge, Value, constant
from .kinds import (
    BOOL,
    CHAR,
    FLOAT,
    INT,
    NONE,
    NP_BOOL,
    NP_FLOAT,
    NP_INT,
    RANGE,
    STR,
    TEXTS,
    VIEWS,
    Seq,
    Tuple,
    Type,
    Unsupported,
    is_a,
)

_SET_OPERATORS: dict[type[ast.AST], str] = {
    ast.BitOr: "union",
    ast.BitAnd: "intersection",
    ast.Sub: "difference",
    ast.BitXor: "symmetric_difference",
}
_ORDERED = ("list", "tuple", "str", "bytes", "packed", "deque")


def is_table(kind: Type) -> bool:
    return is_a(kind, "dict", "set")


def is_iterable(kind: Type) -> bool:
    return sequences.is_flat(kind) or is_a(kind, "tuple", "str", "dict", "set", "range", *VIEWS)


def size(b: Builder, value: Value) -> Value:
    """`len` of a value of a plain type."""
    kind = value.type
    if kind is CHAR or isinstance(kind, Tuple):
        return constant(len(kinds.parts(kind)) + (kind is CHAR))
    if isinstance(kind, Seq):
        return Value(INT, sequences.read(b, value, sequences.COUNT) if is_table(kind) else sequences.length(b, value))
    if kind == RANGE:
        return b.coerce(b.helper("range_length", *b.unpack(value)), INT)
    if is_a(kind, *VIEWS):
        return size(b, b.unpack(value)[0])
    raise numbers.refuse("len", value)


def truth(b: Builder, value: Value) -> str:
    def plain(value: Value) -> Value:
        kind = value.type
        if kind in (BOOL, NP_BOOL, NONE):
            return Value(BOOL, "false" if kind is NONE else value.ll)
        if kind in (INT, NP_INT):
            return Value(BOOL, b.op(f"icmp ne {value}, 0"))
        if kind in (FLOAT, NP_FLOAT):
            return Value(BOOL, b.op(f"fcmp une {value}, 0.0"))
        if is_a(kind, "array"):
            raise numbers.refuse("a truth test", value)
        if isinstance(kind, Seq) or is_a(kind, "range", *VIEWS):
            return Value(BOOL, b.op(f"icmp ne {size(b, value)}, 0"))
        return constant(kind != Tuple(()))

    return b.coerce(b.dispatch(plain, value), BOOL).ll


def negate(b: Builder, value: Value) -> Value:
    condition = truth(b, value)
    if condition in ("true", "false"):
        return constant(condition == "false")
    return Value(BOOL, b.op(f"xor i1 {condition}, true"))


def binary(b: Builder, operator: type[ast.AST], left: Value, right: Value, *, in_place: bool = False) -> Value:
    def plain(left: Value, right: Value) -> Value:
        x, y = left.type, right.type
        if x in numbers.NUMBERS and y in numbers.NUMBERS:
            return numbers.binary(b, operator, left, right)
        changes = in_place and is_a(x, "list", "packed", "deque", "set", "dict") and kinds.label(x) != "frozenset"
        if operator is ast.Add:
            return _add(b, left, right, in_place=changes)
        if operator is ast.Mult and is_a(x, *_ORDERED) and y in (INT, BOOL):
            return b.helper("repeat_in_place", left, right) if changes else _repeat(b, left, right)
        if operator is ast.Mult and is_a(y, *_ORDERED) and x in (INT, BOOL):
            return _repeat(b, right, left)
        if operator is ast.Mod and x in TEXTS:
            return delegation.delegate(b, "interpolate", left, right)
        if operator in _SET_OPERATORS and is_a(x, "set") and is_a(y, "set"):
            name = f"set_{_SET_OPERATORS[operator]}"
            if not changes:
                return b.helper(name, left, right)
            b.helper("set_update" if operator is ast.BitOr else f"{name}_update", left, right)
            return left
        if operator is ast.BitOr and kinds.label(x) == kinds.label(y) == "dict":
            merged = left if changes else b.helper("dict_copy", left)
            b.helper("dict_update", merged, right)
            return merged
        raise numbers.refuse(operator.__name__, left, right)

    return b.dispatch(plain, left, right)


def _add(b: Builder, left: Value, right: Value, *, in_place: bool) -> Value:
    x, y = left.type, right.type
    if x in TEXTS and y in TEXTS:
        return strings.concatenate(b, left, right)
    alike = is_a(x, *_ORDERED) and (kinds.label(x) == kinds.label(y) or (is_a(x, "tuple") and is_a(y, "tuple")))
    # NumPy takes over an addition of any list and an array.
    if in_place and (alike or (is_a(x, "list") and is_iterable(y) and not is_a(y, "array"))):
        b.helper("list_extend", left, right)
        return left
    if alike:
        return b.helper("concatenated", left, right)
    raise numbers.refuse("Add", left, right)


def _repeat(b: Builder, seq: Value, times: Value) -> Value:
    whole = b.helper("builtins_tuple", seq) if isinstance(seq.type, Tuple) else sequences.spread(b, seq)
    return b.dispatch(lambda plain: sequences.repeated(b, plain, times), whole)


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
    kind = container.type
    if kind in TEXTS:
        item = b.narrow(item, lambda kind: kind in TEXTS, "a string")
        return b.helper("has_text", b.coerce(container, STR), b.coerce(item, STR))
    if is_a(kind, "dict_keys"):
        return _contains(b, b.unpack(container)[0], item)
    if is_table(kind):
        return b.helper(f"{sequences.family(container).kind}_contains", container, item)
    if kind == RANGE and item.type is INT:
        return b.helper("in_range", item, *b.unpack(container))
    # Bytes look for a run of bytes, and NumPy's arrays compare by their own rules.
    if not is_a(kind, "list", "tuple", "deque", "range", "dict_values") and not kinds.label(kind).startswith("array("):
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
    if is_a(x, "set") and is_a(y, "set"):
        sizes = numbers.compare(b, operator, size(b, left), size(b, right))
        pair = (right, left) if operator in (ast.Gt, ast.GtE) else (left, right)
        return b.choose(sizes.ll, lambda: b.helper("is_within", *pair), lambda: constant(False))
    if any(is_a(x, name) and is_a(y, name) for name in _ORDERED) and (
        not is_a(x, "packed") or kinds.label(x) == kinds.label(y)
    ):
        left, right = sequences.spread(b, left), sequences.spread(b, right)
        return b.helper("equal", left, right) if operator is ast.Eq else _order_items(b, operator, left, right)
    if operator is ast.Eq:
        if is_a(x, "dict") and is_a(y, "dict") and not kinds.label(x) == kinds.label(y) == "Counter":
            return b.helper("equal_dicts", left, right)
        if x is NONE or y is NONE:
            if not is_a(x, "array") and not is_a(y, "array") and not {x, y} & {NP_INT, NP_FLOAT, NP_BOOL}:
                return constant(x is y)
        elif all(kind in (INT, BOOL, FLOAT) or is_a(kind, "list", "tuple", "str", "dict", "set") for kind in (x, y)):
            if not (is_a(x, "dict") and is_a(y, "dict")):
                # What is left is two types that are never equal.
                return constant(False)
    raise numbers.refuse(operator.__name__, left, right)


def _order_items(b: Builder, operator: type[ast.AST], left: Value, right: Value) -> Value:
    def differing(position: Value) -> Value:
        return compare(b, operator, sequences.get_item(b, left, position), sequences.get_item(b, right, position))

    found = b.coerce(b.helper("first_difference", left, right), INT)
    return b.choose(
        b.op(f"icmp sge {found}, 0"),
        lambda: differing(found),
        lambda: numbers.compare(b, operator, size(b, left), size(b, right)),
    )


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
    if options and all(is_a(option, "tuple") for option in options) and len(options) > 1:
        inference, items = kinds.Inference(), [part for option in options for part in kinds.parts(option)]
        if any(kinds.is_mutable(item) for item in items):
            raise Unsupported("sorts tuples of several lengths that hold lists")
        require_sortable(reduce(inference.join, items))
    elif is_a(kind, "tuple", "list"):
        for item in kinds.parts(kind):
            require_sortable(item)
    elif not all(option in (INT, BOOL, FLOAT) for option in options):
        if kind not in (NP_INT, NP_FLOAT, kinds.BYTES, *TEXTS):
            raise Unsupported(f"sorts a list of {' or '.join(map(kinds.label, options))}")
