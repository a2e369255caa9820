"""Multiplies two square matrices. The answer weighs each cell of the product by its place."""

import time


def filled(n: int, step: int) -> list[list[int]]:
    return [[(i * step + j * j) % 101 for j in range(n)] for i in range(n)]


def checksum(n: int) -> int:
    a, b = filled(n, 7), filled(n, 13)
    total = 0
    for i in range(n):
        for j in range(n):
            cell = 0
            for k in range(n):
                cell += a[i][k] * b[k][j]
            total += cell * (i * n + j + 1)
    return total


def main(params: dict[str, int]) -> dict[str, object]:
    began = time.perf_counter()
    answer = checksum(params["n"])
    return {"answer": answer, "ms": (time.perf_counter() - began) * 1000}
