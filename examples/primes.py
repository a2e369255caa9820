"""Counts the primes below n by trial division."""

import time
from typing import Any


def count_primes(n: int) -> int:
    count = 0
    for candidate in range(2, n):
        divisor = 2
        while divisor * divisor <= candidate and candidate % divisor != 0:
            divisor += 1
        if divisor * divisor > candidate:
            count += 1
    return count


def main(params: dict[str, Any]) -> dict[str, Any]:
    n = int(params.get("n", 50_000))
    began = time.perf_counter()
    primes = count_primes(n)
    return {"n": n, "primes": primes, "computeMs": round((time.perf_counter() - began) * 1000, 1)}
