"""Writes what a call has changed back to the objects that it was given."""

from collections import deque
from collections.abc import Callable

from . import kinds, layouts, sequences, tables
from .boxing import box, new_list, new_set, put, refuse_nan_items, stands_for
from .ir import Builder, Value
from .kinds import Seq, Type
from .layouts import ALLOCATED, ITEMS, PAYLOAD, abort_if, call, element, held, made, peek, poke, release
from .runtime import CHECK, COMMIT, ORIGIN, STAGE, STAGED
from .sequences import COUNT, REMOVED, VERSION, field


def written(kind: Type) -> bool:
    """Whether compiled code may change a value of this type, or anything in it."""
    return (isinstance(kind, Seq) and kind.written) or any(map(written, kinds.parts(kind)))


def writer(b: Builder, kind: Seq) -> str:
    """The function that takes a member of the family through the steps."""
    emit = {"array": _sync_array, "list": _sync_list, "packed": _sync_packed, "dict": _sync_dict}.get(
        kind.kind, _sync_whole
    )
    return b.define(f"sync.{kind.name}", "void", "ptr %seq, i32 %step", lambda inner: emit(inner, kind))


def _sync_array(b: Builder, kind: Seq) -> None:
    """Write only the items that the call has changed. Native code in another thread may have written the others."""
    seq, origin = Value(kind, "%seq"), peek(b, "ptr", "%seq", ORIGIN)

    def commit() -> None:
        before = Value(kind, peek(b, "ptr", "%seq", STAGED))
        arrays = sequences.data(b, before), sequences.data(b, seq), peek(b, "ptr", origin, PAYLOAD)
        with b.repeat(sequences.total(b, seq)) as at:
            old, new, target = (b.op(f"getelementptr i64, ptr {items}, i64 {at}") for items in arrays)
            bits = b.op(f"load i64, ptr {new}")
            with b.when(b.op(f"icmp ne i64 {bits}, {b.op(f'load i64, ptr {old}')}")):
                b.do(f"store i64 {bits}, ptr {target}")

    _in_steps(b, origin, lambda: None, lambda: None, commit)


def _sync_list(b: Builder, kind: Seq) -> None:
    seq, origin = Value(kind, "%seq"), peek(b, "ptr", "%seq", ORIGIN)

    def commit() -> None:
        # Swapping the two lists' storage cannot fail, and the old items go with the staged list.
        staged = peek(b, "ptr", "%seq", STAGED)
        for offset in (PAYLOAD, ITEMS, ALLOCATED):
            old, new = peek(b, "i64", origin, offset), peek(b, "i64", staged, offset)
            poke(b, f"i64 {new}", origin, offset)
            poke(b, f"i64 {old}", staged, offset)
        b.do(f"call void @Py_DecRef(ptr {staged})")

    def stage() -> None:
        poke(b, f"ptr {new_list(b, seq, origin)}", "%seq", STAGED)

    _in_steps(b, origin, lambda: refuse_nan_items(b, seq), stage, commit)


def _sync_packed(b: Builder, kind: Seq) -> None:
    seq, origin = Value(kind, "%seq"), peek(b, "ptr", "%seq", ORIGIN)
    size = sequences.length(b, seq)

    def check() -> None:
        b.guard(b.op(f"icmp ne i64 {size}, {peek(b, 'i64', origin, PAYLOAD)}"), "domain")

    def commit() -> None:
        items, packing = layouts.raw_items(b, kind, origin)
        with b.repeat(size) as at:
            cell, item = element(b, packing[0], items, at), sequences.load(b, seq, at)
            b.do(f"store {packing[0]} {sequences.narrowed(b, packing, item)}, ptr {cell}")

    _in_steps(b, origin, check, lambda: None, commit)


