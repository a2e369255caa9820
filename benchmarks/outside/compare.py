"""Measures programs that others wrote against plain CPython, and checks every answer.

    python benchmarks/outside/compare.py SOURCES [--pypy INTERPRETER] [NAME...]
    python benchmarks/outside/compare.py SOURCES --corpus [--sample FILES]

Run it with a Python that has runtimes/python/requirements.txt. docs/jit-python-results.md says how to fill SOURCES.
"""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean, median

import corpus
import pairs
from catalog import HANDLERS, PYPERFORMANCE, Program


def table(title: str, programs: list[Program], options: argparse.Namespace) -> bool:
    """Print a row for each program, and say whether all answers were right."""
    columns = [title, "CPython, ms", "first call, ms", "gain", "least and most", "pairs"]
    columns += [] if options.pypy else ["remakes", "compiled"]

    def row(*cells: object) -> None:
        print("|", " | ".join(map(str, [*cells, *[""] * len(columns)][: len(columns)])), "|", flush=True)

    row(*columns)
    print("|---" * len(columns) + "|")
    medians = []
    for program in programs:
        try:
            found = pairs.measure(program, options.sources, options.seconds, options.pypy)
        except pairs.WrongAnswer as error:
            row(program.name, "WRONG")
            print(f"{program.name}: {error}", file=sys.stderr)
            continue
        gains = [plain / other for plain, other in found.pairs]
        medians.append(median(gains))
        times = (f"{median(side):.1f}" for side in zip(*found.pairs, strict=True))
        spread = f"{min(gains):.2f}, {max(gains):.2f}"
        compiled = ", ".join(f"`{name.removeprefix('program.')}`" for name in found.compiled)
        row(program.name, *times, f"{medians[-1]:.2f}", spread, len(gains), found.remakes, compiled)
    if right := len(medians) == len(programs):
        row("geometric mean", "", "", f"{geometric_mean(medians):.2f}")
    print()
    return right


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=lambda text: Path(text).resolve(), help="the folder with the outside programs")
    parser.add_argument("names", nargs="*", help="the programs to measure; all by default")
    parser.add_argument("--seconds", type=float, default=5, help="how long to start new pairs for each program")
    parser.add_argument("--pypy", metavar="INTERPRETER", help="measure pyperformance on this PyPy, not our compiler")
    parser.add_argument("--corpus", action="store_true", help="count the compiled loops in SOURCES/TheAlgorithms")
    parser.add_argument("--sample", type=int, metavar="FILES", help="run the doctests of only so many random files")
    parser.add_argument("--seed", type=int, default=1, help="the seed of that sample")
    parser.add_argument("--details", type=Path, metavar="FILE", help="write here what came of each corpus function")
    options = parser.parse_intermixed_args(arguments)
    if options.corpus:
        if not (root := options.sources / "TheAlgorithms").is_dir():
            parser.error(f"{root} is missing; docs/jit-python-results.md says how to get it")
        return 0 if corpus.survey(root, options.sample, options.seed, options.details) else 1
    suites = {"pyperformance": PYPERFORMANCE} | ({} if options.pypy else {"handler": HANDLERS})
    known = {program.name: program for suite in suites.values() for program in suite}
    for name in options.names or known:
        if name not in known:
            parser.error(f"there is no program {name}; choose from {', '.join(known)}")
        if not (path := options.sources / known[name].path).is_file():
            parser.error(f"{path} is missing; docs/jit-python-results.md says how to get it")
    pairs.build_launcher()
    right = True
    for title, suite in suites.items():
        if chosen := [program for program in suite if program.name in (options.names or known)]:
            right &= table(title, chosen, options)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
