"""Lists, dicts and sets that are reached by two names.

Compiled code is fastest if the lists under each argument and global are apart from all others, and it trips when one
that it changes is not. Where that has been seen, lists that could be the same are compiled as one family.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from itertools import chain, combinations, islice
from types import BuiltinMethodType
from typing import Any

from . import kinds, objects
from .kinds import NEVER, Inference, Seq, Type

# Ends the signature of such a call.
MARK = " with aliases"
_SAMPLE = 32
_CHANGEABLE = frozenset(map(id, (list, dict, set, deque, defaultdict, Counter, bytearray)))


def are_seen(values: Iterable[object]) -> bool:
    """Whether a sample has one container in two positions that would be different families."""
    positions: list[tuple[int, list[Any]]] = [(0, [value]) for value in values]
    seen: set[int] = set()
    for depth, found in islice(positions, 256):
        # A bound method stands for its owner.
        found = [value.__self__ if type(value) is BuiltinMethodType else value for value in found]
        containers = [value for value in found if id(type(value)) in _CHANGEABLE]
        here = set(map(id, containers))
        if not seen.isdisjoint(here):
            return True
        seen |= here
        if depth < kinds.MAX_DEPTH:
            contents = (dict.values(outer) if isinstance(outer, dict) else outer for outer in containers)
            items = list(islice(chain.from_iterable(contents), _SAMPLE))
            columns = zip(*(value[: kinds.MAX_TUPLE] for value in found if type(value) is tuple), strict=False)
            positions += [(depth + 1, list(inner)) for inner in (items, *columns) if inner]
    return False


def unite(inference: Inference, given: list[Type]) -> None:
    families = {kind.root: None for kind in given if isinstance(kind, Seq)}
    for a, b in combinations(families, 2):
        if (objects.written(a) or objects.written(b)) and _overlap(a, b):
            inference.join(a, b)


def _overlap(a: Type, b: Type) -> bool:
    """Whether one object could have both types."""
    if NEVER in (a, b):
        return not kinds.on_heap(a) and not kinds.on_heap(b)
    return any(
        kinds.label(x) == kinds.label(y) and all(map(_overlap, kinds.parts(x), kinds.parts(y)))
        for x in kinds.members(a)
        for y in kinds.members(b)
    )
