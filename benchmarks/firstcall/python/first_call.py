"""Times an action's first call after the hypercall, through the real launcher and with no VM.

    python benchmarks/firstcall/python/first_call.py [--rounds N] [NAME...]

Run it with a Python that has runtimes/python/requirements.txt. It installs the handlers' other libraries on first use.
"""

import argparse
import json
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from operator import methodcaller
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

HERE = Path(__file__).resolve().parent
AGENT = runpy.run_path(str(HERE.parents[2] / "runtimes/python/tests/guest_agent.py"))
REMAKES = 3
CACHE_BYTES = 64 << 20
WARMING_CALLS, WARM_CALLS = 100, 30
# An import statement, and the expression that the handler answers with.
IMPORTS = {
    "version": ("import requests", "requests.__version__.count('.') == 2"),
    "requests": (
        "import requests",
        "requests.Session().prepare_request(requests.Request('POST', 'http://127.0.0.1/', json=[1])).body == b'[1]'",
    ),
    "bs4": ("import bs4", "bs4.BeautifulSoup('<p>a <b>b</b></p>', 'html.parser').p.b.text == 'b'"),
    "dateutil": ("from dateutil import parser", "parser.parse('March 4, 2024 9:30 pm').hour == 21"),
}


@dataclass
class Action:
    source: str
    parameters: object
    is_right: Callable[[Any], bool]
    libraries: Path | None = None

    @contextmanager
    def launcher(self) -> Iterator[Any]:
        with tempfile.TemporaryDirectory() as folder:
            agent = AGENT["Agent"](Path(folder), self.source)
            try:
                if self.libraries:
                    shutil.copytree(self.libraries, agent.dir, dirs_exist_ok=True)
                agent.expect("ready")
                yield agent
            finally:
                agent.close()

    def call(self, agent: Any, resume: bool = False) -> float:
        """The milliseconds from the request to the result. With `resume`, they include the clone's own start."""
        request = json.dumps(self.parameters)
        start = perf_counter()
        if resume:
            agent.resume(b"fw-clone")
        agent.header, body = agent.exchange(request, {"__OW_ACTIVATION_ID": str(start)})
        took = perf_counter() - start
        assert self.is_right(json.loads(body)), (body, agent.stderr)
        return took * 1000

    def first_call(self, agent: Any, with_start: bool = False) -> float:
        assert not agent.hypercall["unsafe"], agent.hypercall["unsafe"]
        if with_start:
            # A new VM finds nothing of its own in the processor's caches, however long its snapshot took to make.
            bytearray(CACHE_BYTES).translate(None)
        else:
            agent.resume(b"fw-clone").expect("entering")
        return self.call(agent, resume=with_start)

    def ratio(self, agent: Any) -> tuple[float, float]:
        """The first call and a warm one."""
        first = self.first_call(agent)
        return first, median([self.call(agent) for _ in range(WARMING_CALLS + WARM_CALLS)][WARMING_CALLS:])

    def learn(self) -> dict[str, Any]:
        """The fields of `load`, once remaking the snapshot has brought no more names."""
        learned: list[str] = []
        for _ in range(REMAKES):
            with self.launcher() as agent:
                self.first_call(agent.snapshot(jit=True, learn=True, learned=learned))
                if "learned" not in agent.header:
                    break
                learned += agent.header["learned"]
        return {"jit": True, "learn": True, "learned": learned}

    def after_traffic(self, agent: Any) -> Any:
        agent.serve(jit=True)
        times: list[float] = []
        for count in (32, 64, 128, 256, 512, 1024):
            times += [self.call(agent) for _ in range(count - len(times))]
            if median(times[count // 2 :]) >= 0.9 * median(times[count // 8 : count // 4]):
                break
        return agent.save()


def libraries() -> Path:
    requirements = HERE / "requirements.txt"
    key = sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:16]
    folder = Path(tempfile.gettempdir(), f"fireworks-firstcall-{key}")
    if not folder.exists():
        partial = tempfile.mkdtemp()
        install = ["install", "--quiet", "--no-compile", "--no-deps", "--target", partial, "-r", str(requirements)]
        subprocess.run([sys.executable, "-m", "pip", "--disable-pip-version-check", *install], check=True)
        Path(partial).rename(folder)
    return folder


def measure_handler(path: Path, shipped: Path, rounds: int) -> list[float]:
    handler = runpy.run_path(str(path))
    action = Action(path.read_text(), handler["PARAMETERS"], handler["is_right"], shipped)
    learned = action.learn()
    ways: list[Callable[[Any], Any]] = [
        methodcaller("snapshot"),
        methodcaller("snapshot", **learned),
        action.after_traffic,
    ]
    times: list[list[tuple[float, float]]] = [[] for _ in ways]
    for _ in range(rounds):
        for way, found in zip(ways, times, strict=True):
            with action.launcher() as agent:
                found.append(action.ratio(way(agent)))
    ratios = [median(first / warm for first, warm in found) for found in times]
    warm = median(warm for found in times for _, warm in found)
    print(f"| {path.stem} | {warm:.2f} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |", flush=True)
    return ratios


def measure_import(name: str, rounds: int) -> None:
    statement, answer = IMPORTS[name]
    top = Action(f"{statement}\ndef main(args):\n    return [{answer}]", {}, [True].__eq__)
    inside = Action(f"def main(args):\n    {statement}\n    return [{answer}]", {}, [True].__eq__)
    ways = [(top, top.learn()), (inside, {}), (inside, inside.learn())]
    times: list[list[float]] = [[] for _ in ways]
    for _ in range(rounds):
        for (action, fields), found in zip(ways, times, strict=True):
            with action.launcher() as agent:
                found.append(action.first_call(agent.snapshot(**fields), with_start=True))
    at_top, before, learned = map(median, times)
    print(f"| {name} | {at_top:.2f} | {before / at_top:.0f} | {learned / at_top:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="how many new processes give each median")
    parser.add_argument("names", nargs="*", help="the rows to measure; all by default")
    options = parser.parse_args()
    subprocess.run([AGENT["CLONES"] / "build.sh"], check=True)
    paths = [path for path in sorted(HERE.glob("handlers/*.py")) if path.stem in (options.names or [path.stem])]
    if paths:
        shipped = libraries()
        # The handlers are loaded here too, for their parameters and checks.
        sys.path.append(str(shipped))
        sys.dont_write_bytecode = True
        print("| first call ÷ warm call | warm, ms | nothing learned | learned | traffic |\n|---|---|---|---|---|")
        rows = [measure_handler(path, shipped, options.rounds) for path in paths]
        means = (f"{geometric_mean(column):.2f}" for column in zip(*rows, strict=True))
        print(f"| geometric mean | | {' | '.join(means)} |\n")
    if names := [name for name in IMPORTS if name in (options.names or IMPORTS)]:
        print("| import in main ÷ at the top | at the top, ms | nothing learned | learned |\n|---|---|---|---|")
        for name in names:
            measure_import(name, options.rounds)


if __name__ == "__main__":
    main()
