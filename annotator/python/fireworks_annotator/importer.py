"""Sends imports of the action's own files through the annotator."""

from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from .analysis import Project
from .rewrite import annotate


class _Loader(SourceFileLoader):
    project: Project

    def get_code(self, fullname: str) -> CodeType:
        # No bytecode cache: a child process would read the marked code, and it has no marker.
        return annotate(self.get_data(self.path), self.path, None, jit=True, project=self.project).code


class Finder:
    """Goes just before Python's path finder, and gives the same answers but for the loader."""

    def __init__(self, project: Project) -> None:
        self.project = project

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and spec.origin in self.project.files:
            spec.loader = loader = _Loader(fullname, spec.origin)
            loader.project = self.project
        return spec
