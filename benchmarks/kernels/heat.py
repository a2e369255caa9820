"""Spreads heat over a plate, with loops over NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def diffuse(plate: NDArray[np.float64], steps: int) -> NDArray[np.float64]:
    rows, columns = plate.shape
    for _ in range(steps):
        new = np.zeros_like(plate)
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                new[i, j] = (plate[i - 1, j] + plate[i + 1, j] + plate[i, j - 1] + plate[i, j + 1]) / 4
        plate = new
    return plate


def main(params: dict[str, Any]) -> dict[str, Any]:
    n = int(params.get("n", 80))
    plate = np.zeros((n, n))
    plate[n // 2, n // 2] = 1000.0
    return {"hottest": float(diffuse(plate, 30).max())}
