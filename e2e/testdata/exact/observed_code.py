"""Looks for the traces that watching could leave. No warm-up calls these functions, so they are not compiled."""

import marshal


def check(n):
    for i in range(n):
        assert i < 2, f"bad state: {locals()}"


def count(items):
    n = 0
    for _ in items:
        n += 1
    return n


class Meta(type):
    def __eq__(cls, other):  # Without __hash__, this makes the class unhashable.
        return cls is other


class Bag(list, metaclass=Meta):
    pass


def attempt(call):
    try:
        return call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def run():
    return {
        "locals_in_message": attempt(lambda: check(5)),
        "unhashable_class": attempt(lambda: count(Bag([1, 2]))),
        "marshal_code": attempt(lambda: bool(marshal.dumps(count.__code__))),
        "co_varnames": count.__code__.co_varnames,
    }
