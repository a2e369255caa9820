"""How to call each of pyperformance's programs, and where its answer is.

Each function takes the loaded program and returns the call to time. Inputs are pyperformance's defaults, but for
barnes_hut's. Like pyperformance, we repeat a short program until it takes about a tenth of a second.
"""

import copy
from array import array
from types import SimpleNamespace
from typing import Any

from stopwatch import Call, variables


def _leaving(names: str, function: Any, *arguments: object) -> list[Any]:
    """Call a function that times itself, and return these of its variables."""
    function(*arguments)
    return [variables[function.__name__][name] for name in names.split()]


def barnes_hut(program: Any) -> Call:
    return lambda: _leaving("initial_energy final_energy", program.bench_quadtree_nbody, 1, 200, 10, 0.5)


def chaos(program: Any) -> Call:
    registered: list[Any] = []
    images: list[object] = []
    runner = SimpleNamespace(metadata={}, bench_func=lambda *given: registered.extend(given))
    options = SimpleNamespace(thickness=0.25, width=256, height=256, iterations=5000, filename="kept", rng_seed=1234)
    program.main(runner, options)
    program.write_ppm = lambda image, filename: images.append(image)
    _, draw, *arguments = registered
    return lambda: (draw(*arguments), images.pop())


def deltablue(program: Any) -> Call:
    # It prints a line for each constraint that is not met.
    return lambda: [(program.delta_blue(100), program.planner.current_mark) for _ in range(30)]


def fannkuch(program: Any) -> Call:
    return lambda: program.fannkuch(9)


def float(program: Any) -> Call:
    return lambda: program.benchmark(100_000)


def go(program: Any) -> Call:
    return lambda: program.versus_cpu()


def hexiom(program: Any) -> Call:
    return lambda: _leaving("output", program.main, 20, 25)


def mdp(program: Any) -> Call:
    return lambda: _leaving("result", program.bench_mdp, 1)


def meteor_contest(program: Any) -> Call:
    board, cells, pieces = program.get_puzzle(program.WIDTH, program.HEIGHT)
    tables = program.get_footprints(board, cells, pieces), program.get_senh(board, cells)
    return lambda: _leaving("solutions", program.bench_meteor_contest, 1, board, pieces, program.SOLVE_ARG, *tables)


def nbody(program: Any) -> Call:
    start = copy.deepcopy(program.SYSTEM)

    def call() -> object:
        for index, (position, velocity, _) in enumerate(program.SYSTEM):
            position[:], velocity[:], _ = start[index]
        program.bench_nbody(1, "sun", 20_000)
        return program.SYSTEM, program.report_energy()

    return call


def nqueens(program: Any) -> Call:
    return lambda: list(program.n_queens(8))


def pidigits(program: Any) -> Call:
    return lambda: program.calc_ndigits(2000)


def pyflate(program: Any) -> Call:
    return lambda: _leaving("out", program.bench_pyflake, 1, "data/interpreter.tar.bz2")


def raytrace(program: Any) -> Call:
    return lambda: _leaving("canvas", program.bench_raytrace, 1, 100, 100, None)[0].bytes


def richards(program: Any) -> Call:
    return lambda: (program.Richards().run(2), program.taskWorkArea.holdCount, program.taskWorkArea.qpktCount)


def scimark_fft(program: Any) -> Call:
    return lambda: _leaving("x", program.bench_FFT, 1, 1024, 50)


def scimark_lu(program: Any) -> Call:
    def call() -> object:
        factors, pivots = _leaving("lu pivot", program.bench_LU, 1, 100)
        return factors.data, pivots

    return call


def scimark_monte_carlo(program: Any) -> Call:
    return lambda: program.MonteCarlo(100_000)


def _not_zeros(count: int) -> "array[Any]":
    """Two of scimark's programs compute on zeros, from which almost any fault would give the right answer."""
    return array("d", [1 / (1 + index % 97) for index in range(count)])


def scimark_sor(program: Any) -> Call:
    cells = _not_zeros(100 * 100)

    def grid(width: int, height: int) -> object:
        made = program.Array2D(width, height)
        made.data[:] = cells
        return made

    return lambda: _leaving("G", program.bench_SOR, 1, 100, 10, grid)[0].data


def scimark_sparse_mat_mult(program: Any) -> Call:
    matrix, vector = _not_zeros(50_000), _not_zeros(1000)

    def call() -> object:
        program.bench_SparseMatMult(25, 1000, 50_000)
        result, rows, columns = (variables["SparseCompRow_matmult"][name] for name in ("y", "row", "col"))
        program.SparseCompRow_matmult(1000, result, matrix, rows, columns, vector, 1)
        return result

    return call


def spectral_norm(program: Any) -> Call:
    return lambda: _leaving("u v vBv vv", program.bench_spectral_norm, 1)
