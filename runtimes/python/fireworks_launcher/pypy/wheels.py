"""Says why a native module that was built for CPython is not found."""

import os
import sys
from collections.abc import Sequence
from glob import escape, glob
from types import ModuleType

from ..failure import ForeignModule

_ENDINGS = (".cpython-*.so", ".abi3.so", ".so")


class ForeignWheels:
    """The last finder. Such a module is no reason to refuse the action, since many packages can do without theirs."""

    def find_spec(self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> None:
        # One who only asks whether the module exists expects no exception.
        if sys._getframe(1).f_back.f_code.co_name != "_find_and_load_unlocked":  # type: ignore[union-attr]
            return
        folders = [folder for folder in (sys.path if path is None else path) if isinstance(folder, str)]
        for stem in (escape(os.path.join(folder, fullname.rpartition(".")[2])) for folder in folders):
            for file in (file for ending in _ENDINGS for file in glob(stem + ending)):
                # With a `name`, `from package import module` would replace the message.
                raise ForeignModule(
                    f"No module named {fullname!r}: {file} was built for CPython, and this action runs on PyPy."
                    " Pack the package's wheel for pp311, or remove the annotation fireworks-interpreter"
                )
