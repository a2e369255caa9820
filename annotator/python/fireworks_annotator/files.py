"""Which files under an action's folder are its own, as opposed to libraries that it ships."""

import csv
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

_LIBRARY_FOLDERS = frozenset({"virtualenv", "site-packages", "dist-packages", "__pycache__", "__MACOSX"})


class OwnFiles:
    def __init__(self, root: str) -> None:
        self.root = Path(os.path.abspath(root))

    def __contains__(self, path: str) -> bool:
        file = Path(os.path.abspath(path))
        return (
            file.is_relative_to(self.root)
            and _LIBRARY_FOLDERS.isdisjoint(file.relative_to(self.root).parts)
            and file not in self._vendored
        )

    def __iter__(self) -> Iterator[str]:
        return (str(path) for path in self._walk() if path.suffix == ".py" and str(path) in self)

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.root)

    def _walk(self) -> Iterator[Path]:
        for folder, folders, names in os.walk(self.root):
            folders[:] = sorted(set(folders) - _LIBRARY_FOLDERS)
            yield from (Path(folder, name) for name in sorted(names))

    @cached_property
    def _vendored(self) -> set[Path]:
        """The files that `pip install --target` put here, by each distribution's own record."""
        files: set[Path] = set()
        for path in self._walk():
            if path.name == "RECORD" and path.parent.suffix == ".dist-info":
                rows = csv.reader(path.read_text(errors="replace").splitlines())
                files.update(path.parent.parent / row[0] for row in rows if row)
        return files
