"""Two threads write to different halves of one array, and neither may undo what the other wrote."""

import threading

import numpy as np


def fill(out, count, terms):
    for i in range(count):
        total = 0.0
        for k in range(1, terms):
            total += i / k
        out[i] = total


def run(half=200_000, terms=4000, rounds=3):
    x = np.arange(1, half + 1) * 1e6
    expected, wrong = np.sin(x), []
    for _ in range(rounds):
        out = np.zeros(2 * half)
        # NumPy lets go of the interpreter lock, so this thread writes while a compiled call runs.
        other = threading.Thread(target=np.sin, args=(x, out[half:]))
        other.start()
        fill(out, 1000, terms)
        other.join()
        wrong.append(int((out[half:] != expected).sum()))
    return {"wrong_items_in_each_round": wrong, "last_filled": repr(float(out[999]))}
