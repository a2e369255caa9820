"""Sorting, `heapq` and `bisect`."""

from typing import Any

from . import apart, at, check_sortable, counter, same, set_at, set_counter, shared, shorten, touch
from .lists import list_reverse, listed, pop_last


def list_sort(items: Any, /, *, key: Any = None, reverse: bool = False) -> None:
    touch(items)
    keys = items if key is None else keys_of(items, key)
    check_sortable(keys)
    if reverse:
        list_reverse(items)
    if key is None:
        merge_sort(items, None)
    else:
        if reverse:
            list_reverse(keys)
        merge_sort(keys, items)
    if reverse:
        list_reverse(items)


def keys_of(items: Any, key: Any) -> Any:
    """While the key function runs, the list looks empty, and it is an error to add to it."""
    saved, capacity = listed(items), counter(items, "capacity")
    shorten(items, 0)
    set_counter(items, "capacity", 0)
    keys = [key(item) for item in saved]
    if counter(items, "capacity"):
        raise ValueError
    set_counter(items, "capacity", capacity)
    shorten(items, len(saved))
    return keys


@apart
def merge_sort(keys: Any, values: Any) -> None:
    """A stable sort, from the bottom up. Any `values` move as their keys do."""
    size = len(keys)
    for key in keys:
        # With a NaN the result would depend on the order of comparisons. This trips on one.
        same(key, key)
    spare = listed(keys)
    spare_values = None if values is None else listed(values)
    width = 1
    while width < size:
        for middle in range(width, size, 2 * width):
            if at(keys, middle) < at(keys, middle - 1):
                out, end = middle - width, min(middle + width, size)
                for left in range(width):
                    move(keys, values, out + left, spare, spare_values, left)
                left, right = 0, middle
                while left < width:
                    if right < end and at(keys, right) < at(spare, left):
                        move(keys, values, right, keys, values, out)
                        right += 1
                    else:
                        move(spare, spare_values, left, keys, values, out)
                        left += 1
                    out += 1
        width *= 2


def move(keys: Any, values: Any, position: int, to_keys: Any, to_values: Any, to: int) -> None:
    set_at(to_keys, to, at(keys, position))
    if values is not None:
        set_at(to_values, to, at(values, position))


@shared
def rise(heap: Any, top: int, position: int) -> None:
    item = at(heap, position)
    while position > top and item < at(heap, (position - 1) >> 1):
        set_at(heap, position, at(heap, (position - 1) >> 1))
        position = (position - 1) >> 1
    set_at(heap, position, item)


@shared
def sink(heap: Any, top: int) -> None:
    """As in CPython, the item goes down to a leaf and then rises, which decides where equal items end up."""
    touch(heap)
    item, position = at(heap, top), top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not at(heap, child) < at(heap, child + 1):
            child += 1
        set_at(heap, position, at(heap, child))
        position = child
    set_at(heap, position, item)
    rise(heap, top, position)


def heapq_heappush(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    rise(heap, 0, len(heap) - 1)


def heapq_heappop(heap: list[Any], /) -> Any:
    last = pop_last(heap)
    return heapq_heapreplace(heap, last) if heap else last


def heapq_heapreplace(heap: list[Any], item: Any, /) -> Any:
    first, heap[0] = heap[0], item
    sink(heap, 0)
    return first


def heapq_heappushpop(heap: list[Any], item: Any, /) -> Any:
    return heapq_heapreplace(heap, item) if heap and heap[0] < item else item


def heapq_heapify(heap: list[Any], /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        sink(heap, top)


def bisection(items: Any, item: Any, low: int, high: Any, right: bool) -> int:
    if low < 0:
        raise ValueError
    end: int = len(items) if high is None or high == -1 else high
    if type(end) is not int:
        raise TypeError
    while low < end:
        middle = (low + end) // 2
        if not item < items[middle] if right else items[middle] < item:
            low = middle + 1
        else:
            end = middle
    return low


def bisect_bisect_left(a: list[Any], x: Any, lo: int = 0, hi: Any = None) -> int:
    return bisection(a, x, lo, hi, False)


def bisect_bisect_right(a: list[Any], x: Any, lo: int = 0, hi: Any = None) -> int:
    return bisection(a, x, lo, hi, True)


def bisect_insort_left(a: list[Any], x: Any) -> None:
    a.insert(bisection(a, x, 0, None, False), x)


def bisect_insort_right(a: list[Any], x: Any) -> None:
    a.insert(bisection(a, x, 0, None, True), x)
