"""Counts the solutions of the n-queens puzzle by backtracking."""

from typing import Any


def is_safe(placed: list[int], column: int) -> bool:
    row = len(placed)
    return all(column != other and abs(column - other) != row - above for above, other in enumerate(placed))


def solutions(size: int, placed: list[int]) -> int:
    if len(placed) == size:
        return 1
    found = 0
    for column in range(size):
        if is_safe(placed, column):
            placed.append(column)
            found += solutions(size, placed)
            placed.pop()
    return found


def main(params: dict[str, Any]) -> dict[str, Any]:
    return {"solutions": solutions(int(params.get("n", 9)), [])}
