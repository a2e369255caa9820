"""`filter` and `itertools`, as generators. compiler/iteration.py has those that take any number of iterables."""

from collections.abc import Iterable, Iterator
from typing import Any

from . import Pool, at, shared


def builtins_filter(test: Any, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if item if test is None else test(item):
            yield item


def itertools_filterfalse(test: Any, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if not (item if test is None else test(item)):
            yield item


def itertools_takewhile(test: Any, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if not test(item):
            return
        yield item


def itertools_dropwhile(test: Any, items: Iterable[Any], /) -> Iterator[Any]:
    dropping = True
    for item in items:
        dropping = dropping and bool(test(item))
        if not dropping:
            yield item


def itertools_starmap(function: Any, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        yield function(*item)


def itertools_count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


def itertools_repeat(item: Any, times: int, /) -> Iterator[Any]:
    for _ in range(times):
        yield item


def forever(item: Any, /) -> Iterator[Any]:
    while True:
        yield item


def itertools_cycle(items: Iterable[Any], /) -> Iterator[Any]:
    saved = []
    for item in items:
        saved.append(item)
        yield item
    while saved:
        yield from saved


def itertools_islice(items: Iterable[Any], start: int, stop: Any, step: int = 1, /) -> Iterator[Any]:
    """It takes as many items as CPython does, which is up to the stop even where none of the last is given."""
    if stop is None or max(start, stop) > 0:
        for position, item in enumerate(items):
            if position >= start and (position - start) % step == 0 and (stop is None or position < stop):
                yield item
            if stop is not None and position + 1 >= max(start, stop):
                return


def itertools_accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    started = initial is not None
    if initial is not None:
        total = initial
        yield total
    for item in iterable:
        total = item if not started else total + item if func is None else func(total, item)
        started = True
        yield total


def itertools_pairwise(items: Iterable[Any], /) -> Iterator[Any]:
    before: list[Any] = []
    for item in items:
        if before:
            yield before.pop(), item
        before.append(item)


def itertools_chain_from_iterable(rows: Iterable[Any], /) -> Iterator[Any]:
    for row in rows:
        yield from row


def chained(rows: Pool, /) -> Iterator[Any]:
    """`chain(*rows)`."""
    for row in rows:
        yield from row


def transposed(rows: Pool, /) -> Iterator[Any]:
    """`zip(*rows)`."""
    position = 0
    while rows and all(position < len(row) for row in rows):
        yield tuple(row[position] for row in rows)
        position += 1


def itertools_combinations(iterable: Pool, r: int) -> Iterator[Any]:
    chosen = list(range(r))
    while r <= len(iterable):
        yield tuple(at(iterable, position) for position in chosen)
        last = r - 1
        while last >= 0 and chosen[last] == len(iterable) - r + last:
            last -= 1
        if last < 0:
            return
        chosen[last] += 1
        for following in range(last + 1, r):
            chosen[following] = chosen[following - 1] + 1


def itertools_combinations_with_replacement(iterable: Pool, r: int) -> Iterator[Any]:
    chosen = [0] * r
    while iterable or not r:
        yield tuple(at(iterable, position) for position in chosen)
        last = r - 1
        while last >= 0 and chosen[last] == len(iterable) - 1:
            last -= 1
        if last < 0:
            return
        following = chosen[last] + 1
        for position in range(last, r):
            chosen[position] = following


def itertools_permutations(iterable: Pool, r: Any = None) -> Iterator[Any]:
    """Steps through the positions in lexicographic order. Turning the unused ones round skips their orders."""
    size = len(iterable)
    wanted = size if r is None else r
    order = list(range(size))
    while wanted <= size:
        yield tuple(at(iterable, at(order, position)) for position in range(wanted))
        turn_round(order, wanted)
        pivot = size - 2
        while pivot >= 0 and order[pivot] > order[pivot + 1]:
            pivot -= 1
        if pivot < 0:
            return
        larger = size - 1
        while order[larger] < order[pivot]:
            larger -= 1
        order[pivot], order[larger] = order[larger], order[pivot]
        turn_round(order, pivot + 1)


@shared
def turn_round(order: list[int], first: int) -> None:
    last = len(order) - 1
    while first < last:
        order[first], order[last] = order[last], order[first]
        first, last = first + 1, last - 1


def product(pools: Any, times: int) -> Iterator[Any]:
    pools = pools * times
    chosen = [0] * len(pools)
    while all(pools):
        yield tuple(at(at(pools, place), position) for place, position in enumerate(chosen))
        last = len(pools) - 1
        while last >= 0 and chosen[last] == len(pools[last]) - 1:
            chosen[last] = 0
            last -= 1
        if last < 0:
            return
        chosen[last] += 1


# CPython checks these at the call, and a generator's body may never run.


def check_itertools_count(start: Any, step: Any) -> None:
    if type(start) not in (int, float) or type(step) not in (int, float):
        raise TypeError


def check_itertools_islice(start: int, stop: Any, step: int) -> None:
    if start < 0 or step < 1 or not (stop is None or (type(stop) is int and stop >= 0)):
        raise ValueError


def check_itertools_combinations(iterable: Any, r: int) -> None:
    if not 0 <= r < 2**20:
        raise ValueError


def check_itertools_combinations_with_replacement(iterable: Any, r: int) -> None:
    check_itertools_combinations(iterable, r)


def check_itertools_permutations(iterable: Any, r: Any) -> None:
    if r is not None and not (type(r) is int and 0 <= r < 2**20):
        raise ValueError


def check_product(pools: Any, times: int) -> None:
    check_itertools_combinations(pools, times)


def check_transposed(rows: Any) -> None:
    if not all(isinstance(row, list | tuple | str | range) for row in rows):
        raise TypeError
