"""Action modules that share a name with the standard library's, such as `secrets.py` or `platform.py`.

The action must get its own, as on stock OpenWhisk, although the launcher has imported more. The annotator and Numba
must get the standard ones. So each side has its own entries in `sys.modules` for those names.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class Shadows:
    def __init__(self, standard_path: list[str], stock_modules: frozenset[str]) -> None:
        """Make it once the action's folders are on `sys.path`. The action's side is then in force."""
        self._standard_path = standard_path
        folders = [folder for folder in sys.path if folder not in standard_path and os.path.isdir(folder)]
        present = {name.partition(".")[0] for folder in folders for name in os.listdir(folder)}
        possible = (present & sys.stdlib_module_names) - stock_modules - set(sys.builtin_module_names)
        # A plain folder, such as `html` full of pages, has no loader and loses to the standard module.
        self._names = {name for name in possible if (spec := PathFinder.find_spec(name, folders)) and spec.loader}
        self._other_side: dict[str, ModuleType] = {}
        self._swap()

    @contextmanager
    def other_side(self) -> Iterator[None]:
        """Switch to the platform's modules or, when nested, back to the action's."""
        self._switch()
        try:
            yield
        finally:
            self._switch()

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(fullname, self._standard_path) if fullname in self._names else None

    def _switch(self) -> None:
        self._swap()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        elif self._names:
            sys.meta_path.insert(0, self)

    def _swap(self) -> None:
        if self._names:
            leaving = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
            arriving, self._other_side = self._other_side, {name: sys.modules.pop(name) for name in leaving}
            sys.modules.update(arriving)
