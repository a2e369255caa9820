"""An exact compiler for numeric Python: compiled code gives CPython's answer, or gives the call back to CPython."""

from .kinds import Unsupported
from .names import Source, data_globals
from .native import Native
from .runtime import MEMORY_LIMIT

__all__ = ["MEMORY_LIMIT", "Native", "Source", "Unsupported", "data_globals"]
