"""Makes a function's `__code__` give the user's own code while the function runs ours.

Libraries read `__code__` to copy, pickle, hash or compile a function, and must not meet the hooks. The attribute
belongs to the type of all functions, so that is where it is replaced. An audit hook could see the read too, but would
be called for every `id()`, which doubles the time of `copy.deepcopy`.
"""

import ctypes
import gc
from functools import cache
from types import CodeType, FunctionType

_REAL = vars(FunctionType)["__code__"]
# By the hooked code's id. That code is kept here too, so that its id stays its own.
_pairs: dict[int, tuple[CodeType, CodeType]] = {}


def _code_of(function: FunctionType) -> CodeType:
    code: CodeType = _REAL.__get__(function)
    pair = _pairs.get(id(code))
    return pair[1] if pair else code


@cache
def _install() -> None:
    (attributes,) = gc.get_referents(vars(FunctionType))
    attributes["__code__"] = property(_code_of, _REAL.__set__, _REAL.__delete__)
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(FunctionType)


def disguise(hooked: CodeType, plain: CodeType) -> None:
    _install()
    _pairs[id(hooked)] = hooked, plain
