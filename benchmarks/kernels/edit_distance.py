"""Finds the Levenshtein distance of two strings, a row at a time."""

from typing import Any


def distance(a: str, b: str) -> int:
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        current = [i]
        for j, y in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (x != y)))
        previous = current
    return previous[-1]


def main(params: dict[str, Any]) -> dict[str, Any]:
    n = int(params.get("n", 600))
    return {"distance": distance(("snapshot " * n)[:n], ("fireworks " * n)[:n])}
