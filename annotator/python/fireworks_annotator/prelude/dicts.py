"""Dicts, defaultdicts and Counters. compiler/tables.py describes their entries.

The index is a list with open addressing. A slot holds the position of an entry plus one, or zero. "fill" is how many
more entries the index can take, plus one, so it is zero while there is no index. "finger" is how many entries came from
the caller, and "removed" says whether one of those has gone.
"""

from typing import Any

from . import (
    Container,
    Items,
    add_entry,
    apart,
    at,
    check_sortable,
    counter,
    empty,
    entry,
    hash_of,
    missing,
    new_dict,
    same,
    scatter,
    set_at,
    set_counter,
    set_entry,
    set_slots,
    shared,
    slots,
    touch,
)
from .ordering import merge_sort


@shared
def locate(table: Any, key: Any, code: int) -> int:
    """The position of the key's entry, or -1."""
    if not counter(table, "fill"):
        if not len(table):
            return -1
        make_index(table)
    index = slots(table)
    mask = len(index) - 1
    slot = scatter(code) & mask
    while taken := at(index, slot):
        if entry(table, taken - 1, "code") == code and same(entry(table, taken - 1, "key"), key):
            return int(taken - 1)
        slot = (slot + 1) & mask
    return -1


@apart
def make_index(table: Any) -> None:
    size = 8
    while size < 2 * counter(table, "length") + 4:
        size *= 2
    set_slots(table, [0] * size)
    set_counter(table, "fill", size * 2 // 3 - counter(table, "length"))
    for position in range(counter(table, "length")):
        if (code := entry(table, position, "code")) != -1:
            link(slots(table), code, position)


def link(index: Any, code: int, position: int) -> None:
    mask = len(index) - 1
    slot = scatter(code) & mask
    while at(index, slot):
        slot = (slot + 1) & mask
    set_at(index, slot, position + 1)


@apart
def append_entry(table: Any, key: Any, code: int, value: Any) -> None:
    if counter(table, "fill") <= 1:
        kept = 0
        for position in range(counter(table, "length")):
            if entry(table, position, "code") != -1:
                set_at(table, kept, at(table, position))
                kept += 1
        set_counter(table, "length", kept)
        make_index(table)
    position = counter(table, "length")
    add_entry(table)
    set_entry(table, position, "code", code)
    set_entry(table, position, "key", key)
    set_entry(table, position, "value", value)
    link(slots(table), code, position)
    set_counter(table, "fill", counter(table, "fill") - 1)
    resized(table, 1)


def resized(table: Any, change: int) -> None:
    set_counter(table, "count", counter(table, "count") + change)
    set_counter(table, "version", counter(table, "version") + 1)


@shared
def define(table: Any, key: Any, value: Any) -> None:
    code = hash_of(key)
    position = locate(table, key, code)
    if position < 0:
        append_entry(table, key, code, value)
    else:
        set_entry(table, position, "value", value)


def take(table: Any, position: int) -> Any:
    touch(table)
    set_entry(table, position, "code", -1)
    if position < counter(table, "finger"):
        set_counter(table, "removed", 1)
    resized(table, -1)
    return entry(table, position, "value")


@shared
def lookup(table: Any, key: Any) -> int:
    return locate(table, key, hash_of(key))


def dict_contains(table: Any, key: Any) -> bool:
    return lookup(table, key) >= 0


def dict_item(table: Any, key: Any) -> Any:
    if (position := lookup(table, key)) < 0:
        raise KeyError
    return entry(table, position, "value")


def counter_item(table: Any, key: Any) -> Any:
    return dict_get(table, key, 0)


@shared
def defaultdict_item(table: Any, key: Any) -> Any:
    code = hash_of(key)
    if (position := locate(table, key, code)) >= 0:
        return entry(table, position, "value")
    touch(table)
    value = missing(table)
    append_entry(table, key, code, value)
    return value


def dict_assign(table: Any, key: Any, value: Any) -> None:
    touch(table)
    define(table, key, value)


def dict_delete(table: Any, key: Any) -> None:
    dict_pop(table, key)


def dict_get(table: Any, key: Any, default: Any = None, /) -> Any:
    position = lookup(table, key)
    return default if position < 0 else entry(table, position, "value")


def dict_setdefault(table: Any, key: Any, default: Any = None, /) -> Any:
    code = hash_of(key)
    if (position := locate(table, key, code)) >= 0:
        return entry(table, position, "value")
    touch(table)
    append_entry(table, key, code, default)
    return default


def dict_pop(table: Any, key: Any, /) -> Any:
    if (position := lookup(table, key)) < 0:
        raise KeyError
    return take(table, position)


def pop_or(table: Any, key: Any, default: Any) -> Any:
    position = lookup(table, key)
    return default if position < 0 else take(table, position)


def dict_popitem(table: Any, /) -> Any:
    if not table:
        raise KeyError
    position = counter(table, "length") - 1
    while entry(table, position, "code") == -1:
        position -= 1
    # Slots may still point past the end. What they find there is marked as removed, or is a later entry.
    set_counter(table, "length", position)
    return entry(table, position, "key"), take(table, position)


def dict_clear(table: Any, /) -> None:
    touch(table)
    set_counter(table, "length", 0)
    set_counter(table, "fill", 0)
    set_counter(table, "removed", counter(table, "finger"))
    resized(table, -len(table))


def define_pair(table: Any, pair: Any) -> None:
    key, value = pair
    define(table, key, value)


def absorb(table: Any, items: Any) -> None:
    if isinstance(items, dict):
        for key, value in items.items():
            define(table, key, value)
    else:
        for first, second in items:
            define(table, first, second)


def fill_dict(table: Any, items: Items, /) -> Any:
    absorb(table, items)
    return table


def dict_update(table: Any, items: Container, /) -> None:
    touch(table)
    absorb(table, items)


def dict_copy(table: Any, /) -> Any:
    return fill_dict(empty(table, 0), table)


def builtins_dict_fromkeys(keys: Items, value: Any = None, /) -> Any:
    table = new_dict()
    for key in keys:
        define(table, key, value)
    return table


def equal_dicts(a: Any, b: Any) -> bool:
    if len(a) != len(b):
        return False
    for key, value in a.items():
        if (position := lookup(b, key)) < 0 or not same(value, entry(b, position, "value")):
            return False
    return True


def fill_counter(table: Any, items: Items, /) -> Any:
    if isinstance(items, dict):
        absorb(table, items)
    else:
        for item in items:
            define(table, item, dict_get(table, item, 0) + 1)
    return table


def counter_update(table: Any, items: Container, /) -> None:
    touch(table)
    if isinstance(items, dict) and table:
        for key, count in items.items():
            define(table, key, count + dict_get(table, key, 0))
    else:
        fill_counter(table, items)


def counter_most_common(table: Any, /, n: Any = None) -> Any:
    pairs, counts = list(table.items())[::-1], list(table.values())[::-1]
    check_sortable(counts)
    merge_sort(counts, pairs)
    if n is not None and (type(n) is not int or n < 0):
        raise ValueError
    return pairs[::-1][:n]
