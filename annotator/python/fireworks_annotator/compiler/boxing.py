"""Makes Python objects of compiled code's values."""

import sys
from collections import Counter, defaultdict, deque

from . import classes, kinds, layouts, ledger, sequences, tables
from .ir import Builder, Value, constant
from .kinds import BOOL, BYTES, FLOAT, INT, NONE, NP_BOOL, NP_FLOAT, NP_INT, RANGE, STR, Record, Seq, Tuple, Type, Union
from .layouts import ITEMS, PAYLOAD, call, checked, element, held, made, matches, peek, poke, reference, release
from .runtime import ORIGIN, OWNED
from .sequences import COUNT, FILL, FINGER, field

_OBJECT = kinds.Scalar("object", "ptr")


def _has_floats(kind: Type) -> bool:
    """An array's items do not count, since they are no objects."""
    is_array = kinds.is_a(kind, "array", "packed")
    return kind in (FLOAT, NP_FLOAT) or (not is_array and any(map(_has_floats, kinds.parts(kind))))


def refuse_nan(b: Builder, value: Value) -> Value:
    """Trip if `box` would make a NaN. One is equal only to the very same object, and compiled code has lost that."""
    kind = value.type
    if not _has_floats(kind):
        pass
    elif isinstance(kind, Union):
        b.dispatch(lambda member: refuse_nan(b, member), value)
    elif isinstance(kind, Tuple | Record):
        for item in b.unpack(value):
            refuse_nan(b, item)
    elif isinstance(kind, Seq):
        with b.when(b.op(f"icmp eq ptr {peek(b, 'ptr', value.ll, ORIGIN)}, null")):
            refuse_nan_items(b, value)
    else:
        b.guard(b.op(f"fcmp uno {value}, 0.0"), "domain")
    return constant(None)


def refuse_nan_items(b: Builder, seq: Value) -> None:
    if _has_floats(seq.type) and kinds.is_a(seq.type, "dict", "set"):
        with tables.each_entry(b, seq) as at:
            refuse_nan(b, sequences.load(b, seq, at))
    elif _has_floats(seq.type):
        with b.repeat(sequences.length(b, seq)) as at:
            refuse_nan(b, sequences.load(b, seq, at))


def stands_for(b: Builder, pointer: str, value: Value) -> Value:
    """Whether an object that was copied in has exactly this type and value."""
    kind = value.type
    if isinstance(kind, Union):
        return b.dispatch(lambda member: stands_for(b, pointer, member), value)
    if isinstance(kind, Seq) and kind is not STR:
        return Value(BOOL, b.op(f"icmp eq ptr {pointer}, {peek(b, 'ptr', value.ll, ORIGIN)}"))
    if not isinstance(kind, Tuple) and kind not in (INT, FLOAT, NP_INT, NP_FLOAT, BOOL, NONE, STR):
        return constant(False)
    same, otherwise = b.alloca("i1", "false"), b.label()
    matches(b, kind, pointer, otherwise)
    if isinstance(kind, Tuple):
        for at, item in enumerate(b.unpack(value)):
            b.leave_unless(stands_for(b, peek(b, "ptr", pointer, ITEMS + 8 * at), item).ll, otherwise)
    elif kind is STR:
        text = box(b, value)
        order = b.op(f"call i32 @PyUnicode_Compare(ptr {pointer}, ptr {text})")
        release(b, text)
        b.leave_if(b.op(f"icmp ne i32 {order}, 0"), otherwise)
    elif kind is not NONE:
        pair = [layouts.number(b, kind, pointer), value]
        ll = "i1" if kind is BOOL else "i64"
        theirs, ours = (b.op(f"bitcast {number} to {ll}") for number in pair)
        b.leave_unless(b.op(f"icmp eq {ll} {theirs}, {ours}"), otherwise)
    b.do(f"store i1 true, ptr {same}")
    b.start(otherwise)
    return Value(BOOL, b.op(f"load i1, ptr {same}"))


