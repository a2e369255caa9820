"""Times a program's first call after the snapshot point, through the real launcher, against plain CPython's."""

import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any

from catalog import Program

HERE = Path(__file__).resolve().parent
AGENT = runpy.run_path(str(HERE.parents[1] / "runtimes/python/tests/guest_agent.py"))
MAX_REMAKES, MAX_PAIRS = 4, 15
_ENTRY = "import program, stopwatch, {calls}\nmain = stopwatch.timed({calls}.{name}(program))\n"


class WrongAnswer(Exception):
    pass


@dataclass
class Reply:
    ms: float
    answer: str
    output: str
    # What the next snapshot would be told, by the name of the field.
    lessons: dict[str, list[dict[str, str]]]


@dataclass
class Measurement:
    # The milliseconds of plain CPython, and of the other side.
    pairs: list[tuple[float, float]] = field(default_factory=list)
    remakes: int = 0
    compiled: list[str] = field(default_factory=list)


def build_launcher() -> None:
    subprocess.run([AGENT["CLONES"] / "build.sh"], check=True)


@contextmanager
def _clone(program: Program, sources: Path, interpreter: str | None = None, **load: object) -> Iterator[Any]:
    """A new process that has loaded the program and passed the snapshot point."""
    path = sources / program.path
    files = {f"data/{data.name}": data.read_bytes() for data in path.parent.glob("data/*")}
    files["program.py"] = path.read_bytes()
    files["__main__.py"] = _ENTRY.format(calls=program.calls, name=program.name).encode()
    env = {"PYTHONPATH": f"{HERE / 'guest'}:{sources / 'packages'}", "IS_LAMBDA": "yes", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        agent = AGENT["Agent"](Path(folder), files, interpreter=interpreter or sys.executable)
        try:
            agent.expect("ready")
            agent.restore(env=env, **load).expect("entering")
            yield agent
        finally:
            agent.close()


def _call(agent: Any) -> Reply:
    before = len(agent.stdout)
    result = agent.run()
    if "error" in result:
        raise WrongAnswer(f"the program failed: {agent.stderr}")
    # The host drops code after three complaints. Every call here is the same, so the first foretells the others.
    complaints = [verdict for verdict in agent.header.get("verdicts", []) if "reason" in verdict]
    lessons = {"profile": agent.header.get("profile", []), "verdicts": complaints}
    return Reply(result["ms"], result["answer"], agent.stdout[before:], lessons)


def _check(expected: Reply, actual: Reply) -> None:
    for what, right, given in ("answer", expected.answer, actual.answer), ("output", expected.output, actual.output):
        if given != right:
            at = max(0, len(os.path.commonprefix([right, given])) - 40)
            raise WrongAnswer(f"from character {at}, the {what} is {given[at:][:80]!r}, not {right[at:][:80]!r}")


def _call_both(*agents: Any) -> list[Reply]:
    """They share one core, so the kernel alternates them every few milliseconds and both meet the same noise."""
    for agent in agents:
        os.sched_setaffinity(agent.process.pid, {max(os.sched_getaffinity(0))})
    with ThreadPoolExecutor() as threads:
        return list(threads.map(_call, agents))


def measure(program: Program, sources: Path, seconds: float, pypy: str | None = None) -> Measurement:
    """Time pairs of first calls for about `seconds`, and at least one pair.

    On CPython the action has no annotation. A call that has the snapshot remade is checked, but its time is left out.
    On PyPy it has one warm-up input, which the launcher repeats as it sees fit.
    """
    found = Measurement()
    learned: dict[str, list[dict[str, str]]] = {"profile": [], "verdicts": []}
    deadline = monotonic() + seconds
    while not found.pairs or (monotonic() < deadline and len(found.pairs) < MAX_PAIRS):
        load: dict[str, Any] = {"jit": True, "warmup": [{}] if pypy else [], **learned}
        with _clone(program, sources) as plain, _clone(program, sources, pypy, **load) as other:
            expected, actual = _call_both(plain, other)
            found.compiled = other.hypercall.get("jit") or []
        _check(expected, actual)
        more = {name: old + [new for new in actual.lessons[name] if new not in old] for name, old in learned.items()}
        if more != learned and found.remakes < MAX_REMAKES:
            learned, deadline = more, monotonic() + seconds
            found.remakes += 1
            found.pairs.clear()
        else:
            found.pairs.append((expected.ms, actual.ms))
    return found
