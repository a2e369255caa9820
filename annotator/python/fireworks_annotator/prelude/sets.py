"""Sets. Their order shows how their table was filled, so each step here is the one that CPython takes.

A search looks at ten neighbouring slots, and then jumps by more and more of the hash. "fill" counts the slots that are
taken or were once. An unused slot has the hash zero and is not taken.
"""

from typing import Any

from . import (
    Container,
    Items,
    apart,
    blank,
    charge_slots,
    counter,
    empty,
    entry,
    hash_of,
    identical,
    same,
    set_counter,
    set_entry,
    shared,
    touch,
    unsigned_shift,
)
from .dicts import resized


@shared
def probe(table: Any, key: Any, code: int) -> int:
    """The key's slot. If it has none, minus one minus the slot that it would get."""
    mask = counter(table, "length") - 1
    first, rest, free = code & mask, code, -1
    while True:
        for slot in range(first, first + (10 if first + 9 <= mask else 1)):
            found = entry(table, slot, "code")
            if entry(table, slot, "value"):
                if found == code and same(entry(table, slot, "key"), key):
                    return slot
            elif found == -1:
                free = slot
            else:
                return -1 - (slot if free < 0 else free)
        rest = unsigned_shift(rest, 5)
        first = (first * 5 + 1 + rest) & mask


def occupy(table: Any, slot: int, key: Any, code: int) -> None:
    set_entry(table, slot, "code", code)
    set_entry(table, slot, "key", key)
    set_entry(table, slot, "value", True)


@apart
def place(table: Any, key: Any, code: int) -> None:
    """Put a key that is known to be new in a table from which nothing has been removed."""
    mask = counter(table, "length") - 1
    first, rest = code & mask, code
    while True:
        for slot in range(first, first + (10 if first + 9 <= mask else 1)):
            if not entry(table, slot, "value"):
                occupy(table, slot, key, code)
                return
        rest = unsigned_shift(rest, 5)
        first = (first * 5 + 1 + rest) & mask


@apart
def entries(table: Any) -> Any:
    """Each key with its hash, in the table's order."""
    return [
        (entry(table, slot, "key"), entry(table, slot, "code"))
        for slot in range(counter(table, "length"))
        if entry(table, slot, "value")
    ]


@apart
def rebuild(table: Any, wanted: int) -> None:
    size = 8
    while size <= wanted:
        size *= 2
    kept = entries(table)
    blank(table, size)
    for key, code in kept:
        place(table, key, code)
    set_counter(table, "fill", len(table))
    resized(table, 0)


def is_crowded(table: Any, more: int) -> bool:
    return (counter(table, "fill") + more) * 5 >= (counter(table, "length") - 1) * 3


def regrow(table: Any) -> None:
    rebuild(table, len(table) * (2 if len(table) > 50000 else 4))


@apart
def admit(table: Any, key: Any, code: int) -> None:
    slot = -1 - probe(table, key, code)
    if slot >= 0:
        unused = entry(table, slot, "code") != -1
        occupy(table, slot, key, code)
        resized(table, 1)
        if unused:
            set_counter(table, "fill", counter(table, "fill") + 1)
            if is_crowded(table, 0):
                regrow(table)


@shared
def include(table: Any, key: Any) -> None:
    admit(table, key, hash_of(key))


def vacate(table: Any, slot: int) -> None:
    set_entry(table, slot, "code", -1)
    set_entry(table, slot, "value", False)
    resized(table, -1)


@apart
def merge(table: Any, other: Any) -> None:
    if identical(table, other) or not other:
        return
    charge_slots(other, "build")
    if is_crowded(table, len(other)):
        rebuild(table, (len(table) + len(other)) * 2)
    if counter(table, "fill"):
        for key, code in entries(other):
            admit(table, key, code)
        return
    if counter(table, "length") == counter(other, "length") and counter(other, "fill") == len(other):
        copy_slots(table, other)
        return
    for key, code in entries(other):
        place(table, key, code)
    set_counter(table, "fill", len(other))
    resized(table, len(other))


def fill_set(table: Any, items: Items, /) -> Any:
    if isinstance(items, set | frozenset):
        merge(table, items)
    else:
        if type(items) is dict and is_crowded(table, len(items)):
            rebuild(table, (len(table) + len(items)) * 2)
        for item in items:
            include(table, item)
    return table


def fill_frozenset(table: Any, items: Items, /) -> Any:
    """A copy could have another order, and CPython makes none of a frozenset."""
    return items if isinstance(items, frozenset) else fill_set(table, items)


