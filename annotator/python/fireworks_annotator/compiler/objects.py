"""Copies Python objects into compiled code's memory. boxing.py and writeback.py have the way back.

A sequence remembers the object that it came from. So an argument that is returned is still the caller's object, two
references to one list stay one list, and changes can be written back.
"""

from collections import deque

from . import classes, kinds, layouts, ledger, sequences, tables, writeback
from .boxing import box, copy_array, refuse_nan, remember
from .ir import Builder, Merge, Value, constant
from .kinds import CHAR, INT, NP_BOOL, RANGE, Record, Seq, Tuple, Type
from .layouts import ALLOCATED, ITEMS, PAYLOAD, TYPE, call, element, held, is_object, made, matches, peek, poke
from .runtime import COLUMNS, FAMILY, LENGTH, MEMORY_LIMIT, ORIGIN, OWNED, STAGED, SYNC
from .sequences import COUNT, FILL, FINGER, field
from .writeback import written

__all__ = ["box", "call", "new_array", "peek", "refuse_nan", "unbox", "written"]

_CONTIGUOUS, _OWNS_DATA, _WRITEABLE = 0x1, 0x4, 0x400
_MAXLEN = vars(deque)["maxlen"].__get__


def unbox(b: Builder, kind: Type, pointer: str, *, in_list: bool = False, mismatch: str = "signature") -> Value:
    merge = Merge(b)
    for member in kinds.members(kind):
        # These only ever arise inside compiled code.
        if member not in (CHAR, NP_BOOL) and not kinds.is_a(member, *kinds.VIEWS):
            otherwise = b.label()
            matches(b, member, pointer, otherwise)
            merge.add(b.coerce(_unbox_plain(b, member, pointer, in_list), kind))
            b.start(otherwise)
    b.trip(mismatch)
    return b.coerce(merge.result(), kind)


def _unbox_plain(b: Builder, kind: Type, pointer: str, in_list: bool) -> Value:
    if isinstance(kind, Tuple):
        items = [unbox(b, item, peek(b, "ptr", pointer, ITEMS + 8 * at)) for at, item in enumerate(kind.items)]
        return b.with_origin(b.pack(items), pointer)
    if isinstance(kind, Seq):
        copy = b.define(f"unbox.{kind.name}", "ptr", "ptr %object, i1 %sole", lambda inner: _copy_in(inner, kind))
        b.module.allocations += 1
        # A list's item with one reference cannot be met again, so it need not be remembered.
        sole = b.op(f"icmp eq i64 {peek(b, 'i64', pointer, 0)}, 1") if in_list else "false"
        return Value(kind, b.op(f"call ptr {copy}(ptr {pointer}, i1 {sole})"))
    if kind == RANGE:
        return b.pack([unbox(b, INT, peek(b, "ptr", pointer, PAYLOAD + 8 * at)) for at in range(3)], RANGE)
    if isinstance(kind, Record):
        return b.pack([unbox(b, owner, peek(b, "ptr", pointer, layouts.METHOD_SELF)) for owner in kind.items], kind)
    return layouts.number(b, kind, pointer)


def _copy_in(b: Builder, kind: Seq) -> None:
    copy = {"array": _array_in, "str": _text_in, "bytes": _raw_in, "packed": _raw_in, "dict": _dict_in, "set": _set_in}
    seq = copy.get(kind.kind, _items_in)(b, kind)
    if kind.written and kind.variant != "frozenset":
        poke(b, f"ptr {writeback.writer(b, kind)}", seq.ll, SYNC)
    b.end(f"ret {seq}")


def _adopt(b: Builder, kind: Seq, size: str, *, full: bool = True) -> Value:
    seq = sequences.allocate(b, kind, size, full=full)
    remember(b, seq, "%object")
    if kind.kind not in ("str", "bytes", "tuple"):
        with b.when(b.op("xor i1 %sole, true")):
            _share(b, seq, "%object")
    return seq


