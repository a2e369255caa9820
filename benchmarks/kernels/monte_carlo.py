"""Estimates pi from random points."""

import random
from typing import Any


def estimate(points: int) -> float:
    inside = 0
    for _ in range(points):
        x, y = random.random(), random.random()
        if x * x + y * y <= 1:
            inside += 1
    return 4 * inside / points


def main(params: dict[str, Any]) -> dict[str, Any]:
    random.seed(params.get("seed", 1))
    return {"pi": estimate(int(params.get("n", 500_000)))}
