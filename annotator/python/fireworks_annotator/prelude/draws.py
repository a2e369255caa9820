"""The functions of `random`."""

from typing import Any

from . import draw
from .arithmetic import range_length


def random() -> float:
    return ((draw() >> 5 << 26) + (draw() >> 6)) * 1.1102230246251565e-16


def getrandbits(bits: int) -> int:
    if not 0 <= bits < 64:
        raise ValueError
    if bits <= 32:
        return draw() >> (32 - bits) if bits else 0
    return draw() | draw() >> (64 - bits) << 32


def below(limit: int) -> int:
    if limit <= 0:
        raise ValueError
    while True:
        drawn = getrandbits(limit.bit_length())
        if drawn < limit:
            return drawn


def randrange(start: int, stop: int, step: int) -> int:
    return start + step * below(range_length(start, stop, step))


def randint(low: int, high: int) -> int:
    return low + below(high - low + 1)


def uniform(low: Any, high: Any) -> Any:
    return low + (high - low) * random()


def choice(items: Any) -> Any:
    return items[below(len(items))]


def shuffle(items: Any) -> None:
    for position in range(len(items) - 1, 0, -1):
        other = below(position + 1)
        items[position], items[other] = items[other], items[position]
