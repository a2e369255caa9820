"""The functions that the prelude declares in its `__init__.py`, which Python cannot express."""

from collections.abc import Callable

from . import classes, delegation, hashing, layouts, ledger, numbers, operators, sequences, strings, tables
from .ir import Builder, Value, constant
from .kinds import BOOL, INT, STR, is_a
from .runtime import CAPACITY, LENGTH, ORIGIN

_FIELDS = {
    "length": LENGTH,
    "capacity": CAPACITY,
    **dict(zip(("version", "count", "fill", "finger", "front", "removed"), sequences.COUNTERS, strict=True)),
}
_PARTS = {"code": tables.CODE, "key": tables.KEY, "value": tables.VALUE}


def _int(b: Builder, value: Value) -> str:
    return numbers.integer(b, value).ll


def _name(b: Builder, value: Value) -> str:
    return strings.literal(b, value) or ""


def _identical(b: Builder, x: Value, y: Value) -> Value:
    """An object that the call does not change has a copy for each family in which it is reached."""
    ours, theirs = (layouts.peek(b, "ptr", seq.ll, ORIGIN) for seq in (x, y))
    copies = b.op(f"and i1 {b.op(f'icmp eq ptr {ours}, {theirs}')}, {b.op(f'icmp ne ptr {ours}, null')}")
    return Value(BOOL, b.op(f"or i1 {copies}, {b.op(f'icmp eq {x}, {y.ll}')}"))


def _empty(b: Builder, model: Value, capacity: Value) -> Value:
    if operators.is_table(model.type):
        return tables.new(b, sequences.family(model).kind, sequences.family(model).variant)
    return sequences.like(b, model, _int(b, capacity), full=False)


def _missing(b: Builder, table: Value) -> Value:
    name = classes.FACTORIES[sequences.family(table).variant]
    if name in ("dict", "set"):
        return tables.new(b, name)
    if name in ("list", "str"):
        return sequences.list_of(b, []) if name == "list" else strings.constant(b, "")
    return constant(classes.BUILT_IN[name]())


def _add_entry(b: Builder, table: Value) -> None:
    end = sequences.length(b, table)
    sequences.make_room(b, table, end)
    sequences.write(b, table, LENGTH, b.op(f"add nsw i64 {end}, 1"))


def _charge_slots(b: Builder, items: Value, work: Value) -> None:
    if is_a(items.type, "set"):
        ledger.charge(b, ledger.SLOT[_name(b, work)], sequences.length(b, items))


def _scatter(b: Builder, code: Value) -> Value:
    return Value(INT, b.op(f"lshr i64 {b.op(f'mul i64 {_int(b, code)}, {0x9E3779B97F4A7C15}')}, 32"))


# Each takes the builder and values, of which the first has a plain type. One that gives nothing gives the prelude None.
PRIMITIVES: dict[str, Callable[..., Value | None]] = {
    "same": operators.same,
    "identical": _identical,
    "hash_of": hashing.hash_of,
    "scatter": _scatter,
    "unsigned_shift": lambda b, x, bits: Value(INT, b.op(f"lshr i64 {_int(b, x)}, {_int(b, bits)}")),
    "draw": lambda b: Value(INT, b.op("call i64 @mt.next()")),
    "ask": lambda b, name, *values: delegation.delegate(b, _name(b, name), *values),
    "counter": lambda b, seq, name: Value(INT, sequences.read(b, seq, _FIELDS[_name(b, name)])),
    "set_counter": lambda b, seq, name, value: sequences.write(b, seq, _FIELDS[_name(b, name)], _int(b, value)),
    "empty": _empty,
    "new_dict": lambda b: tables.new(b, "dict"),
    "new_text": lambda b, capacity: sequences.allocate(b, STR, _int(b, capacity), full=False),
    "new": lambda b, kind: sequences.allocate(b, sequences.new_family(b, _name(b, kind)), "4", full=False),
    "put": sequences.push,
    "at": lambda b, seq, position: sequences.load(b, seq, _int(b, position)),
    "set_at": lambda b, seq, position, item: sequences.store(b, seq, _int(b, position), item),
    "touch": sequences.touch,
    "shorten": lambda b, seq, size: sequences.shorten(b, seq, _int(b, size)),
    "drop_first": lambda b, seq: sequences.shift(b, seq, 1),
    "add_first": lambda b, seq: sequences.shift(b, seq, -1),
    "reserve": lambda b, seq, capacity, front: sequences.reserve(b, seq, _int(b, capacity), _int(b, front)),
    "blank": lambda b, table, size: tables.blank(b, table, _int(b, size)),
    "charge_slots": _charge_slots,
    "add_entry": _add_entry,
    "entry": lambda b, table, position, part: tables.load(b, table, _int(b, position), _PARTS[_name(b, part)]),
    "set_entry": lambda b, table, position, part, value: tables.store(
        b, table, _int(b, position), _PARTS[_name(b, part)], value
    ),
    "slots": tables.slots,
    "set_slots": tables.set_slots,
    "missing": _missing,
    "check_sortable": lambda b, items: operators.require_sortable(sequences.family(items).item),
}