def _sync_dict(b: Builder, kind: Seq) -> None:
    """Unless one of the caller's keys was removed, only what differs is set, as the caller may be iterating."""
    table, origin = Value(kind, "%seq"), peek(b, "ptr", "%seq", ORIGIN)
    removed = b.op(f"icmp ne i64 {sequences.read(b, table, REMOVED)}, 0")

    def check() -> None:
        refuse_nan_items(b, table)
        # A caller that iterates would raise at a new size. At the same size it would go on, among entries that moved.
        sizes = f"{sequences.read(b, table, COUNT)}, {peek(b, 'i64', origin, PAYLOAD)}"
        b.guard(b.op(f"and i1 {removed}, {b.op(f'icmp eq i64 {sizes}')}"), "domain")

    def stage() -> None:
        staged = made(b, "PyDict_New()")
        poke(b, f"ptr {staged}", "%seq", STAGED)
        with tables.each_entry(b, table) as at:
            key, value = box(b, tables.load(b, table, at, tables.KEY)), tables.load(b, table, at, tables.VALUE)
            old, differs, done = b.op(f"call ptr @PyDict_GetItem(ptr {origin}, ptr {key})"), b.label(), b.label()
            b.leave_if(b.op(f"icmp eq ptr {old}, null"), differs)
            b.leave_unless(stands_for(b, old, value).ll, differs)
            with b.when(removed):
                put(b, staged, held(b, key), held(b, old))
            release(b, key)
            b.jump(done)
            b.start(differs)
            put(b, staged, key, box(b, value))
            b.start(done)

    def commit() -> None:
        staged = peek(b, "ptr", "%seq", STAGED)
        with b.when(removed):
            b.do(f"call void @PyDict_Clear(ptr {origin})")
        abort_if(b, b.op(f"icmp ne i32 {b.op(f'call i32 @PyDict_Update(ptr {origin}, ptr {staged})')}, 0"))
        release(b, staged)

    _in_steps(b, origin, check, stage, commit)


def _sync_whole(b: Builder, kind: Seq) -> None:
    """A set or deque is replaced as a whole, if it has changed at all."""
    seq, origin, is_set = Value(kind, "%seq"), peek(b, "ptr", "%seq", ORIGIN), kind.kind == "set"
    with b.when(b.op(f"icmp eq i64 {sequences.read(b, seq, VERSION)}, 0")):
        b.end("ret void")

    def stage() -> None:
        poke(b, f"ptr {(new_set if is_set else new_list)(b, seq)}", "%seq", STAGED)

    def commit() -> None:
        staged = peek(b, "ptr", "%seq", STAGED)
        if is_set:
            _swap_sets(b, origin, staged)
            release(b, staged)
            return
        for method, arguments in ((deque.clear, []), (deque.extend, [staged])):
            result = call(b, method, [held(b, origin), *arguments])
            abort_if(b, b.op(f"icmp eq ptr {result}, null"))
            release(b, result)

    _in_steps(b, origin, lambda: refuse_nan_items(b, seq), stage, commit)


def _swap_sets(b: Builder, *pair: str) -> None:
    ll = f"[{(layouts.SET_END - layouts.SET_FILL) // 8} x i64]"
    bodies = [peek(b, ll, one, layouts.SET_FILL) for one in pair]
    for one, body in zip(pair, reversed(bodies), strict=True):
        poke(b, f"{ll} {body}", one, layouts.SET_FILL)
        # The smallest table is inside the object.
        with b.when(b.op(f"icmp eq i64 {peek(b, 'i64', one, layouts.SET_MASK)}, {tables.SMALL - 1}")):
            poke(b, f"ptr {field(b, one, layouts.SET_SMALL)}", one, layouts.SET_TABLE)


def _in_steps(b: Builder, origin: str, *steps: Callable[[], None]) -> None:
    """Guards trip before any object is fresh, and all that can fail is staged before anything is committed.

    The object is held in between, as committing another list may drop the last reference to it.
    """
    for number, step in zip((CHECK, STAGE, COMMIT), steps, strict=True):
        with b.when(b.op(f"icmp eq i32 %step, {number}")):
            step()
            if number != CHECK:
                b.do(f"call void @{'Py_IncRef' if number == STAGE else 'Py_DecRef'}(ptr {origin})")
    b.end("ret void")
