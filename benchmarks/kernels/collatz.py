"""Finds the start of the longest Collatz chain below a limit."""

from typing import Any


def chain_length(number: int) -> int:
    length = 1
    while number != 1:
        number = number // 2 if number % 2 == 0 else 3 * number + 1
        length += 1
    return length


def main(params: dict[str, Any]) -> dict[str, Any]:
    # Many short calls, each made from interpreted code.
    return {"start": max(range(1, int(params.get("n", 15_000))), key=chain_length)}
