"""Counts how many of a corpus's functions with a loop have a loop compiled, and what stops the rest."""

import ast
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ANNOTATOR = HERE.parents[1] / "annotator/python"
sys.path.append(str(ANNOTATOR))

from fireworks_annotator import report, syntax  # noqa: E402

DOCTEST_SECONDS = 5
_TOP = 25
_NETWORK = re.compile(r"^\s*(import|from) (ftplib|http|httpx|requests|smtplib|socket|urllib|webbrowser)\b", re.M)
_ANSWERED = "compiled code answered"
# Reasons that differ only in one of the corpus's own names count as one.
_OWN_NAME = re.compile(r"(?<=the attribute )\w+|(?<=the global )\w+|(?<=^calls )\S+(?=, which is (not a cand|decor))")


@dataclass
class Function:
    file: str
    name: str
    first_line: int
    # The annotator's names for the function and for the loops that count, such as `Grid.step` and `Grid.step:12`.
    parts: list[str]
    # Why the analysis turns all of those down, if it does.
    obstacle: str
    # What came of it when its file's doctests ran.
    outcome: str = ""
    called: bool = False


def _own_nodes(parent: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, syntax.Function):
            yield node
            yield from _own_nodes(node)


def _functions(root: Path) -> tuple[list[Function], list[Function]]:
    """The functions with a loop or comprehension, and those with a `for` or `while`, in which only these count."""
    entries = report(str(root))
    reasons = {(entry["file"], entry["name"]): entry["reason"] for entry in entries}
    definitions: dict[str, dict[int, syntax.Function]] = {}
    loose: list[Function] = []
    strict: list[Function] = []
    for entry in (entry for entry in entries if ":" not in entry["name"]):
        file, name = entry["file"], entry["name"]
        if file not in definitions:
            with syntax.quietly():
                tree = ast.parse((root / file).read_bytes())
            definitions[file] = {node.lineno: node for node in ast.walk(tree) if isinstance(node, syntax.Function)}
        definition = definitions[file][entry["line"]]
        nodes = list(_own_nodes(definition))
        statements = [node for node in nodes if isinstance(node, ast.stmt)]
        repeated = [node for node in statements if isinstance(node, ast.For | ast.While)]
        if repeated or any(isinstance(node, ast.comprehension) for node in nodes):
            for functions, loops in (loose, statements), (strict, repeated):
                parts = [name, *(f"{name}:{loop.lineno}" for loop in loops)]
                found = [reasons[file, part] for part in parts if (file, part) in reasons]
                # The last loop is an innermost one, which has the fewest obstacles.
                obstacle = found[-1] if all(found) else ""
                functions += [Function(file, name, syntax.first_line(definition), parts, obstacle)] * bool(loops)
    return loose, strict


def _run_doctests(root: Path, files: list[str]) -> dict[str, dict[str, Any]]:
    online = [file for file in files if _NETWORK.search((root / file).read_text())]
    offline = [file for file in files if file not in online]
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(root, Path(folder, "corpus"), ignore=shutil.ignore_patterns(".git"))
        env = {"PATH": os.environ["PATH"], "HOME": folder, "TMPDIR": folder, "PYTHONPATH": str(ANNOTATOR)}
        env |= {"LANG": "C.UTF-8", "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
        command = ["unshare", "--map-root-user", "--net", sys.executable, str(HERE / "doctests.py")]
        lines = subprocess.check_output(
            [*command, str(DOCTEST_SECONDS), *offline], cwd=copy, env=env, stdin=subprocess.DEVNULL
        ).splitlines()
    results = {file: {"skipped": "uses the network"} for file in online}
    return results | dict(zip(offline, map(json.loads, lines), strict=True))


def _outcome(function: Function, result: dict[str, Any]) -> str:
    if "skipped" in result:
        return f"not run: its file {result['skipped']}"
    module = function.file.removesuffix(".py").replace("/", ".")

    def own(names: list[str]) -> list[str]:
        return [name for name in names if name.removeprefix(f"{module}.") in function.parts]

    if own(result["answered"]):
        return _ANSWERED
    if not function.called:
        return "not run: no doctest calls it"
    if names := own(result["compiled"]):
        return f"compiled, but never answered: {result['guards'].get(names[0]) or 'not entered'}"
    if names := own(result["refusals"]):
        return f"refused by the compiler: {result['refusals'][names[0]]}"
    return function.obstacle or "a candidate, but no call had types to compile for, or work enough"


def _print_shares(title: str, columns: list[list[Function]], rows: dict[str, Callable[[Function], bool]]) -> None:
    print(f"| {title} | any loop or comprehension | `for` or `while` |\n|---|---|---|")
    print(f"| functions | {' | '.join(f'{len(column):,}' for column in columns)} |")
    for label, holds in rows.items():
        counts = ((sum(map(holds, column)), max(len(column), 1)) for column in columns)
        print(f"| {label} | {' | '.join(f'{part:,} ({part / whole:.0%})' for part, whole in counts)} |")
    print()


def _print_reasons(title: str, reasons: list[str]) -> None:
    print(f"| {title} | functions |\n|---|---|")
    for reason, count in Counter(_OWN_NAME.sub("…", reason) for reason in reasons).most_common(_TOP):
        print(f"| {reason} | {count} |")
    print()


def survey(root: Path, sample: int | None, seed: int, details: Path | None) -> bool:
    """Print the tables, and say whether every doctest that passes as written also passes compiled."""
    functions, strict = _functions(root)
    _print_shares("by analysis", [functions, strict], {"candidates": lambda function: not function.obstacle})
    _print_reasons("not a candidate", [function.obstacle for function in functions if function.obstacle])

    files = sorted({function.file for function in functions})
    if sample is not None:
        files = sorted(random.Random(seed).sample(files, min(sample, len(files))))
    results = _run_doctests(root, files)
    functions, strict = ([one for one in column if one.file in results] for column in (functions, strict))
    for function in functions + strict:
        function.called = function.first_line in results[function.file].get("called", ())
        function.outcome = _outcome(function, results[function.file])
    answered = {_ANSWERED: lambda function: function.outcome == _ANSWERED}
    _print_shares(f"in {len(files):,} files", [functions, strict], answered)
    called = [[function for function in column if function.called] for column in (functions, strict)]
    _print_shares("called by a doctest", called, answered)
    _print_reasons("no compiled answer", [function.outcome for function in functions if function.outcome != _ANSWERED])
    if details:
        details.write_text("".join(f"{one.file}:{one.first_line}\t{one.name}\t{one.outcome}\n" for one in functions))

    wrong = [f"{file}: {example}" for file, result in results.items() for example in result.get("wrong", ())]
    passing = sum(result.get("passing", 0) for result in results.values())
    print(f"Doctest examples that pass as written: {passing:,}. Of these, wrong when compiled: {len(wrong)}.")
    for line in wrong:
        print(line, file=sys.stderr)
    return not wrong
