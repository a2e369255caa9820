"""Parts of Python's library, written in the subset that compiles. These are compiled and never interpreted.

All files share one namespace. A `raise` trips a guard, so the user sees CPython's own exception. A test with
`isinstance` or `type` is decided when the function is compiled.

A function named `module_function` or `class_method` is what the action's calls to that name run. Its parameters are the
library's, and these annotations say what the compiler does to an argument first:

    int, str, bool, list[Any]   any other type is not compiled
    Container                   must be iterable, and no iterator
    Items                       must be iterable; an iterator is made a list
    Iterable[Any]               for a generator: any iterable, to be looped over once
    Pool                        for a generator: any iterable, which is copied to a list at the call

This file declares the primitives, which compiler/primitives.py implements. None of them checks a position.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

Container: TypeAlias = Any
Items: TypeAlias = Any
Pool: TypeAlias = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])

if TYPE_CHECKING:

    def shared(function: _Function) -> _Function:
        """Compile it once for each set of types, and not once for each call."""

    def apart(function: _Function) -> _Function:
        """Like `shared`, and never copy it into a caller: it is large, or seldom runs."""

    def same(a: Any, b: Any) -> bool:
        """Equality as containers test it."""

    def identical(a: Any, b: Any) -> bool:
        """Whether two containers are one."""

    def hash_of(key: Any) -> int: ...
    def scatter(code: int) -> int:
        """A number that is not negative, whose low bits depend on most bits of a hash."""

    def unsigned_shift(number: int, bits: int) -> int: ...
    def draw() -> int:
        """The next 32 bits of `random`."""

    def ask(name: str, *arguments: Any) -> Any:
        """Have CPython run a function of compiler/delegation.py."""

    def charge_slots(items: Any, work: str) -> None:
        """If they are a set, note in the ledger what going through all of it loses."""

    def check_sortable(items: Any) -> None: ...
    def counter(container: Any, name: str) -> int: ...
    def set_counter(container: Any, name: str, value: int) -> None: ...
    def empty(model: Any, capacity: int) -> Any:
        """A new container of the same class."""

    def new(kind: str) -> Any: ...
    def new_dict() -> Any: ...
    def new_text(capacity: int) -> Any: ...
    def put(items: Any, item: Any) -> None:
        """Append to a sequence that nothing else can see yet."""

    def at(items: Any, position: int) -> Any: ...
    def set_at(items: Any, position: int, item: Any) -> None: ...
    def touch(container: Any) -> None:
        """Note a change, which may have to be written back to the caller's object."""

    def shorten(items: Any, size: int) -> None: ...
    def drop_first(items: Any) -> None: ...
    def add_first(items: Any) -> None:
        """Take one place of the room before the first item."""

    def reserve(items: Any, capacity: int, front: int) -> None: ...
    def blank(table: Any, size: int) -> None: ...
    def add_entry(table: Any) -> None: ...
    def entry(table: Any, position: int, part: str) -> Any: ...
    def set_entry(table: Any, position: int, part: str, value: Any) -> None: ...
    def slots(table: Any) -> Any: ...
    def set_slots(table: Any, index: list[int]) -> None: ...
    def missing(table: Any) -> Any:
        """What a defaultdict's factory returns."""
