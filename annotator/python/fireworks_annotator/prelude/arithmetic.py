"""Numbers and ranges."""

from typing import Any

from . import Items


def power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError
    result = 1
    while exponent:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent:
            base *= base
    return result


def modular_power(base: int, exponent: int, modulus: int) -> int:
    if exponent < 0:
        raise ValueError
    result = 1 % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        exponent >>= 1
        base = base * base % modulus
    return result


def gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return abs(a)


def isqrt(number: int, estimate: int) -> int:
    """`estimate` is the float root, which is off by one at most."""
    if estimate * estimate > number:
        return estimate - 1
    return estimate + 1 if number - estimate * estimate > 2 * estimate else estimate


def compensate(total: float, item: float, error: float) -> float:
    """The error of a float sum after `item` joins it, as Python 3.12 tracks it."""
    rounded = total + item
    return error + (total - rounded + item if abs(total) >= abs(item) else item - rounded + total)


def settle(total: float, error: float) -> float:
    return total + error if error and error - error == 0.0 else total


def range_length(start: int, stop: int, step: int) -> int:
    return max(0, -((start - stop) // step))


def range_item(position: int, start: int, stop: int, step: int) -> int:
    size = range_length(start, stop, step)
    if not -size <= position < size:
        raise IndexError
    return start + step * (position + size if position < 0 else position)


def in_range(number: int, start: int, stop: int, step: int) -> bool:
    return (start <= number < stop if step > 0 else stop < number <= start) and (number - start) % step == 0


def math_prod(items: Items, /) -> Any:
    total = 1
    for item in items:
        if not isinstance(item, int | float):
            raise TypeError
        total = total * item  # type: ignore[assignment]
    return total
