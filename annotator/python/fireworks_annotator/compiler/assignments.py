"""Compiles assignments and `del`: to variables, items and slices, and by unpacking."""

import ast

from .. import syntax
from . import expressions, iteration, kinds, operators, sequences, subscripts
from .frame import Frame, Given
from .ir import Value, constant
from .kinds import INT, Tuple, Unsupported


def statement(f: Frame, node: ast.Assign) -> None:
    match node:
        case ast.Assign([ast.Subscript(owner, ast.Slice() as span)]) if iteration.is_lazy(f, node.value):
            _fill_slice(f, owner, span, node.value)
        case ast.Assign([ast.Subscript(slice=ast.Slice())], ast.Subscript(slice=ast.Slice())):
            passing = f.expression(node.value)
            assign(f, node.targets[0], passing)
            sequences.discard(f, passing)
        case ast.Assign([ast.Tuple() | ast.List()]) if iteration.is_lazy(f, node.value):
            assign(f, node.targets[0], f.collect(node.value))
        case _:
            value = f.expression(node.value)
            for target in node.targets:
                assign(f, target, value)


def assign(f: Frame, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name() if key := f.variable(target.id):
            f.write(key, value)
        case ast.Subscript(slice=ast.Slice() as span):
            subscripts.put_slice(f, f.expression(target.value), expressions.bounds(f, span), value)
        case ast.Subscript():
            subscripts.put(f, *expressions.subscript(f, target), value)
        case ast.Tuple() | ast.List():
            f.dispatch(lambda whole: _unpack(f, target.elts, whole), value)
            f.bound.update(filter(None, map(f.variable, syntax.stored(target))))
        case _:
            raise Unsupported("assigns to something that is not compiled")


def _fill_slice(f: Frame, owner: ast.expr, span: ast.Slice, iterator: ast.expr) -> None:
    """The iterator runs after the list has been found. What CPython does if it then changes the list varies."""
    found: list[Value] = []

    def find() -> None:
        found.extend([f.narrow(f.expression(owner), kinds.is_list, "a list"), *expressions.bounds(f, span)])
        found.append(f.coerce(f.dispatch(lambda plain: operators.size(f, plain), found[0]), INT))

    items = f.collect(iterator, before=find)
    after = f.coerce(f.dispatch(lambda plain: operators.size(f, plain), found[0]), INT)
    f.guard(f.op(f"icmp ne {after}, {found[-1].ll}"), "domain")
    subscripts.put_slice(f, found[0], found[1:-1], items)


def delete(f: Frame, target: ast.expr) -> None:
    match target:
        case ast.Subscript(slice=ast.Slice() as span):
            subscripts.delete_slice(f, f.expression(target.value), expressions.bounds(f, span))
        case ast.Subscript():
            subscripts.delete(f, f.expression(target.value), f.expression(target.slice))
        case _:
            raise Unsupported("deletes something other than an item")


def _unpack(f: Frame, targets: list[ast.expr], whole: Value) -> Value:
    star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if not operators.is_iterable(whole.type):
        raise Unsupported(f"unpacks {kinds.label(whole.type)}")
    if isinstance(whole.type, Tuple) and star is None:
        items = f.unpack(whole)
    else:
        with f.within(targets[0] if targets else None):
            flat = whole if sequences.is_flat(whole.type) and star is None else f.collect(Given(whole))
            items = _split(f, flat, len(targets), star)
    if len(items) != len(targets):
        return f.trip("domain")
    with f.maybe():
        for target, item in zip(targets, items, strict=True):
            assign(f, target.value if isinstance(target, ast.Starred) else target, item)
    return constant(None)


def _split(f: Frame, flat: Value, count: int, star: int | None) -> list[Value]:
    size = sequences.length(f, flat)
    if star is None:
        f.guard(f.op(f"icmp ne i64 {size}, {count}"), "domain")
        return [sequences.load(f, flat, str(at)) for at in range(count)]
    f.guard(f.op(f"icmp slt i64 {size}, {count - 1}"), "domain")
    rest = sequences.get_slice(f, flat, constant(star), constant(star + 1 - count or None), constant(None))
    return [
        rest if at == star else sequences.get_item(f, flat, constant(at if at < star else at - count))
        for at in range(count)
    ]


def update(f: Frame, node: ast.AugAssign) -> None:
    def updated(old: Value) -> Value:
        if isinstance(node.op, ast.Add) and iteration.is_lazy(f, node.value):
            items = f.narrow(old, kinds.is_list, "a list")
            f.each(node.value, lambda item: f.dispatch(lambda plain: sequences.append(f, plain, item), items))
            return items
        return operators.binary(f, type(node.op), old, f.expression(node.value), in_place=True)

    if isinstance(node.target, ast.Subscript):
        container, index = expressions.subscript(f, node.target)
        subscripts.put(f, container, index, updated(subscripts.get(f, container, index)))
    else:
        assign(f, node.target, updated(f.expression(node.target)))
