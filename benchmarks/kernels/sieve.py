"""Counts primes with the sieve of Eratosthenes."""

from typing import Any


def count_primes(limit: int) -> int:
    prime = [True] * (limit + 1)
    count = 0
    for number in range(2, limit + 1):
        if prime[number]:
            count += 1
            for multiple in range(number * number, limit + 1, number):
                prime[multiple] = False
    return count


def main(params: dict[str, Any]) -> dict[str, Any]:
    return {"primes": count_primes(int(params.get("n", 1_000_000)))}
