"""Moves five bodies under gravity. Each is a list: position, velocity and mass."""

import math
from typing import Any


def advance(bodies: list[list[float]], steps: int, dt: float) -> None:
    for _ in range(steps):
        for i, a in enumerate(bodies):
            for j in range(i + 1, len(bodies)):
                b = bodies[j]
                dx, dy, dz = a[0] - b[0], a[1] - b[1], a[2] - b[2]
                squared = dx * dx + dy * dy + dz * dz
                pull = dt / (squared * math.sqrt(squared))
                a[3] -= dx * b[6] * pull
                a[4] -= dy * b[6] * pull
                a[5] -= dz * b[6] * pull
                b[3] += dx * a[6] * pull
                b[4] += dy * a[6] * pull
                b[5] += dz * a[6] * pull
        for body in bodies:
            for axis in range(3):
                body[axis] += dt * body[axis + 3]


def main(params: dict[str, Any]) -> dict[str, Any]:
    bodies = [[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]]
    bodies += [[radius, 0.0, 0.1, 0.0, radius**-0.5, 0.0, 0.001] for radius in (1.0, 2.0, 3.5, 5.0)]
    advance(bodies, int(params.get("n", 10_000)), 0.01)
    return {"positions": [body[:3] for body in bodies]}