def _box_item(b: Builder, item: Value, former: str | None, at: str) -> str:
    """A new reference for a list's item. If the list `former` has the same value there, it is to that very object."""
    if former is None:
        return box(b, item)
    boxed, fresh, done = b.alloca("ptr"), b.label(), b.label()
    b.leave_unless(b.op(f"icmp slt i64 {at}, {peek(b, 'i64', former, PAYLOAD)}"), fresh)
    cell = b.op(f"getelementptr ptr, ptr {peek(b, 'ptr', former, ITEMS)}, i64 {at}")
    old = b.op(f"load ptr, ptr {cell}")
    b.leave_unless(stands_for(b, old, item).ll, fresh)
    b.do(f"store ptr {held(b, old)}, ptr {boxed}")
    b.jump(done)
    b.start(fresh)
    b.do(f"store ptr {box(b, item)}, ptr {boxed}")
    b.start(done)
    return b.op(f"load ptr, ptr {boxed}")


def box(b: Builder, value: Value) -> str:
    """A new reference to the Python object for `value`."""
    kind = value.type
    if isinstance(kind, Union):
        boxed = b.dispatch(lambda member: Value(_OBJECT, box(b, member)), value)
        return b.coerce(boxed, _OBJECT).ll
    if isinstance(kind, Seq):
        return b.op(
            f"call ptr {b.define(f'box.{kind.name}', 'ptr', 'ptr %seq', lambda b: _copy_out(b, kind))}({value})"
        )
    if isinstance(kind, Tuple):
        fresh = made(b, f"PyTuple_New(i64 {len(kind.items)})")
        for at, item in enumerate(b.unpack(value)):
            poke(b, f"ptr {box(b, item)}", fresh, ITEMS + 8 * at)
        return fresh
    if kind == RANGE:
        return checked(b, call(b, range, [box(b, bound) for bound in b.unpack(value)]))
    if isinstance(kind, Record):
        if kind.items:
            raise kinds.Unsupported(f"hands {kind.label} to the interpreter")
        return reference(b, b.module.function(kind.target))
    if kind in (NP_FLOAT, NP_INT):
        plain = box(b, Value(FLOAT if kind is NP_FLOAT else INT, value.ll))
        return checked(b, call(b, classes.of(kind), [plain]))
    if kind in (BOOL, NP_BOOL, NONE):
        pair = (
            (classes.numpy().True_, classes.numpy().False_)
            if kind is NP_BOOL
            else (True, False)
            if kind is BOOL
            else (None, None)
        )
        yes, no = map(b.module.address, pair)
        return held(b, b.op(f"select {value}, ptr {yes}, ptr {no}"))
    maker = {"int": "PyLong_FromLong", "float": "PyFloat_FromDouble", "char": "PyUnicode_FromOrdinal"}[kind.name]
    return made(b, f"{maker}({value})")


def copy_array(b: Builder, seq: Value, target: str, source: str) -> None:
    size = b.op(f"shl i64 {sequences.total(b, seq)}, 3")
    b.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {size}, i1 false)")


def _copy_out(b: Builder, kind: Seq) -> None:
    origin = peek(b, "ptr", "%seq", ORIGIN)
    with b.when(b.op(f"icmp ne ptr {origin}, null")):
        b.end(f"ret ptr {held(b, origin)}")
    fresh = _new_object(b, Value(kind, "%seq"))
    remember(b, Value(kind, "%seq"), fresh)
    b.end(f"ret ptr {fresh}")


def remember(b: Builder, seq: Value, origin: str) -> None:
    """Note the object that `seq` stands for. Strings pass in and out during a call, so they keep theirs alive."""
    poke(b, f"ptr {origin}", seq.ll, ORIGIN)
    if seq.type in (STR, BYTES):
        poke(b, f"ptr {held(b, origin)}", seq.ll, OWNED)


def _new_object(b: Builder, seq: Value) -> str:
    kind, size = sequences.family(seq), sequences.length(b, seq)
    match kind.kind:
        case "str":
            ledger.charge(b, ledger.TEXT_OUT)
            ledger.charge_characters(b, size)
            return made(b, f"PyUnicode_FromKindAndData(i32 4, ptr {sequences.data(b, seq)}, i64 {size})")
        case "array":
            dtype = reference(b, classes.numpy().dtype(kind.item.name))
            empty = sys.modules["numpy._core.numeric"].empty
            fresh = checked(b, call(b, empty, [box(b, sequences.shape(b, seq)), dtype]))
            copy_array(b, seq, peek(b, "ptr", fresh, PAYLOAD), sequences.data(b, seq))
            return fresh
        case "bytes":
            return _new_bytes(b, seq, sequences.PACKINGS["bytearray"])
        case "packed":
            code = [] if kind.variant == "bytearray" else [reference(b, layouts.typecode(kind))]
            return checked(b, call(b, classes.of(kind), [*code, _new_bytes(b, seq, sequences.PACKINGS[kind.variant])]))
        case "dict":
            return _new_dict(b, seq)
        case "set":
            return new_set(b, seq)
        case "deque":
            return checked(b, call(b, deque, [new_list(b, seq)]))
    return new_list(b, seq)


