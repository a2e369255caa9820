"""What a clone has to do to be fresh. It is worked out before the snapshot, so that a restore only runs the steps."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real

from .. import logs
from ..failure import Failure

Step = Callable[[], object]


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    # These run packages' code, and so only in a clone that is to serve.
    repairs: list[Step] = field(default_factory=list)
    # What no step can make fresh.
    unsafe: list[str] = field(default_factory=list)
    # What clones may share, for the snapshot's log.
    warning: str = ""

    def reseed(self) -> None:
        try:
            for step in self.steps:
                step()
        except Exception as error:
            raise Failure(f"The random number generators could not be reseeded: {logs.describe(error)}") from None


def on_purpose(seed: object) -> bool:
    """Whether a seed asks for a repeatable stream. The current time, in any usual unit, asks for the opposite."""
    if not isinstance(seed, Real):
        return seed is not None
    now = time.time()
    return all(seed < (now - 600) * unit or not seed < (now + 1) * unit for unit in (1, 1e3, 1e6, 1e9))
