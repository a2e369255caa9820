"""Solves the 0/1 knapsack problem with a table."""

from typing import Any


def best_value(items: list[tuple[int, int]], capacity: int) -> int:
    best = [0] * (capacity + 1)
    for weight, value in items:
        for room in range(capacity, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return best[capacity]


def main(params: dict[str, Any]) -> dict[str, Any]:
    n = int(params.get("n", 150))
    return {"value": best_value([(item * 37 % 91 + 5, item * 53 % 101) for item in range(n)], 25 * n)}