@shared
def set_contains(table: Any, key: Any) -> bool:
    return probe(table, key, hash_of(key)) >= 0


def set_add(table: Any, key: Any, /) -> None:
    touch(table)
    include(table, key)


def set_update(table: Any, items: Container, /) -> None:
    touch(table)
    fill_set(table, items)


def set_discard(table: Any, key: Any, /) -> None:
    touch(table)
    if (slot := probe(table, key, hash_of(key))) >= 0:
        vacate(table, slot)


def set_remove(table: Any, key: Any, /) -> None:
    before = len(table)
    set_discard(table, key)
    if len(table) == before:
        raise KeyError


def set_pop(table: Any, /) -> Any:
    if not table:
        raise KeyError
    touch(table)
    mask = counter(table, "length") - 1
    slot = counter(table, "finger") & mask
    while not entry(table, slot, "value"):
        slot = (slot + 1) & mask
    vacate(table, slot)
    set_counter(table, "finger", slot + 1)
    return entry(table, slot, "key")


def set_clear(table: Any, /) -> None:
    touch(table)
    blank(table, 8)
    set_counter(table, "fill", 0)
    resized(table, -len(table))


def set_copy(table: Any, /) -> Any:
    return table if isinstance(table, frozenset) else duplicate(table)


def duplicate(table: Any) -> Any:
    return fill_set(empty(table, 0), table)


def set_union(table: Any, other: Container, /) -> Any:
    made = duplicate(table)
    if isinstance(other, set | frozenset) and identical(table, other):
        return made
    return fill_set(made, other)


def set_intersection(table: Any, other: Container, /) -> Any:
    made = empty(table, 0)
    if isinstance(other, set | frozenset):
        if identical(table, other):
            return fill_set(made, table)
        if len(other) > len(table):
            return keep_common(made, table, other)
    return keep_common(made, other, table)


@apart
def keep_common(made: Any, items: Any, table: Any) -> Any:
    charge_slots(items, "build")
    for item in items:
        if set_contains(table, item):
            include(made, item)
    return made


def set_intersection_update(table: Any, other: Container, /) -> None:
    common = set_intersection(table, other)
    set_clear(table)
    blank(table, counter(common, "length"))
    copy_slots(table, common)


@apart
def copy_slots(table: Any, other: Any) -> None:
    for slot in range(counter(other, "length")):
        if entry(other, slot, "value"):
            occupy(table, slot, entry(other, slot, "key"), entry(other, slot, "code"))
    set_counter(table, "fill", len(other))
    resized(table, len(other))


def set_difference(table: Any, other: Container, /) -> Any:
    if (isinstance(other, set | frozenset) or type(other) is dict) and len(table) >> 2 <= len(other):
        made = empty(table, 0)
        charge_slots(table, "build")
        for key, code in entries(table):
            if key not in other:
                admit(made, key, code)
        return made
    return subtract(duplicate(table), other)


@apart
def subtract(table: Any, items: Any) -> Any:
    charge_slots(items, "search")
    for item in items:
        if (slot := probe(table, item, hash_of(item))) >= 0:
            vacate(table, slot)
    if counter(table, "fill") - len(table) > (counter(table, "length") - 1) // 4:
        regrow(table)
    return table


def set_difference_update(table: Any, other: Container, /) -> None:
    touch(table)
    if isinstance(other, set) and identical(table, other):
        set_clear(table)
    else:
        subtract(table, other)


@apart
def toggle(table: Any, other: Any) -> Any:
    charge_slots(other, "build")
    for key, code in entries(other):
        if (slot := probe(table, key, code)) >= 0:
            vacate(table, slot)
        else:
            admit(table, key, code)
    return table


def set_symmetric_difference(table: Any, other: Container, /) -> Any:
    return toggle(fill_set(empty(table, 0), other), table)


def set_symmetric_difference_update(table: Any, other: Container, /) -> None:
    touch(table)
    if not isinstance(other, set | frozenset):
        raise TypeError
    if identical(table, other):
        set_clear(table)
    else:
        toggle(table, other)


@apart
def is_within(items: Any, table: Any) -> bool:
    charge_slots(items, "search")
    return all(set_contains(table, item) for item in items)


def set_issubset(table: Any, other: Container, /) -> bool:
    return is_within(table, other if isinstance(other, set | frozenset) else set(other))


def set_issuperset(table: Any, other: Container, /) -> bool:
    return is_within(other if isinstance(other, set | frozenset) else set(other), table)


def set_isdisjoint(table: Any, other: Container, /) -> bool:
    charge_slots(other, "search")
    return not any(set_contains(table, item) for item in other)
