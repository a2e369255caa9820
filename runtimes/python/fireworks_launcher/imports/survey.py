"""Follows one import in a trial: which loaded modules it uses by which names, and what it asks of the interpreter."""

import builtins
import dis
import importlib.util
import os
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType, ModuleType
from typing import Any, NoReturn, TypedDict

from .. import logs
from ..clones.origins import is_standard
from . import hook
from .outside import PROBES
from .state import ALL, MACHINERY, is_own_file, is_standard_module
from .trial import Child

# The native modules whose functions only compute.
_PURE = frozenset(
    "_abc _ast _bisect _blake2 _codecs _collections _functools _hashlib _heapq _imp _io _json _opcode _operator _sha512"
    " _sha2 _sre _stat _string _struct _symtable _tokenize _typing _warnings _weakref array binascii builtins cmath io"
    " itertools marshal math unicodedata zlib _ctypes".split()
)
# These speak for the whole process, so it does not help that the import itself has loaded them.
_SHARED = frozenset("_signal _socket _ssl _uuid faulthandler gc grp pwd readline resource select syslog time".split())
# Files are judged by the trial, and draws by their own rules. No `atexit` function ever runs.
_HARMLESS = frozenset(
    "posix.fspath posix.stat posix.lstat posix.fstat posix.access posix.listdir posix.scandir posix.readlink posix.open"
    " posix.read posix.close posix._path_normpath posix._path_splitroot_ex posix.urandom posix.sysconf posix.confstr"
    " posix.cpu_count posix.isatty posix.strerror posix.getuid posix.geteuid posix.getgid posix.getegid"
    " sys._getframe sys._getframemodulename sys.intern sys.exc_info sys.exception sys.audit sys.getsizeof"
    " sys.getfilesystemencoding sys.getfilesystemencodeerrors sys.getdefaultencoding sys.getrefcount"
    " _thread.allocate_lock _thread.get_ident _thread.get_native_id time.get_clock_info"
    " atexit.register atexit.unregister"
    " _ssl.txt2obj _ssl.nid2obj _socket.inet_aton _socket.inet_pton _socket.inet_ntop _socket.htons select.poll".split()
)
# What only the standard library may call.
_STANDARD_ONLY = frozenset("posix.getpid posix.register_at_fork posix.uname _thread._set_sentinel".split())
_FORBIDDEN = frozenset("_codecs.register _codecs.register_error _codecs.unregister builtins.input".split())
_FORBIDDEN_METHODS = frozenset(
    "now utcnow today random getrandbits load_verify_locations set_default_verify_paths reconfigure detach"
    " locked".split()
)
# The years that each may tell.
_CLOCKS = {"localtime": ["local year"], "today": ["local year"], "gmtime": ["UTC year"], "utcnow": ["UTC year"]}
_CLOCKS["now"] = ["local year", "UTC year"]
_IN_LOCAL_TIME = frozenset("astimezone fromtimestamp timestamp".split())
# What these read or change of a class or a cached function is in no dict.
_UNSEEN = frozenset("__subclasses__ cache_clear cache_info".split())
_REFLECTION = frozenset("__dict__ dir getattr getmembers globals vars".split())


class Findings(TypedDict):
    reads: dict[str, list[str]]
    mentioned: list[str]
    # Every module that was asked for, whether or not it exists.
    asked: list[str]
    # The modules that it looked for in `sys.modules`.
    sought: list[str]
    loggers: list[str]
    variables: list[str]
    probes: list[str]
    natives: list[str]


