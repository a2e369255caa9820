"""How to call each handler of ServerlessBench, FunctionBench and vSwarm, and where its answer is.

Each function takes the loaded program and returns the call to time.
"""

import os
import random
from typing import Any

from stopwatch import Call, peeking_clock, variables


def alu(program: Any) -> Call:
    return lambda: program.alu_handler({"n": 10_000_000}, None)["result"]


def alu_in_processes(program: Any) -> Call:
    # Python gives each forked child a seed of its own, so no two answers would be alike.
    seeds: list[float] = []
    os.register_at_fork(before=lambda: seeds.append(random.random()), after_in_child=lambda: random.seed(seeds[-1]))
    return lambda: program.lambda_handler({}, None)["result"]


def _function_bench(program: Any, function: str, names: str, **event: int) -> Call:
    """FunctionBench's handlers return only times, so the answer is some variables of one of their functions."""
    program.time = peeking_clock

    def call() -> object:
        program.main({**event, "metadata": ""})
        found = [variables[function][name] for name in names.split()]
        # NumPy's own text leaves out most items and digits.
        return [value.tobytes() if hasattr(value, "tobytes") else value for value in found]

    return call


def _with_numpy_seeded(call: Call) -> Call:
    import numpy

    def seeded() -> object:
        numpy.random.seed(1)
        return call()

    return seeded


def chameleon(program: Any) -> Call:
    return _function_bench(program, "main", "data", num_of_rows=200, num_of_cols=100)


def float_operation(program: Any) -> Call:
    return _function_bench(program, "float_operations", "i sin_i cos_i sqrt_i", n=1_000_000)


def linpack(program: Any) -> Call:
    return _with_numpy_seeded(_function_bench(program, "linpack", "x", n=1000))


def matmul(program: Any) -> Call:
    return _with_numpy_seeded(_function_bench(program, "matmul", "C", n=500))


def pyaes(program: Any) -> Call:
    return _function_bench(program, "main", "ciphertext plaintext", length_of_message=1000, num_of_iterations=30)


def aes(program: Any) -> Call:
    return lambda: program.lambda_handler({"plaintext": "A line to encrypt. " * 2000}, None)


def auth(program: Any) -> Call:
    # One call takes microseconds. Its answer ends with an object's address.
    events = [{"name": name} for name in ("allow", "deny", "other")] * 5000
    return lambda: [program.lambda_handler(event, None).partition(" at 0x")[0] for event in events][-3:]