def _text_in(b: Builder, kind: Seq) -> Value:
    size = b.op("call i64 @PyUnicode_GetLength(ptr %object)")
    seq = _adopt(b, kind, size)
    ledger.charge(b, ledger.TEXT_IN)
    ledger.charge_characters(b, size)
    b.op(f"call ptr @PyUnicode_AsUCS4(ptr %object, ptr {sequences.data(b, seq)}, i64 {size}, i32 0)")
    return seq


def _raw_in(b: Builder, kind: Seq) -> Value:
    size = peek(b, "i64", "%object", PAYLOAD)
    seq = _adopt(b, kind, size)
    if kind.written:
        b.guard(b.op(f"icmp ne i64 {layouts.exports(b, kind, '%object')}, 0"), "alias")
    items, packing = layouts.raw_items(b, kind, "%object")
    with b.repeat(size) as at:
        raw = b.op(f"load {packing[0]}, ptr {element(b, packing[0], items, at)}")
        sequences.store(b, seq, at, sequences.widened(b, packing, raw))
    return seq


def _items_in(b: Builder, kind: Seq) -> Value:
    size, source = peek(b, "i64", "%object", PAYLOAD), "%object"
    seq = _adopt(b, kind, size)
    if kind.kind == "deque":
        limit = layouts.checked(b, call(b, _MAXLEN, [held(b, "%object")]))
        layouts.release(b, limit)
        b.guard(b.op(f"xor i1 {is_object(b, limit, None)}, true"), "domain")
        source = made(b, "PySequence_List(ptr %object)")
        poke(b, f"ptr {source}", seq.ll, OWNED)
    elif kind.written:
        # A list that is being sorted looks empty, and any write to it makes the sort fail.
        b.guard(b.op(f"icmp slt i64 {peek(b, 'i64', '%object', ALLOCATED)}, 0"), "alias")
    items = field(b, source, ITEMS) if kind.kind == "tuple" else peek(b, "ptr", source, ITEMS)
    with b.repeat(size) as at:
        item = b.op(f"load ptr, ptr {element(b, 'ptr', items, at)}")
        sequences.store(b, seq, at, unbox(b, kind.item, item, in_list=kind.kind == "list"))
    return seq


def _dict_in(b: Builder, kind: Seq) -> Value:
    size = peek(b, "i64", "%object", PAYLOAD)
    table = _adopt(b, kind, size)
    for counter in (COUNT, FINGER):
        sequences.write(b, table, counter, size)
    ledger.charge(b, ledger.ENTRY, size)
    position, *cells = b.alloca("i64", "0"), b.alloca("ptr"), b.alloca("ptr")
    with b.repeat(size) as at:
        b.op(f"call i32 @PyDict_Next(ptr %object, ptr {position}, ptr {cells[0]}, ptr {cells[1]})")
        key, value = (b.op(f"load ptr, ptr {cell}") for cell in cells)
        for part, pointer in ((tables.KEY, key), (tables.VALUE, value)):
            tables.store(b, table, at, part, unbox(b, tables.part_type(kind, part), pointer, in_list=True))
        # Only now is it certain that hashing runs none of the user's code.
        tables.store(b, table, at, tables.CODE, Value(INT, b.op(f"call i64 @PyObject_Hash(ptr {key})")))
    return table


