"""Looks for the traces that compiling could leave on a function and on its arguments."""

import math
import types

RATE = 2


def total(n):
    t = 0
    for _ in range(n):
        t += RATE
    return t


def scale(xs):
    for i in range(len(xs)):
        if xs[i] > 100:
            xs[i] = 100.0


def rank(x, xs):
    for i in range(len(xs)):
        if xs[i] < 0:
            xs[i] = 0  # This never runs, but it makes the list one that the function may change.
    return -x


def run():
    copy = types.FunctionType(total.__code__, {"RATE": 5})
    readings = [1.0, math.nan, 3.0]
    scale(readings)
    clipped = [1.5, 200.0]
    first = clipped[0]
    scale(clipped)
    xs = [1, 2, 3]
    xs.sort(key=lambda x: rank(x, xs))
    return {
        "original_and_copy_with_other_globals": [total(10), copy(10)],
        # A list finds a NaN only by its identity.
        "nan_in_unchanged_list": [math.nan in readings, readings.count(math.nan)],
        "untouched_item_of_changed_list": [clipped[0] is first, repr(clipped)],
        "sorted_by_a_key_that_sees_the_list": xs,
    }
