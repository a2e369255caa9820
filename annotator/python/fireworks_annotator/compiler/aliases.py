"""Lists that are reached by two names.

Compiled code is fastest if the lists under each argument and global are apart from all others, and it trips when one
that it changes is not. Where that has been seen, lists that could be the same are compiled as one family.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from typing import Any

from . import kinds, objects
from .kinds import NEVER, Inference, Seq, Type

# Ends the signature of such a call.
MARK = " with aliases"
_SAMPLE = 32


def are_seen(values: Iterable[object]) -> bool:
    """Whether a sample has one list in two positions that would be different families."""
    positions: list[tuple[int, list[Any]]] = [(0, [value]) for value in values]
    seen: set[int] = set()
    for depth, found in islice(positions, 256):
        lists = [value for value in found if type(value) is list]
        here = set(map(id, lists))
        if not seen.isdisjoint(here):
            return True
        seen |= here
        if depth < kinds.MAX_DEPTH:
            items = list(islice((item for outer in lists for item in outer[:_SAMPLE]), _SAMPLE))
            columns = zip(*(value[: kinds.MAX_TUPLE] for value in found if type(value) is tuple), strict=False)
            positions += [(depth + 1, list(inner)) for inner in (items, *columns) if inner]
    return False


def unite(inference: Inference, given: list[Type]) -> None:
    families = {family.root: None for kind in given for family in _families(kind)}
    for a, b in combinations(families, 2):
        if (objects.written(a) or objects.written(b)) and _overlap(a, b):
            inference.join(a, b)


def _families(kind: Type) -> Iterator[Seq]:
    if isinstance(kind, Seq):
        yield kind
    for part in kinds.parts(kind):
        yield from _families(part)


def _overlap(a: Type, b: Type) -> bool:
    """Whether one object could have both types."""
    if NEVER in (a, b):
        return not kinds.on_heap(a) and not kinds.on_heap(b)
    return any(
        kinds.label(x) == kinds.label(y) and all(map(_overlap, kinds.parts(x), kinds.parts(y)))
        for x in kinds.members(a)
        for y in kinds.members(b)
    )
