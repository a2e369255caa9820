"""Turns a function and a signature into a built-in function, with Numba's optimiser and code generator.

Numba's own type inference is what changes answers, so it is handed LLVM code whose types and guards are settled.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from itertools import count
from types import FunctionType
from typing import Any

from .. import syntax
from . import aliases, entry, ledger, signatures
from .ir import GUARDS
from .kinds import Unsupported
from .names import Source
from .unit import Unit

_METH_FASTCALL = 0x80
_serials = count()
# A call may be under way in compiled code at any time, so none is ever unloaded.
_loaded: list[object] = []


class _Status(ctypes.Structure):
    _fields_ = (("guard", ctypes.c_int64), ("returns", ctypes.c_int64), ("balance", ctypes.c_int64))


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Native:
    """One function, compiled for one signature. Raises Unsupported, before Numba is loaded, if it cannot be exact.

    `run` takes every parameter by position. It returns the result, or `...` if the interpreter has to make the call.
    Arguments of other types are passed on to `fallback`.
    """

    def __init__(
        self, source: Source, sources: dict[FunctionType, Source], signature: str, fallback: Callable[..., Any]
    ) -> None:
        self.signature = signature
        self._status = _Status()
        arguments, global_types = signatures.parse(signature.removesuffix(aliases.MARK))
        if len(arguments) != len(syntax.parameters(source.node)):
            raise Unsupported("the signature does not fit the parameters")
        unit, name = Unit(sources, global_types), f"fireworks.{next(_serials)}"
        try:
            status, aliased = ctypes.addressof(self._status), signature.endswith(aliases.MARK)
            text = entry.generate(unit, source, arguments, name, status, aliased=aliased)
        except Unsupported as refusal:
            refusal.line = refusal.line or unit.line or source.node.lineno
            raise
        self.needs_owners = entry.needs_owners(unit, source, arguments)
        self.names = [source.name, *(helper.name for helper in unit.called)]
        library = _build(name, text)
        method = _MethodDef(source.name.encode(), library.get_pointer_to_function(name), _METH_FASTCALL, None)
        _loaded.append((library, method, self._status, unit.objects))
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        built = prototype(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(method), fallback, None)
        self.run: Callable[..., Any] = self._unless_underflow_is_reported(built) if unit.uses_numpy else built

    @property
    def guard(self) -> str:
        """The guard that the last call tripped, if any."""
        return GUARDS[int(self._status.guard)]

    @property
    def returns(self) -> int:
        return int(self._status.returns)

    @property
    def is_slower(self) -> bool:
        """Whether its calls so far have clearly taken longer than the interpreter would have."""
        return bool(self._status.balance < -ledger.LIMIT)

    def _unless_underflow_is_reported(self, built: Callable[..., Any]) -> Callable[..., Any]:
        """Guards catch NumPy's other floating-point errors by their results, but an underflow leaves no trace."""
        settings = sys.modules["numpy"].geterr

        def run(*arguments: object) -> Any:
            if settings()["under"] == "ignore":
                return built(*arguments)
            self._status.guard = GUARDS.index("patched")
            return ...

        return run


@cache
def _generator() -> Any:
    from llvmlite import binding
    from numba.core.codegen import JITCPUCodegen

    generator = JITCPUCodegen("fireworks")
    binding.initialize_native_asmparser()
    return generator


def _build(name: str, text: str) -> Any:
    library = _generator().create_library(name)
    from llvmlite import binding
    from numba.core.compiler_lock import global_compiler_lock

    with global_compiler_lock:
        module = binding.parse_assembly(text)
        module.triple = binding.get_process_triple()
        module.verify()
        # `add_llvm_module` would optimise each function once more, which adds a third to the time for no gain.
        module.data_layout = library.codegen._data_layout
        library._final_module.link_in(module)
        library.finalize()
    return library
