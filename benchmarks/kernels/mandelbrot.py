"""Renders the Mandelbrot set as a grid of escape times."""

from typing import Any

LIMIT = 100


def escape(cx: float, cy: float) -> int:
    x = y = 0.0
    for step in range(LIMIT):
        if x * x + y * y > 4:
            return step
        x, y = x * x - y * y + cx, 2 * x * y + cy
    return LIMIT


def render(size: int) -> list[list[int]]:
    return [[escape(3 * col / size - 2, 2 * row / size - 1) for col in range(size)] for row in range(size)]


def main(params: dict[str, Any]) -> dict[str, Any]:
    return {"total": sum(map(sum, render(int(params.get("n", 150)))))}
