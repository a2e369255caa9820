import ctypes
import signal
import threading
import time

ticks = []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(time.time()))
signal.setitimer(signal.ITIMER_REAL, 1, 1)


def read():
    return {
        "monotonic": time.monotonic(),
        "boottime": time.clock_gettime(time.CLOCK_BOOTTIME),
        "raw": time.clock_gettime(time.CLOCK_MONOTONIC_RAW),
        "native ticks": ctypes.CDLL(None).times(None) / 100,
    }


def restart():
    global began, wall, timer
    began, wall, timer = read(), time.time(), threading.Timer(10, int)
    timer.start()


restart()


def main(params):
    now, clocks = time.time(), read()
    timer.join(3)
    answer = {
        "wall": now - wall,
        "clocks": {name: clocks[name] - began[name] for name in clocks},
        "expired": not timer.is_alive(),
        "ticks": sum(now - at < 3 for at in ticks),
    }
    restart()
    return answer
