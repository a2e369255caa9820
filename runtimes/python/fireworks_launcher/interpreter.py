"""Says which interpreter this is."""

import gc
import sys

PYPY = sys.implementation.name == "pypy"

# PyPy's collector cannot be kept away from any object.
freeze, unfreeze = (getattr(gc, name, lambda: None) for name in ("freeze", "unfreeze"))
