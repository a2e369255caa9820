"""Sends imports of the action's own files through the annotator."""

from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from .analysis import Project
from .rewrite import annotate


class _Loader(SourceFileLoader):
    finder: "Finder"

    def get_code(self, fullname: str) -> CodeType:
        # No bytecode cache: a child process would read the marked code, and it has no marker.
        return self.finder.code_of(self.get_data(self.path), self.path)


class Finder:
    """Goes just before Python's path finder, and gives the same answers but for the loader."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._compiled: dict[tuple[str, bytes], CodeType] = {}

    def compile_ahead(self, path: str) -> bool:
        """Keep the code of a file for its import, and say whether it is one of the action's own."""
        if own := path in self.project.files:
            source = Path(path).read_bytes()
            self._compiled[path, source] = self.code_of(source, path)
        return own

    def code_of(self, source: bytes, path: str) -> CodeType:
        return self._compiled.get((path, source)) or annotate(source, path, None, jit=True, project=self.project).code

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and spec.origin in self.project.files:
            spec.loader = loader = _Loader(fullname, spec.origin)
            loader.finder = self
        return spec
