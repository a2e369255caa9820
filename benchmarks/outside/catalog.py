"""The outside programs: where each is in the folder of sources, and which function of `guest/` calls it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    name: str
    path: str
    # The module in which a function with the program's name makes the call.
    calls: str


# Every program of pyperformance that computes in its own Python code and needs no package, except for the tests of one
# language feature, richards_super, which repeats richards, and bpe_tokeniser, which takes seconds and leans on `re`.
_PYPERFORMANCE = """
    barnes_hut chaos deltablue fannkuch float go hexiom mdp meteor_contest nbody nqueens pidigits pyflate raytrace
    richards scimark_fft scimark_lu scimark_monte_carlo scimark_sor scimark_sparse_mat_mult spectral_norm
"""


def _of_pyperformance(name: str) -> Program:
    folder = "scimark" if name.startswith("scimark") else name
    path = f"packages/pyperformance/data-files/benchmarks/bm_{folder}/run_benchmark.py"
    return Program(name, path, "pyperformance_calls")


PYPERFORMANCE = [_of_pyperformance(name) for name in _PYPERFORMANCE.split()]

# The handlers that compute, and need no service, model or data set.
HANDLERS = [
    Program(name, path, "handler_calls")
    for name, path in {
        "alu": "ServerlessBench/Testcase2-Parallel-composition/code/doAlu.py",
        "alu_in_processes": "ServerlessBench/Testcase1-Resource-efficiency/code/alu.py",
        **{
            name: f"FunctionBench/openwhisk/cpu-memory/{name}/function.py"
            for name in ("chameleon", "float_operation", "linpack", "matmul", "pyaes")
        },
        **{name: f"vSwarm/benchmarks/{name}/python/server.py" for name in ("aes", "auth")},
    }.items()
]
