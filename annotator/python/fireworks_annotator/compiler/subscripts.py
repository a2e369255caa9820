"""Reads, assigns and deletes the items and slices of any container."""

from . import kinds, numbers, sequences
from .ir import Builder, Value
from .kinds import INT, RANGE, is_a


def get(b: Builder, container: Value, index: Value) -> Value:
    def plain(container: Value) -> Value:
        if is_a(container.type, "dict"):
            name = kinds.label(container.type).partition("(")[0].lower()
            return b.helper(f"{name}_item", container, index)
        if container.type == RANGE:
            return b.helper("range_item", numbers.integer(b, index), *b.unpack(container))
        return b.dispatch(lambda at: sequences.get_item(b, sequences.spread(b, container), at), index)

    return b.dispatch(plain, container)


def put(b: Builder, container: Value, index: Value, item: Value) -> None:
    def plain(container: Value) -> Value:
        if is_a(container.type, "dict"):
            return b.helper("dict_assign", container, index, item)
        return b.dispatch(lambda at: sequences.set_item(b, container, at, item), index)

    b.dispatch(plain, container)


def delete(b: Builder, container: Value, index: Value) -> None:
    def plain(container: Value) -> Value:
        if is_a(container.type, "dict"):
            return b.helper("dict_delete", container, index)
        if not is_a(container.type, "list", "packed"):
            raise numbers.refuse("del", container)
        return b.helper("list_pop", container, numbers.integer(b, index))

    b.dispatch(plain, container)


def get_slice(b: Builder, container: Value, bounds: list[Value]) -> Value:
    return b.dispatch(lambda plain: sequences.get_slice(b, sequences.spread(b, plain), *bounds), container)


def put_slice(b: Builder, container: Value, bounds: list[Value], items: Value) -> None:
    def plain(container: Value, items: Value) -> Value:
        names = kinds.label(container.type), kinds.label(items.type)
        if is_a(container.type, "list"):
            items = items if is_a(items.type, "list") else b.helper("listed", items)
        elif not is_a(container.type, "packed") or not (names[0] == names[1] or names in _FILLS_BYTEARRAY):
            raise numbers.refuse("slice assignment", container, items)
        return b.helper("assign_span", container, *_span(b, container, bounds), items)

    b.dispatch(plain, container, items)


def delete_slice(b: Builder, container: Value, bounds: list[Value]) -> None:
    def plain(container: Value) -> Value:
        if not is_a(container.type, "list", "packed"):
            raise numbers.refuse("del", container)
        return b.helper("delete_span", container, *_span(b, container, bounds))

    b.dispatch(plain, container)


_FILLS_BYTEARRAY = {("bytearray", "bytes"), ("bytearray", "list")}


def _span(b: Builder, container: Value, bounds: list[Value]) -> list[Value]:
    return [b.coerce(part, INT) for part in sequences.span(b, sequences.length(b, container), bounds)]
