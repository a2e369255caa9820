"""The memory of dicts and sets. The prelude has their algorithms.

Both are sequences of entries: a key's hash, the key and a value. A dict's entries are in the order of insertion, and
the list at its LINK finds them by hash. A set's entries are CPython's table, slot for slot, so that its order is
CPython's. There the value says whether the slot is taken. A removed entry has the hash -1, which no key has.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from . import kinds, sequences
from .ir import Builder, Value
from .kinds import BOOL, INT, NEVER, Seq, Tuple, Type
from .runtime import LENGTH, LINK

CODE, KEY, VALUE = range(3)
# The size of an empty set's table.
SMALL = 8


def entry(key: Type, value: Type) -> Tuple:
    return Tuple((INT, key, value))


def part_type(kind: Seq, part: int) -> Type:
    return kinds.parts(kind.item)[part]


def new(b: Builder, kind: str, variant: str = "") -> Value:
    family = b.module.family(b.site, kind, entry(NEVER, BOOL if kind == "set" else NEVER), variant=variant)
    table = sequences.allocate(b, family, "0", full=False)
    if kind == "set":
        blank(b, table, str(SMALL))
    return table


def blank(b: Builder, table: Value, size: str) -> None:
    """Give it `size` entries that are all zero."""
    sequences.write(b, table, LENGTH, "0")
    sequences.reserve(b, table, size)
    amount = b.op(f"mul i64 {size}, {sequences.item_size(sequences.family(table))}")
    b.do(f"call void @llvm.memset.p0.i64(ptr {sequences.data(b, table)}, i8 0, i64 {amount}, i1 false)")
    sequences.write(b, table, LENGTH, size)


def _place(b: Builder, table: Value, position: str, part: int) -> str:
    kind = sequences.family(table)
    address = b.op(f"getelementptr inbounds {kind.item.ll}, ptr {sequences.data(b, table)}, i64 {position}, i32 {part}")
    return f"ptr {address}, {b.module.region(kind.name)}"


def load(b: Builder, table: Value, position: str, part: int) -> Value:
    kind = part_type(sequences.family(table), part)
    b.module.reads.append(sequences.family(table))
    return Value(kind, b.op(f"load {kind.ll}, {_place(b, table, position, part)}"))


def store(b: Builder, table: Value, position: str, part: int, value: Value) -> None:
    kind = sequences.family(table)
    b.module.hold(kind, entry(*(value.type if part == at else NEVER for at in (KEY, VALUE))))
    b.do(f"store {b.coerce(value, part_type(kind, part))}, {_place(b, table, position, part)}")


def is_taken(b: Builder, table: Value, position: str) -> str:
    if kinds.is_a(table.type, "set"):
        return load(b, table, position, VALUE).ll
    return b.op(f"icmp ne {load(b, table, position, CODE)}, -1")


@contextmanager
def each_entry(b: Builder, table: Value) -> Iterator[str]:
    """A loop over the positions of the entries that are in use."""
    with b.repeat(sequences.length(b, table)) as position, b.when(is_taken(b, table, position)):
        yield position


def _link(b: Builder, table: Value) -> str:
    return f"ptr {sequences.field(b, table.ll, LINK)}, {b.module.region(f'{table.type.name}+{LINK}')}"


def slots(b: Builder, table: Value) -> Value:
    """A dict's index. There is one only while its FILL is above zero."""
    return Value(b.module.family("slots", "list", INT), b.op(f"load ptr, {_link(b, table)}"))


def set_slots(b: Builder, table: Value, index: Value) -> None:
    b.module.join(b.module.family("slots", "list", INT), index.type)
    b.do(f"store {index}, {_link(b, table)}")
