"""The action's module: its place in the process, its code, its entry point and its hooks."""

import os
import sys
import time
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, CoroutineType, ModuleType

from . import dependencies, encoding
from .activation import Entry
from .channel import Header
from .failure import LoadFailure
from .shadows import Shadows

# Stock OpenWhisk's name for it, so `if __name__ == "__main__"` blocks stay unrun.
_MODULE = "main__"


class Action:
    def __init__(self, order: Header) -> None:
        self.root = Path(order["dir"]).absolute()
        self.path = self.root / (order.get("file") or "__main__.py")
        self.entry_name: str = order.get("main") or "main"
        self.module = ModuleType(_MODULE)
        self._single, self._lossy = bool(order.get("file")), bool(order.get("lossy"))

    def source(self) -> bytes:
        if not self.path.is_file():
            nested = sorted(self.root.glob("*/__main__.py"))
            hint = f" It has {nested[0].relative_to(self.root)}: zip that folder's contents." if nested else ""
            raise LoadFailure(f"Zip file does not include __main__.py at its top level.{hint}")
        source = self.path.read_bytes()
        if fault := encoding.fault_of_entry(self.path, source, single=self._single, lossy=self._lossy):
            raise LoadFailure(fault)
        return source

    def move_in(self, env: dict[str, str], stock_modules: frozenset[str]) -> Shadows:
        """Give the process the action's environment, folder and packages."""
        os.environ.update(env)
        # For launcher.py, in children that `multiprocessing` spawns.
        os.environ["__FIREWORKS_ENTRY_FILE"] = sys.argv[0] = str(self.path)
        os.chdir(self.root)
        standard_path = list(sys.path)
        # On stock OpenWhisk the variables are there when Python starts, which is when it reads these two.
        time.tzset()
        extra = [os.path.abspath(folder) for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder]
        sys.path[:0] = [str(self.root), *extra]
        dependencies.activate(self.root)
        return Shadows(standard_path, stock_modules)

    def execute(self, code: CodeType) -> None:
        spec = spec_from_file_location(_MODULE, self.path)
        assert spec
        self.module = sys.modules[_MODULE] = module_from_spec(spec)
        exec(code, vars(self.module))
        try:
            entry = getattr(self.module, self.entry_name)
        except AttributeError:
            raise LoadFailure(f"the entry point '{self.entry_name}' is not defined in {self.path.name}") from None
        if not callable(entry):
            raise LoadFailure(f"the entry point '{self.entry_name}' is not callable: it is a {type(entry).__name__}")
        # The annotated code names it as a global, and a module's `__getattr__` may have supplied it.
        setattr(self.module, self.entry_name, entry)

    @property
    def entry(self) -> Entry:
        entry: Entry = getattr(self.module, self.entry_name)
        return entry

    def hook(self, *names: str) -> Callable[[], None] | None:
        """The first of these module-level functions that exists."""
        function = next(filter(callable, map(vars(self.module).get, names)), None)
        if function is None:
            return None

        def run() -> None:
            if isinstance(result := function(), CoroutineType):
                import asyncio

                asyncio.run(result)

        return run
