"""The types of compiled values, and how inference widens them."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count

MAX_DEPTH = 7
MAX_TUPLE = 32


class Unsupported(Exception):
    """The code, with these types, cannot be compiled exactly."""

    line = 0


class Endless(Unsupported):
    """Inference cannot finish. Unlike other refusals, wider types in a later pass cannot lift this one."""


@dataclass(frozen=True)
class Scalar:
    name: str
    ll: str


INT = Scalar("int", "i64")
FLOAT = Scalar("float", "double")
BOOL = Scalar("bool", "i1")
NONE = Scalar("None", "i1")
# A string of length one.
CHAR = Scalar("char", "i32")
NP_FLOAT = Scalar("float64", "double")
NP_INT = Scalar("int64", "i64")
NP_BOOL = Scalar("bool_", "i1")
SCALARS = (INT, FLOAT, BOOL, NONE, CHAR, NP_FLOAT, NP_INT, NP_BOOL)
# Points to a variable that nested functions share. Its family is kept apart, as a function's variable may hold itself.
CELL = Scalar("cell", "ptr")


class Seq:
    """A family of containers. Two families become one when a variable can hold either.

    So objects of different families are never the same object, which the optimiser is told.

    The kinds are `list`, `tuple` (of any length), `deque`, `str`, `bytes`, `array` (NumPy's), `packed` (`array.array`
    and `bytearray`), `dict`, `set` and `cell`. The variant names the class where a kind has several. The item of a dict
    or set is an entry, as tables.py describes.
    """

    ll = "ptr"
    _numbers = count(1)

    def __init__(self, kind: str, item: "Type", ndim: int = 1, variant: str = "") -> None:
        self.kind = kind
        self.variant = variant
        self.ndim = ndim
        self._number = next(self._numbers)
        self._item = item
        self.changes = False
        self._merged: Seq | None = None

    @property
    def root(self) -> "Seq":
        return self._merged.root if self._merged else self

    @property
    def item(self) -> "Type":
        return self.root._item

    @property
    def written(self) -> bool:
        """Whether the code may change a member after making it."""
        return self.root.changes

    @property
    def number(self) -> int:
        return self.root._number

    @property
    def name(self) -> str:
        return f"{self.kind}{self.number}"


@dataclass(frozen=True)
class Tuple:
    """Its items, and then the object that it was copied from, or null. The interpreter gets that object back."""

    items: tuple["Type", ...]

    @property
    def name(self) -> str:
        return f"({','.join(item.name for item in self.items)})"

    @property
    def ll(self) -> str:
        return f"{{{', '.join([*(item.ll for item in self.items), 'ptr'])}}}"


@dataclass(frozen=True)
class Record:
    """A value with fixed parts that is no tuple: a range, a view of a dict, or something that can be called."""

    label: str
    items: tuple["Type", ...] = ()
    # What a call to it runs.
    target: Hashable = None

    @property
    def name(self) -> str:
        return self.label + Tuple(self.items).name

    @property
    def ll(self) -> str:
        return f"{{{', '.join(item.ll for item in self.items)}}}"


@dataclass(frozen=True)
class Union:
    """One of several types, told apart at run time: a tag, then a field for each member."""

    members: tuple["Type", ...]

    @property
    def name(self) -> str:
        return f"<{'|'.join(member.name for member in self.members)}>"

    @property
    def ll(self) -> str:
        return f"{{{', '.join(['i8', *(member.ll for member in self.members)])}}}"


Type = Scalar | Seq | Tuple | Record | Union
# The type of an expression that cannot finish, and of the items of a list that stays empty.
NEVER = Union(())
# These never change and their items have one type, so one family does for all.
STR = Seq("str", CHAR)
BYTES = Seq("bytes", INT)
RANGE = Record("range", (INT, INT, INT))
TEXTS = (CHAR, STR)
VIEWS = ("dict_keys", "dict_values", "dict_items")


def members(kind: Type) -> tuple[Type, ...]:
    return kind.members if isinstance(kind, Union) else (kind,)


def parts(kind: Type) -> tuple[Type, ...]:
    if isinstance(kind, Seq):
        return (kind.item,)
    if isinstance(kind, Tuple | Record):
        return kind.items
    return kind.members if isinstance(kind, Union) else ()


def label(kind: Type) -> str:
    """What tells the members of a union apart, in words that a user can read."""
    if isinstance(kind, Seq):
        return f"{kind.ndim}-D {kind.item.name} array" if kind.kind == "array" else kind.variant or kind.kind
    if isinstance(kind, Record):
        return kind.label
    return f"{len(kind.items)}-tuple" if isinstance(kind, Tuple) else "str" if kind is CHAR else kind.name


def is_a(kind: Type, *names: str) -> bool:
    """Whether it is a container of one of these kinds. One character is a `str`, and every tuple a `tuple`."""
    if isinstance(kind, Seq):
        return kind.kind in names
    return ("tuple" if isinstance(kind, Tuple) else label(kind)) in names


def is_list(kind: Type) -> bool:
    return is_a(kind, "list")


def on_heap(kind: Type) -> bool:
    return isinstance(kind, Seq) or kind is CELL or any(map(on_heap, parts(kind)))


def is_mutable(kind: Type) -> bool:
    """Whether code that is given a value of this type could change something through it."""
    return kind is CELL or (isinstance(kind, Seq) and kind not in (STR, BYTES)) or any(map(is_mutable, parts(kind)))


def check_depth(kind: Type, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise Endless("nests lists or tuples without a fixed depth")
    for part in parts(kind):
        check_depth(part, depth + (not isinstance(kind, Union)))


class Inference:
    """Widens types, and notes that it did: code is generated again and again until a pass changes nothing."""

    def __init__(self) -> None:
        self.changed = False

    def join(self, a: Type, b: Type) -> Type:
        if a is b:
            return a
        joined = {label(member): member for member in members(a)}
        for member in members(b):
            joined[label(member)] = self._merge(joined.get(label(member), member), member)
        ordered = tuple(joined[key] for key in sorted(joined))
        return ordered[0] if len(ordered) == 1 else Union(ordered)

    def _merge(self, a: Type, b: Type) -> Type:
        if isinstance(a, Tuple) and isinstance(b, Tuple):
            return Tuple(tuple(map(self.join, a.items, b.items)))
        if isinstance(a, Record) and isinstance(b, Record):
            return Record(a.label, tuple(map(self.join, a.items, b.items)), a.target)
        if a is CHAR:
            return b
        if isinstance(a, Seq) and isinstance(b, Seq) and a.root is not b.root:
            # The older family's name lasts, so that what is keyed by it settles.
            a, b = (a, b) if a.number < b.number else (b, a)
            item = b.item
            a.root.changes |= b.written
            b.root._merged = a.root
            self.changed = True
            self.hold(a, item)
        return a

    def widen(self, old: Type, new: Type) -> Type:
        joined = self.join(old, new)
        check_depth(joined)
        self.changed |= joined.name != old.name
        return joined

    def hold(self, family: Seq, item: Type) -> None:
        """Let the family's lists hold `item`."""
        widened = self.widen(family.item, item)
        family.root._item = widened
        check_depth(family)
