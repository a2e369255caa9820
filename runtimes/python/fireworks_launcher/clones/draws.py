"""Traces each draw of a random value before the snapshot to its package and line, and judges whether it may be kept."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING

from .. import logs
from ..interpreter import PYPY
from . import numpy_random, preload
from .notes import Notes
from .origins import is_standard, may_pass, origin_of
from .plan import Plan
from .repairs import REPAIRS

if TYPE_CHECKING or not PYPY:
    from .taps import Taps
else:
    from .pypy_taps import Taps

# Tracing makes a draw from `random` a hundred times slower, so a simulation in a warm-up is followed only this far.
_MAX_TRACED = 10_000
# After that, this many are still followed in each real activation.
_TRACED_PER_ACTIVATION = 100
_MAX_LINES = 20
# Only the seeding of a Mersenne Twister takes this many bytes, and each of those is reseeded.
_TWISTER_BYTES = 624 * 4
# The launcher's frames from here outwards called the action, or the compiler.
_OUTERMOST = tuple(str(Path(__file__).parents[1] / name) for name in ("action.py", "activation.py", "steps.py"))

# A file, a line, and whether that is at the top level of a module.
Site = tuple[str, int, bool]


class Draws:
    def __init__(self, is_seeded: Callable[[int], bool], accepted: bool) -> None:
        """`is_seeded` takes a generator's identity. With `accepted`, no package's draw costs the snapshot."""
        self._is_seeded = is_seeded
        self._accepted = accepted
        self._stacks: Notes[tuple[Site, ...]] = Notes()
        self._allowance = _MAX_TRACED
        self._gave_up = False
        self._watching = True
        self._taps = Taps(self._on_draw)

    def watch(self) -> None:
        self._taps.install()
        self._taps.enter_generators()

    def forget(self) -> None:
        self._stacks.clear()
        self._gave_up = False
        ctypes.memset(
            preload.address_of("fireworks_drawers"), 0, len(preload.drawers()) * ctypes.sizeof(ctypes.c_char_p)
        )
        self._allowance = _MAX_TRACED
        self._taps.enter_generators()

    def next_activation(self) -> None:
        if self._allowance <= 0:
            self._taps.enter_generators()
        self._allowance = max(self._allowance, _TRACED_PER_ACTIVATION)

    def watch_openssl(self, ssl: ModuleType) -> None:
        """Its generator draws from the kernel only once."""
        real = ssl.RAND_bytes

        def rand_bytes(size: int, /) -> bytes:
            if self._watching:
                self.note()
            drawn: bytes = real(size)
            return drawn

        vars(ssl)["RAND_bytes"] = rand_bytes

    def _on_draw(self, size: int, generator: int | None) -> None:
        if generator:
            self._allowance -= 1
            if self._allowance <= 0:
                self._gave_up = True
                self._taps.leave_generators()
        if size != _TWISTER_BYTES and not (generator and self._is_seeded(generator)):
            self.note()

    def note(self) -> None:
        """Count whatever has led to this call as a draw."""
        stack: dict[Site, None] = {}
        frame: FrameType | None = sys._getframe(1)
        while frame and (file := frame.f_code.co_filename) not in _OUTERMOST:
            if file == numpy_random.__file__:
                # NumPy is seeding a generator, which will be reseeded.
                return
            if (passes := _passes(file)) is not None:
                stack[file, frame.f_lineno, frame.f_code.co_name == "<module>"] = None
                if not passes:
                    break
            frame = frame.f_back
        self._stacks.add(tuple(stack))

    def finish(self, plan: Plan) -> None:
        self._watching = False
        self._taps.remove()
        plan.unsafe += self._stacks.problems("places drew random values")
        native = [((file, 0, True),) for file in preload.drawers()]
        lines: dict[str, None] = {}
        packages: dict[str, str] = {}
        repaired = cache(partial(_plan_repair, plan))
        for file, line, _ in filter(None, map(_keeper, [*self._stacks, *native])):
            origin = origin_of(file)
            if origin.verdict in REPAIRS and repaired(origin.verdict):
                continue
            place = f"{origin.path}:{line}" if line else origin.path
            lines[place] = None
            if origin.package:
                packages.setdefault(origin.package, place)
        if packages and not self._accepted:
            named = ", ".join(f"{package} ({place})" for package, place in list(packages.items())[:3])
            plan.unsafe.append(
                f"random values were drawn before the snapshot by {named}, and clones might repeat them."
                " The annotation fireworks-snapshot true accepts that"
            )
        elif lines or self._gave_up:
            plan.warning = self._warning(list(lines))

    def _warning(self, lines: list[str]) -> str:
        places = lines[:_MAX_LINES]
        if len(lines) > _MAX_LINES:
            places.append(f"{len(lines) - _MAX_LINES} more lines")
        if self._gave_up:
            places.append(f"any line that drew from `random` after the first {_MAX_TRACED:,} draws")
        return (
            "fireworks: a random value that is kept from before the snapshot is the same in every clone,"
            f" so draw it again in afterRestore. Values were drawn at: {', '.join(places)}"
        )


def _plan_repair(plan: Plan, name: str) -> bool:
    try:
        plan.repairs += REPAIRS[name]()
    except Exception:
        return False
    return True


@lru_cache(maxsize=4096)
def _passes(file: str) -> bool | None:
    """Whether the caller of this file's code may be the one to judge. None is for code that is never judged."""
    if logs.is_ours(file) or file.startswith("<") and not is_standard(file):
        return None
    return may_pass(file)


def _keeper(stack: tuple[Site, ...]) -> Site | None:
    """The innermost caller that may keep the value, if any may."""
    for site in stack:
        file, _, at_top_level = site
        verdict = origin_of(file).verdict
        if verdict in (None, "keeps", *REPAIRS):
            return site
        # The top level of a module hands nothing to the one that imports it.
        if verdict != "passes" or at_top_level:
            break
    return None
