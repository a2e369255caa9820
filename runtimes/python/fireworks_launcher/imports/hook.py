"""Stands in front of Python's search for a module. An import of one that is loaded never comes this far."""

import sys
from collections.abc import Callable
from importlib import _bootstrap
from types import FrameType
from typing import Any

from .unit import Unit

Load = Callable[[str, Any], Any]
_MAX_NAMES = 8192
_machinery = vars(_bootstrap)


def intercept(wrap: Callable[[Load], Any]) -> None:
    wrapper = wrap(_machinery["_find_and_load"])
    # Tracebacks and the `stacklevel` of warnings skip frames by this name.
    wrapper.__code__ = wrapper.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    _machinery["_find_and_load"] = wrapper


class Hook:
    """A name is `MODULE`, or `IMPORTER MODULE` if it was imported while another module was loading."""

    def __init__(self, learned: list[str], learns: bool) -> None:
        # The names that have yet to be reported.
        self.news: list[str] = []
        self._known = set(learned)
        self._learns = learns
        self._noted = {""}

    def install(self, units: dict[str, Unit]) -> None:
        modules, note = sys.modules, self._note

        def wrap(real: Load) -> Load:
            def _find_and_load(name: str, import_: Any) -> Any:
                if name in modules:
                    return real(name, import_)
                if unit := units.get(name):
                    if unit.parent and unit.parent not in modules:
                        import_(unit.parent)
                    if unit.adopt():
                        return modules[name]
                try:
                    return real(name, import_)
                except ModuleNotFoundError as error:
                    if f"{name}.".startswith(f"{error.name}."):
                        name = ""
                    raise
                finally:
                    note(name)

            return _find_and_load

        if units or self._learns:
            intercept(wrap)

    def _note(self, module: str) -> None:
        if module in self._noted or not self._learns or len(self._noted) > _MAX_NAMES:
            return
        self._noted.add(module)
        frame: FrameType | None = sys._getframe()
        while frame and not (frame.f_code.co_name == "<module>" and _is_loading(frame)):
            frame = frame.f_back
        name = f"{frame.f_globals['__spec__'].name} {module}" if frame else module
        if name not in self._known:
            self.news.append(name)

    def take(self) -> list[str]:
        taken = self.news[:]
        del self.news[: len(taken)]
        return taken


def _is_loading(frame: FrameType) -> bool:
    return getattr(frame.f_globals.get("__spec__"), "_initializing", False)