def new_list(b: Builder, seq: Value, former: str | None = None) -> str:
    """A list of the items, or a tuple if `seq` is one."""
    size, is_tuple = sequences.length(b, seq), kinds.is_a(seq.type, "tuple")
    fresh = made(b, f"Py{'Tuple' if is_tuple else 'List'}_New(i64 {size})")
    items = field(b, fresh, ITEMS) if is_tuple else peek(b, "ptr", fresh, ITEMS)
    with b.repeat(size) as at:
        b.do(f"store ptr {_box_item(b, sequences.load(b, seq, at), former, at)}, ptr {element(b, 'ptr', items, at)}")
    return fresh


def _new_bytes(b: Builder, seq: Value, packing: tuple[str, bool]) -> str:
    size, ll = sequences.length(b, seq), packing[0]
    amount = b.op(f"ptrtoint ptr {element(b, ll, 'null', size)} to i64")
    fresh = made(b, f"PyBytes_FromStringAndSize(ptr null, i64 {amount})")
    items, _ = layouts.raw_items(b, BYTES, fresh)
    with b.repeat(size) as at:
        raw = sequences.narrowed(b, packing, sequences.load(b, seq, at))
        b.do(f"store {ll} {raw}, ptr {element(b, ll, items, at)}")
    return fresh


def _new_dict(b: Builder, table: Value) -> str:
    kind = sequences.family(table)
    if kind.variant == "Counter":
        fresh = checked(b, call(b, dict.__new__, [reference(b, Counter)]))
    elif kind.variant:
        fresh = checked(b, call(b, defaultdict, [reference(b, layouts.factory(kind))]))
    else:
        fresh = made(b, "PyDict_New()")
    with tables.each_entry(b, table) as at:
        put(b, fresh, *(box(b, tables.load(b, table, at, part)) for part in (tables.KEY, tables.VALUE)))
    return fresh


def put(b: Builder, target: str, key: str, value: str) -> None:
    """Add to a new dict, giving up the key and the value."""
    ledger.charge(b, ledger.ENTRY)
    failed = b.op(f"icmp ne i32 {b.op(f'call i32 @PyDict_SetItem(ptr {target}, ptr {key}, ptr {value})')}, 0")
    checked(b, b.op(f"select i1 {failed}, ptr null, ptr {target}"))
    release(b, key)
    release(b, value)


def new_set(b: Builder, table: Value) -> str:
    """A set with the very same table. Adding the keys one by one could give it another order."""
    size = sequences.length(b, table)
    fresh = made(b, f"Py{'Frozen' * bool(sequences.family(table).variant)}Set_New(ptr null)")
    with b.when(b.op(f"icmp ne i64 {size}, {tables.SMALL}")):
        poke(b, f"ptr {made(b, f'PyMem_Calloc(i64 {size}, i64 16)')}", fresh, layouts.SET_TABLE)
        poke(b, f"i64 {b.op(f'sub i64 {size}, 1')}", fresh, layouts.SET_MASK)
    ledger.charge(b, ledger.ENTRY // 4, size)
    slots = peek(b, "ptr", fresh, layouts.SET_TABLE)
    with b.repeat(size) as at:
        slot, code = element(b, "[2 x i64]", slots, at), tables.load(b, table, at, tables.CODE)
        poke(b, str(code), slot, 8)
        with b.when(b.op(f"icmp eq {code}, -1")):
            poke(b, f"ptr {b.op('load ptr, ptr @_PySet_Dummy')}", slot, 0)
        with b.when(tables.is_taken(b, table, at)):
            poke(b, f"ptr {box(b, tables.load(b, table, at, tables.KEY))}", slot, 0)
    for ours, theirs in ((FILL, layouts.SET_FILL), (COUNT, layouts.SET_USED), (FINGER, layouts.SET_FINGER)):
        poke(b, f"i64 {sequences.read(b, table, ours)}", fresh, theirs)
    return fresh
