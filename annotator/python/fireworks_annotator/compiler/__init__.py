"""An exact compiler for numeric Python: compiled code gives CPython's answer, or gives the call back to CPython."""

from .kinds import Unsupported
from .names import Source, data_globals
from .native import Native
from .outlined import BROKE, FINISHED, RETURNED, LoopSource, Outcome, imported_name
from .runtime import MEMORY_LIMIT

__all__ = [
    "BROKE",
    "FINISHED",
    "MEMORY_LIMIT",
    "RETURNED",
    "LoopSource",
    "Native",
    "Outcome",
    "Source",
    "Unsupported",
    "data_globals",
    "imported_name",
]
