"""Draws from every source while loading, keeps the references, and draws again in main."""

import os
import random
import secrets
import ssl
import threading
import time
import urllib.request
import uuid
from random import getrandbits

import numba
import numpy

instance = random.Random()
generator = numpy.random.default_rng()
legacy = numpy.random.RandomState()
seeded = random.Random(42), numpy.random.default_rng(42)


@numba.njit
def compiled():
    return random.random(), numpy.random.random()


sources = {
    "random": lambda: random.random(),
    "saved": lambda: getrandbits(64),
    "gauss": lambda: random.gauss(0, 1),
    "instance": instance.random,
    "numpy": numpy.random.random,
    "generator": generator.random,
    "legacy": legacy.rand,
    "numba": lambda: compiled()[0],
    "numbaNumpy": lambda: compiled()[1],
    "openssl": lambda: ssl.RAND_bytes(16),
    "kernel": lambda: os.urandom(16),
    "secrets": secrets.token_hex,
    "uuid": uuid.uuid4,
}


def draw():
    return {name: str(source()) for name, source in sources.items()}


draw()
early = []


def draw_after_the_gap():
    """A thread is the earliest code of the action's that can run. It knows of the restore by its new machine ID."""
    own = random.Random()
    with open("/sys/class/dmi/id/product_uuid", "rb", buffering=0) as file:
        at_load = file.read()
        while os.pread(file.fileno(), 100, 0) == at_load:
            time.sleep(0.001)
    early.append(own.random())


thread = threading.Thread(target=draw_after_the_gap)
thread.start()


def read_clock(url):
    return [time.time(), float(urllib.request.urlopen(url).read()), time.time()]


def main(params):
    now = time.time()
    thread.join()
    clock = params.get("clock")
    return {
        "now": now,
        "drawn": {**draw(), "early": str(early[0])},
        "seeded": [seeded[0].randrange(10**9), int(seeded[1].integers(10**9))],
        "clock": clock and read_clock(clock) and read_clock(clock),
    }
