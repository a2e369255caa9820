"""Strings. Short ASCII text is handled here, as asking CPython takes longer than that. CPython does the rest."""

from typing import Any

from . import Items, apart, ask, at, new_text, put, set_at, shared


@shared
def put_text(text: Any, more: str) -> None:
    for character in more:
        put(text, character)


@apart
def str_join(separator: str, items: Items, /) -> Any:
    size = 0
    for item in items:
        if not isinstance(item, str):
            raise TypeError
        size += len(item) + len(separator)
    text, first = new_text(size), True
    for item in items:
        if not first:
            put_text(text, separator)
        for character in item:
            put(text, character)
        first = False
    return text


@apart
def in_base(number: int, base: int, prefix: str) -> Any:
    text, rest = new_text(len(prefix) + (20 if base == 10 else 64)), abs(number)
    if number < 0:
        put(text, "-")
    put_text(text, prefix)
    first = len(text)
    while rest or len(text) == first:
        put(text, chr(48 + (rest % 10 if base == 10 else rest & 1)))
        rest = rest // 10 if base == 10 else rest >> 1
    last = len(text) - 1
    for position in range((len(text) - first) // 2):
        character = at(text, first + position)
        set_at(text, first + position, at(text, last - position))
        set_at(text, last - position, character)
    return text


def decimal(number: int) -> Any:
    return in_base(number, 10, "")


def builtins_bin(number: int, /) -> Any:
    return in_base(number, 2, "0b")


def digit(character: str) -> Any:
    return ord(character) - 48 if "0" <= character <= "9" else ask("builtins_int", character)


@apart
def parse_int(text: str) -> Any:
    number = 0
    for character in text:
        if not "0" <= character <= "9" or len(text) > 18:
            return ask("builtins_int", text)
        number = number * 10 + ord(character) - 48
    if not text:
        raise ValueError
    return number


def code_point(text: str) -> int:
    if len(text) != 1:
        raise TypeError
    return ord(text[0])


@apart
def display(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join([repr(key) + ": " + repr(item) for key, item in value.items()]) + "}"
    inside = ", ".join([repr(item) for item in value])
    if isinstance(value, list):
        return "[" + inside + "]"
    if isinstance(value, tuple):
        return "(" + inside + (",)" if len(value) == 1 else ")")
    return "{" + inside + "}" if value else "set()"


@shared
def is_short_ascii(text: str) -> bool:
    return len(text) <= 64 and all(character < "\x80" for character in text)


@apart
def str_find(text: str, wanted: str, /) -> Any:
    if len(wanted) != 1 or len(text) > 128:
        return ask("str_find", text, wanted)
    for position in range(len(text)):
        if at(text, position) == at(wanted, 0):
            return position
    return -1


def str_index(text: str, wanted: str, /) -> Any:
    if (position := str_find(text, wanted)) < 0:
        raise ValueError
    return position


def has_text(text: str, wanted: str) -> bool:
    return bool(str_find(text, wanted) >= 0)


@apart
def str_count(text: str, wanted: str, /) -> Any:
    if len(wanted) != 1 or len(text) > 128:
        return ask("str_count", text, wanted)
    return sum(character == at(wanted, 0) for character in text)


@shared
def has_at(text: str, part: str, start: int) -> bool:
    return len(part) <= len(text) and all(at(text, start + n) == at(part, n) for n in range(len(part)))


def str_startswith(text: str, part: str, /) -> bool:
    return has_at(text, part, 0)


def str_endswith(text: str, part: str, /) -> bool:
    return has_at(text, part, len(text) - len(part))


@apart
def shifted(text: str, low: str, high: str, distance: int) -> Any:
    if len(text) == 1:
        return chr(ord(text) + distance) if low <= text[0] <= high else text
    made = new_text(len(text))
    for character in text:
        put(made, chr(ord(character) + distance) if low <= character <= high else character)
    return made


def str_upper(text: str, /) -> Any:
    return shifted(text, "a", "z", -32) if is_short_ascii(text) else ask("str_upper", text)


def str_lower(text: str, /) -> Any:
    return shifted(text, "A", "Z", 32) if is_short_ascii(text) else ask("str_lower", text)


@shared
def how_many(text: str, low: str, high: str) -> int:
    return sum(low <= character <= high for character in text)


def letters(text: str) -> int:
    return how_many(text, "a", "z") + how_many(text, "A", "Z")


def str_isdigit(text: str, /) -> Any:
    return how_many(text, "0", "9") == len(text) > 0 if is_short_ascii(text) else ask("str_isdigit", text)


def str_isalpha(text: str, /) -> Any:
    return letters(text) == len(text) > 0 if is_short_ascii(text) else ask("str_isalpha", text)


def str_isalnum(text: str, /) -> Any:
    return (
        letters(text) + how_many(text, "0", "9") == len(text) > 0 if is_short_ascii(text) else ask("str_isalnum", text)
    )


def str_isupper(text: str, /) -> Any:
    return how_many(text, "A", "Z") == letters(text) > 0 if is_short_ascii(text) else ask("str_isupper", text)


def str_islower(text: str, /) -> Any:
    return how_many(text, "a", "z") == letters(text) > 0 if is_short_ascii(text) else ask("str_islower", text)
