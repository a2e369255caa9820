"""Says whose file a file is, and what runtimes/clones/packages.tsv knows of it."""

import os
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

_STANDARD = os.path.dirname(os.__file__) + os.sep
_TABLE = Path(__file__).parents[3] / "clones" / "packages.tsv"


@dataclass(frozen=True)
class Origin:
    # The path from the folder that the file is imported from.
    path: str
    # The installed package that it belongs to. The action's own files and the standard library have none.
    package: str | None
    verdict: str | None


def is_standard(file: str) -> bool:
    return file.startswith("<frozen ") or file.startswith(_STANDARD) and "/site-packages/" not in file


@cache
def origin_of(file: str) -> Origin:
    if is_standard(file):
        path = file.removeprefix(_STANDARD)
        return Origin(path, None, _verdict("python", path) or "passes")
    folders = (os.path.abspath(entry) + os.sep for entry in sys.path if isinstance(entry, str))
    folder = max(filter(file.startswith, folders), key=len, default="")
    path = file.removeprefix(folder)
    top = path.partition(os.sep)[0]
    package = _installed(folder).get(top, top if folder.endswith("/site-packages/") else None) if folder else None
    return Origin(path, package, _verdict("pypi", path))


def may_pass(file: str) -> bool:
    """Whether its verdict could be `passes`. Unlike `origin_of`, this holds whatever becomes of `sys.path`."""
    if is_standard(file):
        return origin_of(file).verdict == "passes"
    passing = (row[1] for row in _rows() if row[0] == "pypi" and row[2] == "passes")
    return any(f"/{pattern.partition('*')[0]}" in file for pattern in passing)


@cache
def _installed(folder: str) -> dict[str, str]:
    """The package that put each file or folder there, by the lists that pip leaves."""
    return {
        line.partition(",")[0].partition("/")[0]: record.parent.name.partition("-")[0]
        for record in Path(folder).glob("*.dist-info/RECORD")
        for line in os.fsdecode(record.read_bytes()).splitlines()
    }


@cache
def _rows() -> list[list[str]]:
    return [line.split("\t") for line in _TABLE.read_text(encoding="utf-8").splitlines()]


def _verdict(registry: str, path: str) -> str | None:
    return next((row[2] for row in _rows() if row[0] == registry and fnmatchcase(path, row[1])), None)
