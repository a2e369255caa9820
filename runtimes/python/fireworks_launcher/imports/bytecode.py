"""Compiles the action's sources once, so that no clone has to."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from time import monotonic

# Compiling takes about a hundred times the source's size in memory.
_MAX_SOURCE_BYTES = 1 << 20
_MAX_WRITTEN_BYTES = 64 << 20


class Compiler:
    def __init__(self, root: str, keep_own: Callable[[str], bool]) -> None:
        """`keep_own` compiles a file if it is one of the action's own, whose bytecode stays in memory."""
        self._root = root
        self._keep_own = keep_own
        modules = [module for module in sys.modules.values() if type(module) is type(sys)]
        self._done = {vars(module).get("__file__") for module in modules}

    def sources_of(self, modules: Iterable[str]) -> Iterator[str]:
        """The action's files that these modules may be in. Asking Python would import their packages."""
        folders = [folder for folder in sys.path if f"{folder}/".startswith(f"{self._root}/")]
        for module in modules:
            for stem in (os.path.join(folder, *module.split(".")) for folder in folders):
                yield from filter(os.path.isfile, (f"{stem}.py", f"{stem}/__init__.py"))

    def other_sources(self) -> Iterator[str]:
        """Those nearest to the top come first, since the action's own files usually are."""
        folders = [self._root]
        for folder in folders:
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False) and entry.name not in ("__pycache__", "test", "tests"):
                    folders.append(entry.path)
                elif entry.name.endswith(".py") and entry.is_file(follow_symlinks=False):
                    yield entry.path

    def compile(self, paths: Iterable[str], deadline: float) -> int:
        """Return how many bytes of bytecode have been added to the action's folder."""
        written = 0
        for path in paths:
            if monotonic() > deadline or written > _MAX_WRITTEN_BYTES:
                break
            if path not in self._done:
                self._done.add(path)
                # What does not compile, or warns, must do so when it is imported.
                with suppress(Exception), warnings.catch_warnings():
                    warnings.simplefilter("error")
                    written += self._compile(path)
        return written

    def _compile(self, path: str) -> int:
        if os.path.getsize(path) > _MAX_SOURCE_BYTES or self._keep_own(path):
            return 0
        shipped = os.path.exists(cache := cache_from_source(path))
        SourceFileLoader("", path).get_code("")
        return 0 if shipped else os.path.getsize(cache)