def _set_in(b: Builder, kind: Seq) -> Value:
    table, size = _adopt(b, kind, "0", full=False), b.op(f"add i64 {peek(b, 'i64', '%object', layouts.SET_MASK)}, 1")
    tables.blank(b, table, size)
    ledger.charge(b, ledger.ENTRY // 4, size)
    for ours, theirs in ((FILL, layouts.SET_FILL), (COUNT, layouts.SET_USED), (FINGER, layouts.SET_FINGER)):
        sequences.write(b, table, ours, peek(b, "i64", "%object", theirs))
    slots = peek(b, "ptr", "%object", layouts.SET_TABLE)
    with b.repeat(size) as at:
        slot = element(b, "[2 x i64]", slots, at)
        key, code = peek(b, "ptr", slot, 0), Value(INT, peek(b, "i64", slot, 8))
        tables.store(b, table, at, tables.CODE, code)
        with b.when(b.op(f"and i1 {b.op(f'icmp ne ptr {key}, null')}, {b.op(f'icmp ne {code}, -1')}")):
            tables.store(b, table, at, tables.KEY, unbox(b, tables.part_type(kind, tables.KEY), key))
            tables.store(b, table, at, tables.VALUE, constant(True))
    return table


def _share(b: Builder, seq: Value, owner: str) -> None:
    """Return the copy that the object already has, if any. Two copies would do only if neither is written."""
    number = sequences.family(seq).number * (-1 if written(seq.type) else 1)
    poke(b, f"i64 {number}", seq.ll, FAMILY)
    first = b.op(f"call ptr @seen.swap(ptr {owner}, {seq})")
    with b.when(b.op(f"icmp ne ptr {first}, {seq.ll}")):
        theirs = peek(b, "i64", first, FAMILY)
        same_object = b.op(f"icmp eq ptr {peek(b, 'ptr', first, ORIGIN)}, %object")
        with b.when(b.op(f"and i1 {same_object}, {b.op(f'icmp eq i64 {theirs}, {number}')}")):
            # The new copy is still the latest allocation.
            b.do("call void @seq.drop(ptr @chain)")
            b.end(f"ret ptr {first}")
        b.guard("true" if number < 0 else b.op(f"icmp slt i64 {theirs}, 0"), "alias")


def _lacks(b: Builder, array: str, flags: int) -> str:
    return b.op(f"icmp ne i32 {b.op('and i32 ' + peek(b, 'i32', array, layouts.ARRAY_FLAGS) + f', {flags}')}, {flags}")


def _array_in(b: Builder, kind: Seq) -> Value:
    b.module.uses_numpy = True
    b.guard(_lacks(b, "%object", _CONTIGUOUS | (_WRITEABLE if kind.written else 0)), "signature")
    shape = peek(b, "ptr", "%object", layouts.ARRAY_SHAPE)
    sizes = [peek(b, "i64", shape, 8 * axis) for axis in range(kind.ndim)]
    seq = new_array(b, kind, sizes)
    poke(b, "ptr %object", seq.ll, ORIGIN)
    # Views overlap through the array that owns their memory. Memory that no array owns cannot be followed.
    owner = b.alloca("ptr", "%object")
    with b.when(_lacks(b, "%object", _OWNS_DATA)):
        base = peek(b, "ptr", "%object", layouts.ARRAY_BASE)
        b.guard(b.op(f"icmp eq ptr {base}, null"), "alias")
        b.guard(b.op(f"xor i1 {is_object(b, peek(b, 'ptr', base, TYPE), classes.numpy().ndarray)}, true"), "alias")
        b.guard(_lacks(b, base, _OWNS_DATA), "alias")
        b.do(f"store ptr {base}, ptr {owner}")
    _share(b, seq, b.op(f"load ptr, ptr {owner}"))
    copy_array(b, seq, sequences.data(b, seq), peek(b, "ptr", "%object", PAYLOAD))
    if kind.written:
        before = new_array(b, kind, sizes)
        copy_array(b, seq, sequences.data(b, before), sequences.data(b, seq))
        poke(b, f"ptr {before.ll}", seq.ll, STAGED)
    return seq


def new_array(b: Builder, kind: Seq, sizes: list[str]) -> Value:
    for size in sizes:
        b.guard(b.op(f"icmp ugt i64 {size}, {MEMORY_LIMIT}"), "memory")
    seq = sequences.allocate(b, kind, b.op(f"mul i64 {sizes[0]}, {[*sizes, '1'][1]}"), full=False)
    for offset, size in zip((LENGTH, COLUMNS), sizes, strict=False):
        sequences.write(b, seq, offset, size)
    return seq
