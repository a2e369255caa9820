"""Runs the doctests of some files, as written and compiled, and prints a line of JSON for each file.

    python doctests.py SECONDS FILE...

corpus.py starts it in a copy of the corpus, with no network. The doctests are the warm-up, and then run again.
"""

import doctest
import gc
import importlib
import json
import multiprocessing
import os
import random
import resource
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from types import FrameType, ModuleType
from typing import Any

from fireworks_annotator import Jit
from fireworks_annotator.compiler import Native

Result = dict[str, Any]
# Compiling has this many times the limit of the plain run.
_COMPILER_ALLOWANCE = 12


class _Runner(doctest.DocTestRunner):
    def __init__(self) -> None:
        super().__init__(verbose=False, optionflags=doctest.DONT_ACCEPT_TRUE_FOR_1)
        self.passed: dict[str, bool] = {}

    def report_start(self, out: object, test: doctest.DocTest, example: doctest.Example) -> None:
        self._example = f"{test.name}, example {test.examples.index(example) + 1}: {example.source.strip()}"
        self.passed[self._example] = False

    def report_success(self, out: object, test: doctest.DocTest, example: doctest.Example, got: str) -> None:
        self.passed[self._example] = True


def _passing(module: ModuleType) -> list[str]:
    random.seed(1)
    sys.modules["numpy"].random.seed(1)
    runner = _Runner()
    for test in doctest.DocTestFinder().find(module):
        runner.run(test)
    return [example for example, passed in runner.passed.items() if passed]


def _load(file: str) -> ModuleType:
    # Some files import their neighbours as a script would.
    sys.path.append(os.path.abspath(os.path.dirname(file)))
    random.seed(1)
    return importlib.import_module(file.removesuffix(".py").replace("/", "."))


def _as_written(file: str) -> Result:
    try:
        module = _load(file)
    except ImportError:
        return {"skipped": "needs a missing package"}
    except BaseException:
        return {"skipped": "fails on import"}
    called = set()

    def note(frame: FrameType, event: str, argument: object) -> None:
        called.add(frame.f_code)

    sys.setprofile(note)
    _passing(module)
    sys.setprofile(None)
    lines = [code.co_firstlineno for code in called if code.co_filename == module.__file__]
    return {"passing": _passing(module), "called": lines}


def _compiled(file: str) -> Result:
    jit = Jit(os.getcwd(), [])
    jit.install()
    module = _load(file)

    def warm() -> None:
        _passing(module)

    compiled = jit.compile(warm)
    passing = _passing(module)
    natives = [found for found in gc.get_objects() if type(found) is Native]
    return {
        "passing": passing,
        "compiled": compiled,
        "answered": [name for native in natives if native.returns for name in native.names],
        "guards": {name: native.guard for native in natives if hasattr(native, "run") for name in native.names},
        "refusals": {str(refusal["function"]): refusal["reason"] for refusal in jit.refusals},
    }


def _in_child(job: Callable[[str], Result], file: str, seconds: int) -> Result | None:
    """The job's result, or None if its process ended without one or used up its time."""

    def run(results: Connection) -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for stream in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        results.send(job(file))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run, args=(sender,))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(10 * seconds) else None
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def examine(file: str, seconds: int) -> Result:
    plain = _in_child(_as_written, file, seconds) or {"skipped": f"has doctests that take over {seconds} s"}
    if "skipped" in plain:
        return plain
    result = _in_child(_compiled, file, seconds * _COMPILER_ALLOWANCE)
    if result is None:
        return {"skipped": "crashes or hangs when compiled", "wrong": ["the process crashed or hung"]}
    wrong = [example for example in plain["passing"] if example not in result["passing"]]
    return {**result, "passing": len(plain["passing"]), "called": plain["called"], "wrong": wrong}


def main(seconds: str, *files: str) -> None:
    # Loaded once here, and not by each child.
    importlib.import_module("numba.core.codegen")
    gc.freeze()
    sys.path[0] = os.getcwd()
    for file in files:
        print(json.dumps(examine(file, int(seconds))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
