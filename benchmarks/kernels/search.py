"""Looks up keys in a long sorted list. Copying the list would cost more than a search, so it stays interpreted."""

from typing import Any


def position(keys: list[int], wanted: int) -> int:
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


def main(params: dict[str, Any]) -> dict[str, Any]:
    n = int(params.get("n", 50_000))
    keys = list(range(0, 3 * n, 3))
    return {"total": sum(map(lambda wanted: position(keys, wanted), range(n)))}
