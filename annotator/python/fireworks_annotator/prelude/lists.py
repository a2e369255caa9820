"""Lists, and what tuples, deques and packed sequences share with them."""

from typing import Any

from . import (
    Container,
    add_first,
    at,
    counter,
    drop_first,
    empty,
    identical,
    new,
    put,
    reserve,
    same,
    set_at,
    set_counter,
    shared,
    shorten,
)
from .arithmetic import range_length


def clamp(bound: int, size: int, low: int) -> int:
    return max(bound + size, low) if bound < 0 else min(bound, size + low)


def span(size: int, start: Any, stop: Any, step: Any) -> tuple[int, int, int]:
    """The first position, the stride and the length of a slice."""
    stride = 1 if step is None else step
    if stride == 0:
        raise ValueError
    low = 0 if stride > 0 else -1
    first = (0 if stride > 0 else size - 1) if start is None else clamp(start, size, low)
    end = (size if stride > 0 else -1) if stop is None else clamp(stop, size, low)
    return first, stride, range_length(first, end, stride)


def assign_span(items: Any, first: int, step: int, count: int, more: Any) -> None:
    if identical(items, more):
        more = list_copy(more)
    size, extra = len(items), len(more) - count
    if extra:
        if step != 1:
            raise ValueError
        for position in range(extra):
            items.append(at(more, position))
        if extra > 0:
            for position in range(size - 1, first + count - 1, -1):
                set_at(items, position + extra, at(items, position))
        else:
            for position in range(first + count, size):
                set_at(items, position + extra, at(items, position))
    shorten(items, size + extra)
    for position in range(len(more)):
        set_at(items, first + position * step, at(more, position))


def delete_span(items: Any, first: int, step: int, count: int) -> None:
    if count:
        if step < 0:
            first, step = first + (count - 1) * step, -step
        kept, doomed = first, first
        for position in range(first, len(items)):
            if count and position == doomed:
                count -= 1
                doomed += step if count else 0
            else:
                set_at(items, kept, at(items, position))
                kept += 1
        shorten(items, kept)


@shared
def equal(a: Any, b: Any) -> bool:
    if len(a) != len(b):
        return False
    for position in range(len(a)):
        if not same(a[position], b[position]):
            return False
    return True


@shared
def first_difference(a: Any, b: Any) -> int:
    for position in range(min(len(a), len(b))):
        if not same(a[position], b[position]):
            return position
    return -1


def contains(items: Any, wanted: Any) -> bool:
    for item in items:
        if same(item, wanted):
            return True
    return False


def list_count(items: Any, wanted: Any, /) -> int:
    found = 0
    for item in items:
        if same(item, wanted):
            found += 1
    return found


def list_index(items: Any, wanted: Any, start: int = 0, /) -> int:
    for position in range(clamp(start, len(items), 0), len(items)):
        if same(items[position], wanted):
            return position
    raise ValueError


def listed(items: Any) -> Any:
    return [item for item in items]


def builtins_tuple(items: Container, /) -> Any:
    return tuple(items)


def list_copy(items: Any, /) -> Any:
    made = empty(items, len(items))
    for position in range(len(items)):
        put(made, at(items, position))
    return made


def list_extend(items: Any, more: Container, /) -> None:
    if isinstance(more, dict | set | frozenset | range | tuple | str):
        for item in more:
            items.append(item)
    else:
        # It may be `items` itself.
        for _, item in zip(range(len(more)), more, strict=False):
            items.append(item)


def concatenated(a: Any, b: Any) -> Any:
    made = empty(a, len(a) + len(b))
    for item in a:
        put(made, item)
    for other in b:
        put(made, other)
    return made


def repeat_in_place(items: Any, times: int) -> Any:
    if times <= 0 and items:
        shorten(items, 0)
    for position in range(len(items) * (times - 1)):
        items.append(at(items, position))
    return items


def list_clear(items: Any, /) -> None:
    shorten(items, 0)


def pop_last(items: Any) -> Any:
    item = items[-1]
    shorten(items, len(items) - 1)
    return item


def list_pop(items: Any, position: int, /) -> Any:
    item = items[position]
    if position == 0 and len(items) > 32:
        drop_first(items)
        return item
    for moved in range(position + 1 if position >= 0 else position + len(items) + 1, len(items)):
        set_at(items, moved - 1, at(items, moved))
    shorten(items, len(items) - 1)
    return item


def list_remove(items: Any, wanted: Any, /) -> None:
    list_pop(items, list_index(items, wanted, 0))


def list_insert(items: Any, position: int, item: Any, /) -> None:
    position = clamp(position, len(items), 0)
    items.append(item)
    for moved in range(len(items) - 1, position, -1):
        set_at(items, moved, at(items, moved - 1))
    set_at(items, position, item)


def list_reverse(items: Any, /) -> None:
    last = len(items) - 1
    for position in range(len(items) // 2):
        items[position], items[last - position] = items[last - position], items[position]


def deque_popleft(items: Any, /) -> Any:
    item = items[0]
    drop_first(items)
    set_counter(items, "front", counter(items, "front") + 1)
    return item


def deque_appendleft(items: Any, item: Any, /) -> None:
    if not counter(items, "front"):
        room = len(items) // 2 + 8
        reserve(items, len(items) + room, room)
        set_counter(items, "front", room)
    set_counter(items, "front", counter(items, "front") - 1)
    add_first(items)
    set_at(items, 0, item)


def deque_clear(items: Any, /) -> None:
    if items:
        shorten(items, 0)


def put_zeros(items: Any, count: int) -> None:
    if count < 0:
        raise ValueError
    for _ in range(count):
        put(items, 0)


def frozen_bytes(items: Any) -> Any:
    made = new("bytes")
    for item in items:
        put(made, item)
    return made


def packed_tolist(items: Any, /) -> Any:
    return listed(items)
