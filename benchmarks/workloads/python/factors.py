"""Lists a number's divisors by trial division."""

import time


def divisors(n: int) -> list[int]:
    found = []
    d = 1
    while d * d <= n:
        if n % d == 0:
            found.append(d)
            if d * d != n:
                found.append(n // d)
        d += 1
    return sorted(found)


def main(params: dict[str, int]) -> dict[str, object]:
    began = time.perf_counter()
    answer = divisors(params["n"])
    return {"answer": answer, "ms": (time.perf_counter() - began) * 1000}