class Survey:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._old = dict(sys.modules)
        self._old_globals = {id(_globals(module)): name for name, module in self._old.items()}
        # The outermost of the platform's frames. What it does is not the module's doing.
        self._ours: FrameType | None = None
        self._loading: list[str] = []
        self._codes: dict[int, tuple[CodeType, dict[str, Any]]] = {}
        self._natives: set[object] = set()
        # The modules that were asked for, by the identity of the globals of the code that asked.
        self._asked: defaultdict[int, set[str]] = defaultdict(set)
        self._starred: set[str] = set()
        self._loggers: set[str] = set()
        self._variables: set[str] = set()
        self._probes: set[str] = set()
        self._special = {
            id(type(os.environ).__getitem__.__code__): self._on_variable,
            id(type(os.environ).__iter__.__code__): lambda _: self._refuse("reads all variables"),
            id(type(os.environ).__len__.__code__): lambda _: self._refuse("reads all variables"),
            id(type(os.PathLike).register.__code__): self._on_register,
        }
        if is_standard_module("logging") and (logging := self._old.get("logging")):
            self._special[id(logging.Manager.getLogger.__code__)] = self._on_logger

    def run(self, name: str) -> Findings:
        hook.intercept(self._around_load)
        real_import = builtins.__import__

        def noted_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            package = globals.get("__package__") if level else None
            self._ask(importlib.util.resolve_name("." * level + name, package), fromlist or ())
            return real_import(name, globals, locals, fromlist, level)

        noted_import.__code__ = noted_import.__code__.replace(co_filename="<frozen importlib._bootstrap>")
        vars(builtins)["__import__"] = noted_import
        sys.addaudithook(self._on_audit)
        sys.setprofile(self._on_event)
        real_import(name)
        sys.setprofile(None)
        self._child.stop_noting_files()
        return self._findings()

    def _refuse(self, what: str) -> NoReturn:
        self._child.end(refusal=f"it {what}")

    def _around_load(self, real: hook.Load) -> hook.Load:
        def load(name: str, import_: Any) -> Any:
            self._ask(name, ())
            self._loading.append(name)
            self._child.tell(loading=self._loading)
            try:
                return real(name, import_)
            finally:
                self._loading.pop()
                self._child.tell(loading=self._loading)

        return load

    def _ask(self, name: str, members: Any) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and (logs.is_ours(frame.f_code.co_filename) or frame.f_globals.get("__name__") == "importlib"):
            frame = frame.f_back
        asked = self._asked[id(frame.f_globals) if frame else 0]
        asked.update(full for member in members if (full := f"{name}.{member}") in self._old)
        if ALL in members:
            self._starred.add(name)
        asked.update(_with_parents(name))

    def _on_event(self, frame: FrameType, event: str, function: Any) -> None:
        if self._ours:
            if event == "return" and frame is self._ours:
                self._ours = None
        elif event == "call":
            if (file := frame.f_code.co_filename)[:1] == "/" and logs.is_ours(file):
                self._on_stand_in(frame)
                self._ours = frame
                return
            self._codes[id(frame.f_code)] = frame.f_code, frame.f_globals
            if special := self._special.get(id(frame.f_code)):
                special(frame)
        elif event == "c_call":
            owner = function.__self__
            if function.__name__ in _CLOCKS and _takes_only_the_year(frame):
                self._probes.update(_CLOCKS[function.__name__])
            elif type(owner) is ModuleType:
                if function not in self._natives and not logs.is_ours(frame.f_code.co_filename):
                    self._on_function(frame, owner.__name__, function)
            else:
                self._on_method(frame, owner, function.__name__)

    def _on_method(self, frame: FrameType, owner: object, name: str) -> None:
        if name in _IN_LOCAL_TIME:
            self._variables.add("TZ")
        elif name in _FORBIDDEN_METHODS or name == "set" and type(owner) is ContextVar:
            self._refuse(f"calls {name}")
        elif name in _UNSEEN and owner.__module__ in self._old and not is_standard(frame.f_code.co_filename):
            self._refuse(f"calls {name} on an object of another module")

    def _on_stand_in(self, frame: FrameType) -> None:
        name = frame.f_code.co_name
        if name in _FORBIDDEN_METHODS or name in ("seed", "setstate") and frame.f_locals.get("self") is random._inst:
            self._refuse(f"calls {name}")

    def _on_function(self, frame: FrameType, module: str, function: Any) -> None:
        name, standard = f"{module}.{function.__name__}", is_standard(frame.f_code.co_filename)
        if name in PROBES:
            self._probes.add(name)
        elif name == "_warnings.warn":
            self._probes.add("warnings.filters")
        elif name in _STANDARD_ONLY and standard:
            return
        elif module == "time" and self._loading[-1] == frame.f_globals.get("__name__") == "logging":
            # The unit sets logging's start time again.
            return
        elif (
            name in _FORBIDDEN
            or name not in _HARMLESS
            and module not in _PURE
            and (module in self._old or module in _SHARED)
        ):
            self._refuse(f"calls {name}")
        self._natives.add(function)

    def _on_variable(self, frame: FrameType) -> None:
        self._variables.add(os.fsdecode(frame.f_locals["key"]))

    def _on_logger(self, frame: FrameType) -> None:
        self._loggers.update(_with_parents(str(frame.f_locals["name"])))

    def _on_register(self, frame: FrameType) -> None:
        if all(frame.f_locals[role].__module__ in self._old for role in ("cls", "subclass")):
            if not issubclass(frame.f_locals["subclass"], frame.f_locals["cls"]):
                self._refuse("registers another module's class as a subclass")

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.bind" and not (type(arguments[1]) is tuple and arguments[1][1] == 0):
            self._refuse("takes a port")
        if event in ("sqlite3.connect", "sys.addaudithook") or event.startswith("ctypes.dl"):
            if not self._ours:
                self._refuse(f"uses {event}")

    def _findings(self) -> Findings:
        reads: defaultdict[str, set[str]] = defaultdict(set, sys={"path", "meta_path", "path_hooks"})
        by_globals: defaultdict[int, set[str]] = defaultdict(set)
        sought: set[str] = set()
        for code, scope in self._codes.values():
            old = self._old_globals.get(id(scope), "")
            if logs.is_ours(code.co_filename) or old.partition(".")[0] in MACHINERY and is_standard_module(old):
                continue
            strings = set(_strings(code.co_consts))
            names = {*code.co_names, *filter(str.isidentifier, strings)}
            by_globals[id(scope)] |= names
            if old:
                reads[old] |= names
            if "loggerDict" in names and scope.get("__name__") != "logging":
                self._loggers.add(ALL)
            if {"sys", "modules"} <= set(code.co_names) and is_own_file(code.co_filename):
                self._refuse("looks at sys.modules")
            if "modules" in names:
                sought |= {text for text in strings if text.replace(".", "_").isidentifier()}
            if not is_standard(code.co_filename) and self._asks_for_host(code, names):
                self._refuse("reads the host name")
        mentioned = set().union(*by_globals.values())
        for scope_id, asked in self._asked.items():
            names = by_globals.get(scope_id, mentioned)
            for name in asked & self._old.keys():
                reads[name] |= names
                if names & _REFLECTION and is_own_file(_globals(self._old[name]).get("__file__")):
                    reads[name].add(ALL)
        for name in self._starred & self._old.keys():
            reads[name].add(ALL)
        for name in sought & self._old.keys():
            reads[name] |= mentioned
        asked = set().union(*self._asked.values())
        new = {name: _globals(module) for name, module in sys.modules.items() if name not in self._old}
        for parent, _, child in (name.rpartition(".") for name in asked | new.keys()):
            if parent in self._old:
                reads[parent] |= {"__path__", child}
        if "warnings.filters" in self._probes:
            reads["warnings"] |= {"filters", "showwarning"}
        if "decimal" in reads or "_decimal" in reads:
            self._probes.add("_decimal.getcontext")
        files = (scope.get("__file__") for scope in new.values())
        return Findings(
            reads={name: list(names) for name, names in reads.items() if _globals(self._old[name])},
            mentioned=list(mentioned),
            asked=list(asked),
            sought=list(sought),
            loggers=list(self._loggers),
            variables=list(self._variables),
            probes=list(self._probes & PROBES.keys()),
            natives=[file for file in files if isinstance(file, str) and file.endswith(".so")],
        )

    def _asks_for_host(self, code: CodeType, names: set[str]) -> bool:
        return "uname" in code.co_names or {"platform", "node"} <= names


def _takes_only_the_year(frame: FrameType) -> bool:
    """Whether the call that is under way is like `time.localtime().tm_year`."""
    later = (step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
    step = next(later)
    # Python 3.11 can make the call one instruction early.
    if step.opname == "CALL" and frame.f_code.co_code[frame.f_lasti] == dis.opmap.get("PRECALL"):
        step = next(later)
    return step.opname == "LOAD_ATTR" and step.argval in ("tm_year", "year")


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def _globals(module: object) -> dict[str, Any]:
    """Asking a lazy module for an attribute would load it."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _strings(constants: Any) -> Iterator[str]:
    for constant in constants:
        if type(constant) is str:
            yield constant
        elif type(constant) in (tuple, frozenset):
            yield from _strings(constant)
