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
from collections.abc import Iterator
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
    # Whether it has a `for` or `while`, and not just a comprehension.
    has_statement: bool
    # Why the analysis turns it down, if it does.
    obstacle: str
    # What came of it when its file's doctests ran.
    outcome: str = ""
    called: bool = False


def _own_nodes(parent: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, syntax.Function):
            yield node
            yield from _own_nodes(node)


def functions_with_a_loop(root: Path) -> list[Function]:
    definitions: dict[str, dict[int, syntax.Function]] = {}
    functions = []
    entries = report(str(root))
    # A function that is no candidate as a whole has an entry for each loop too, named `function:line`.
    loop_reasons = {(entry["file"], entry["name"]): entry["reason"] for entry in entries if ":" in entry["name"]}
    for entry in (entry for entry in entries if ":" not in entry["name"]):
        file = entry["file"]
        if file not in definitions:
            with syntax.quietly():
                nodes = ast.walk(ast.parse((root / file).read_bytes()))
            definitions[file] = {node.lineno: node for node in nodes if isinstance(node, syntax.Function)}
        node = definitions[file][entry["line"]]
        if loops := {type(part) for part in _own_nodes(node)} & {ast.For, ast.While, ast.comprehension}:
            keys = [(file, f"{entry['name']}:{line}") for line in range(node.lineno, (node.end_lineno or 0) + 1)]
            reasons = [loop_reasons[key] for key in keys if key in loop_reasons] or [entry["reason"]]
            # The last loop is an innermost one, which has the fewest obstacles.
            obstacle = reasons[-1] if all(reasons) and entry["reason"] else ""
            has_statement = loops != {ast.comprehension}
            functions.append(Function(file, entry["name"], syntax.first_line(node), has_statement, obstacle))
    return functions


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
    full_name = f"{function.file.removesuffix('.py').replace('/', '.')}.{function.name}"

    def own(names: list[str]) -> list[str]:
        # A loop's name is its function's, and then its line.
        return [name for name in names if re.split(r"[^\w.]", name.replace("<locals>.", ""))[0] == full_name]

    if own(result["answered"]):
        return _ANSWERED
    if not function.called:
        return "not run: no doctest calls it"
    if names := own(result["compiled"]):
        return f"compiled, but never answered: {result['guards'].get(names[0]) or 'not entered'}"
    if names := own(result["refusals"]):
        return f"refused by the compiler: {result['refusals'][names[0]]}"
    return function.obstacle or "a candidate, but no call had types to compile for, or work enough"


def _print_shares(title: str, rows: dict[str, list[Function]]) -> None:
    """Each row's count, as a share of the first row's."""
    print(f"| {title} | with any loop | with `for` or `while` |\n|---|---|---|")
    counts = {label: (len(row), sum(function.has_statement for function in row)) for label, row in rows.items()}
    wholes = next(iter(counts.values()))
    for label, parts in counts.items():
        cells = (f"{part:,} ({part / max(whole, 1):.0%})" for part, whole in zip(parts, wholes, strict=True))
        print(f"| {label} | {' | '.join(cells)} |")
    print()


def _print_reasons(title: str, reasons: list[str]) -> None:
    print(f"| {title} | functions |\n|---|---|")
    for reason, count in Counter(_OWN_NAME.sub("…", reason) for reason in reasons).most_common(_TOP):
        print(f"| {reason} | {count} |")
    print()


def survey(root: Path, sample: int | None, seed: int, details: Path | None) -> bool:
    """Print the tables, and say whether every doctest that passes as written also passes compiled."""
    functions = functions_with_a_loop(root)
    candidates = [function for function in functions if not function.obstacle]
    _print_shares("by analysis", {"functions": functions, "candidates": candidates})
    _print_reasons("not a candidate", [function.obstacle for function in functions if function.obstacle])

    files = sorted({function.file for function in functions})
    if sample is not None:
        files = sorted(random.Random(seed).sample(files, min(sample, len(files))))
    results = _run_doctests(root, files)
    functions = [function for function in functions if function.file in results]
    for function in functions:
        function.called = function.first_line in results[function.file].get("called", ())
        function.outcome = _outcome(function, results[function.file])
    called = [function for function in functions if function.called]
    answered = [function for function in called if function.outcome == _ANSWERED]
    rows = {"functions": functions, "called by a doctest": called, _ANSWERED: answered}
    _print_shares(f"in {len(files):,} files", rows)
    _print_shares("of those called", {"functions": called, _ANSWERED: answered})
    _print_reasons("no compiled answer", [function.outcome for function in functions if function.outcome != _ANSWERED])
    if details:
        details.write_text("".join(f"{one.file}:{one.first_line}\t{one.name}\t{one.outcome}\n" for one in functions))

    wrong = [f"{file}: {example}" for file, result in results.items() for example in result.get("wrong", ())]
    passing = sum(result.get("passing", 0) for result in results.values())
    print(f"Doctest examples that pass as written: {passing:,}. Of these, wrong when compiled: {len(wrong)}.")
    for line in wrong:
        print(line, file=sys.stderr)
    return not wrong
