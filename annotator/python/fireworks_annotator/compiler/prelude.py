"""Parts of Python's library, written in the subset that compiles. These are compiled and never interpreted.

A `raise` here trips a guard, so the user sees CPython's own exception. The three functions without a body are
primitives of the compiler.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:

    def same(a: Any, b: Any) -> bool: ...
    def shorten(items: Any, size: int) -> None: ...
    def draw() -> int: ...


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


def clamp(bound: int, size: int, low: int) -> int:
    return max(bound + size, low) if bound < 0 else min(bound, size + low)


def span(size: int, start: Any, stop: Any, step: Any) -> tuple[int, int, int]:
    """The first position, the stride and the length of a slice."""
    stride = 1 if step is None else step
    if stride == 0:
        raise ValueError
    low = 0 if stride > 0 else -1
    first = (0 if stride > 0 else size - 1) if start is None else clamp(start, size, low)
    end = (size if stride > 0 else -1) if stop is None else clamp(stop, size, low)
    return first, stride, range_length(first, end, stride)


def equal(a: Any, b: Any) -> bool:
    if len(a) != len(b):
        return False
    for position in range(len(a)):
        if not same(a[position], b[position]):
            return False
    return True


def is_character(text: str, character: str) -> bool:
    return len(text) == 1 and text[0] == character


def code_point(text: str) -> int:
    if len(text) != 1:
        raise TypeError
    return ord(text[0])


def digit(character: str) -> int:
    if not "0" <= character <= "9":
        raise ValueError
    return ord(character) - 48


def contains(items: Any, wanted: Any) -> bool:
    for item in items:
        if same(item, wanted):
            return True
    return False


def count(items: Any, wanted: Any) -> int:
    found = 0
    for item in items:
        if same(item, wanted):
            found += 1
    return found


def index(items: Any, wanted: Any) -> int:
    for position in range(len(items)):
        if same(items[position], wanted):
            return position
    raise ValueError


def copy(items: Any) -> Any:
    return [item for item in items]


def extended(items: Any, more: Any) -> Any:
    for position in range(len(more)):
        items.append(more[position])
    return items


def concatenated(a: Any, b: Any) -> Any:
    return [a[position] if position < len(a) else b[position - len(a)] for position in range(len(a) + len(b))]


def pop(items: Any, position: int) -> Any:
    item = items[position]
    for moved in range(position + 1 if position >= 0 else position + len(items) + 1, len(items)):
        items[moved - 1] = items[moved]
    shorten(items, len(items) - 1)
    return item


def insert(items: Any, position: int, item: Any) -> None:
    position = clamp(position, len(items), 0)
    items.append(item)
    for moved in range(len(items) - 1, position, -1):
        items[moved] = items[moved - 1]
    items[position] = item


def reverse(items: Any) -> None:
    last = len(items) - 1
    for position in range(len(items) // 2):
        items[position], items[last - position] = items[last - position], items[position]


def sort(items: Any) -> None:
    """A stable merge sort, from the bottom up."""
    size = len(items)
    for item in items:
        # With a NaN the result would depend on the order of comparisons. This trips on one.
        same(item, item)
    spare = copy(items)
    width = 1
    while width < size:
        for middle in range(width, size, 2 * width):
            if items[middle] < items[middle - 1]:
                out, end = middle - width, min(middle + width, size)
                for left in range(width):
                    spare[left] = items[out + left]
                left, right = 0, middle
                while left < width:
                    if right < end and items[right] < spare[left]:
                        items[out] = items[right]
                        right += 1
                    else:
                        items[out] = spare[left]
                        left += 1
                    out += 1
        width *= 2


def sort_either_way(items: Any, descending: bool) -> None:
    if descending:
        reverse(items)
    sort(items)
    if descending:
        reverse(items)


def random() -> float:
    return ((draw() >> 5 << 26) + (draw() >> 6)) * 1.1102230246251565e-16


def getrandbits(bits: int) -> int:
    if not 0 <= bits < 64:
        raise ValueError
    if bits <= 32:
        return draw() >> (32 - bits) if bits else 0
    return draw() | draw() >> (64 - bits) << 32


def below(limit: int) -> int:
    if limit <= 0:
        raise ValueError
    while True:
        drawn = getrandbits(limit.bit_length())
        if drawn < limit:
            return drawn


def randrange(start: int, stop: int, step: int) -> int:
    return start + step * below(range_length(start, stop, step))


def randint(low: int, high: int) -> int:
    return low + below(high - low + 1)


def uniform(low: Any, high: Any) -> Any:
    return low + (high - low) * random()


def choice(items: Any) -> Any:
    return items[below(len(items))]


def shuffle(items: Any) -> None:
    for position in range(len(items) - 1, 0, -1):
        other = below(position + 1)
        items[position], items[other] = items[other], items[position]
