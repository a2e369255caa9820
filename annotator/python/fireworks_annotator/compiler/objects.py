"""Copies Python objects into compiled code's memory and back, through CPython's C interface.

A sequence remembers the object that it came from. So an argument that is returned is still the caller's object, two
references to one list stay one list, and changes can be written back.
"""

import sys
from collections.abc import Callable
from typing import Any

from . import kinds, sequences
from .ir import Builder, Merge, Value, constant
from .kinds import BOOL, CHAR, FLOAT, INT, NONE, NP_BOOL, NP_FLOAT, NP_INT, Seq, Tuple, Type, Union
from .runtime import CHECK, COLUMNS, COMMIT, FAMILY, LENGTH, MEMORY_LIMIT, ORIGIN, STAGE, STAGED, SYNC
from .sequences import field

# Byte offsets in CPython's and NumPy's object layouts, which are the same in every supported version.
_TYPE, _PAYLOAD, _ITEMS, _BYTES, _ALLOCATED = 8, 16, 24, 32, 32
_ARRAY_NDIM, _ARRAY_SHAPE, _ARRAY_BASE, _ARRAY_DTYPE, _ARRAY_FLAGS = 24, 32, 48, 56, 64
_CONTIGUOUS, _OWNS_DATA, _WRITEABLE = 0x1, 0x4, 0x400

_CLASSES = {"int": int, "float": float, "bool": bool, "None": type(None), "list": list, "str": str, "bytes": bytes}


def _numpy() -> Any:
    if "numpy" not in sys.modules:
        raise kinds.Unsupported("is given a NumPy type, but NumPy is not loaded")
    return sys.modules["numpy"]


def peek(b: Builder, ll: str, pointer: str, offset: int) -> str:
    return b.op(f"load {ll}, ptr {field(b, pointer, offset)}")


def _poke(b: Builder, typed: str, pointer: str, offset: int) -> None:
    b.do(f"store {typed}, ptr {field(b, pointer, offset)}")


def _is(b: Builder, pointer: str, target: object) -> str:
    return b.op(f"icmp eq ptr {pointer}, {b.module.address(target)}")


def _define(b: Builder, name: str, result: str, parameters: str, emit: Callable[[Builder], None]) -> str:
    if name not in b.module.definitions:
        inner = Builder(b.module, name)
        emit(inner)
        inner.finish(result, parameters, "noinline optsize")
    return f"@{name}"


def written(kind: Type) -> bool:
    """Whether compiled code may change a value of this type, or anything in it."""
    return (isinstance(kind, Seq) and kind.written) or any(map(written, kinds.parts(kind)))


def _matches(b: Builder, kind: Type, pointer: str, otherwise: str) -> None:
    """Leave for `otherwise` unless the object is exactly of this type. A subclass could behave in any way."""
    if isinstance(kind, Tuple):
        expected: object = tuple
    else:
        name = kind.kind if isinstance(kind, Seq) else kind.name
        expected = _CLASSES.get(name) or getattr(_numpy(), "ndarray" if name == "array" else name)
    b.leave_unless(_is(b, peek(b, "ptr", pointer, _TYPE), expected), otherwise)
    if isinstance(kind, Tuple):
        b.leave_unless(b.op(f"icmp eq i64 {peek(b, 'i64', pointer, _PAYLOAD)}, {len(kind.items)}"), otherwise)
    elif isinstance(kind, Seq) and kind.kind == "array":
        b.leave_unless(b.op(f"icmp eq i32 {peek(b, 'i32', pointer, _ARRAY_NDIM)}, {kind.ndim}"), otherwise)
        b.leave_unless(_is(b, peek(b, "ptr", pointer, _ARRAY_DTYPE), _numpy().dtype(kind.item.name)), otherwise)


def unbox(b: Builder, kind: Type, pointer: str, *, in_list: bool = False, mismatch: str = "signature") -> Value:
    merge = Merge(b)
    for member in kinds.members(kind):
        # These two only ever arise inside compiled code.
        if member not in (CHAR, NP_BOOL):
            otherwise = b.label()
            _matches(b, member, pointer, otherwise)
            merge.add(b.coerce(_unbox_plain(b, member, pointer, in_list), kind))
            b.start(otherwise)
    b.trip(mismatch)
    return b.coerce(merge.result(), kind)


def _unbox_plain(b: Builder, kind: Type, pointer: str, in_list: bool) -> Value:
    if isinstance(kind, Tuple):
        return b.pack([unbox(b, item, peek(b, "ptr", pointer, _ITEMS + 8 * at)) for at, item in enumerate(kind.items)])
    if isinstance(kind, Seq):
        copy = _define(b, f"unbox.{kind.name}", "ptr", "ptr %object, i1 %sole", lambda inner: _copy_in(inner, kind))
        # A list's item with one reference cannot be met again, so it need not be remembered.
        sole = b.op(f"icmp eq i64 {peek(b, 'i64', pointer, 0)}, 1") if in_list else "false"
        return Value(kind, b.op(f"call ptr {copy}(ptr {pointer}, i1 {sole})"))
    if kind is INT:
        overflow = b.alloca("i32")
        number = b.op(f"call i64 @PyLong_AsLongAndOverflow(ptr {pointer}, ptr {overflow})")
        b.guard(b.op(f"icmp ne i32 {b.op(f'load i32, ptr {overflow}')}, 0"), "overflow")
        return Value(INT, number)
    return Value(kind, _is(b, pointer, True) if kind in (BOOL, NONE) else peek(b, kind.ll, pointer, _PAYLOAD))


def _copy_in(b: Builder, kind: Seq) -> None:
    if kind.kind == "array":
        seq = _array_in(b, kind)
    elif kind.kind == "str":
        size = b.op("call i64 @PyUnicode_GetLength(ptr %object)")
        seq = _adopt(b, kind, size)
        b.op(f"call ptr @PyUnicode_AsUCS4(ptr %object, ptr {sequences.data(b, seq)}, i64 {size}, i32 0)")
    else:
        size = peek(b, "i64", "%object", _PAYLOAD)
        seq = _adopt(b, kind, size)
        if kind.written:
            # A list that is being sorted looks empty, and any write to it makes the sort fail.
            b.guard(b.op(f"icmp slt i64 {peek(b, 'i64', '%object', _ALLOCATED)}, 0"), "alias")
        if kind.kind == "list":
            with b.when(b.op("xor i1 %sole, true")):
                _share(b, seq, "%object")
        items = peek(b, "ptr", "%object", _ITEMS) if kind.kind == "list" else field(b, "%object", _BYTES)
        with b.repeat(size) as at:
            ll = "ptr" if kind.kind == "list" else "i8"
            raw = b.op(f"load {ll}, ptr {b.op(f'getelementptr {ll}, ptr {items}, i64 {at}')}")
            item = unbox(b, kind.item, raw, in_list=True) if ll == "ptr" else Value(INT, b.op(f"zext i8 {raw} to i64"))
            sequences.store(b, seq, at, item)
    if kind.written:
        emit = _sync_array if kind.kind == "array" else _sync_list
        sync = _define(b, f"sync.{kind.name}", "void", "ptr %seq, i32 %step", lambda inner: emit(inner, kind))
        _poke(b, f"ptr {sync}", seq.ll, SYNC)
    b.end(f"ret {seq}")


def _adopt(b: Builder, kind: Seq, size: str) -> Value:
    seq = sequences.allocate(b, kind, size, full=True)
    _poke(b, "ptr %object", seq.ll, ORIGIN)
    return seq


def _share(b: Builder, seq: Value, owner: str) -> None:
    """Return the copy that the object already has, if any. Two copies would do only if neither is written."""
    number = sequences.family(seq).number * (-1 if written(seq.type) else 1)
    _poke(b, f"i64 {number}", seq.ll, FAMILY)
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
    return b.op(f"icmp ne i32 {b.op('and i32 ' + peek(b, 'i32', array, _ARRAY_FLAGS) + f', {flags}')}, {flags}")


def _array_in(b: Builder, kind: Seq) -> Value:
    b.module.uses_numpy = True
    b.guard(_lacks(b, "%object", _CONTIGUOUS | (_WRITEABLE if kind.written else 0)), "signature")
    shape = peek(b, "ptr", "%object", _ARRAY_SHAPE)
    sizes = [peek(b, "i64", shape, 8 * axis) for axis in range(kind.ndim)]
    seq = new_array(b, kind, sizes)
    _poke(b, "ptr %object", seq.ll, ORIGIN)
    # Views overlap through the array that owns their memory. Memory that no array owns cannot be followed.
    owner = b.alloca("ptr", "%object")
    with b.when(_lacks(b, "%object", _OWNS_DATA)):
        base = peek(b, "ptr", "%object", _ARRAY_BASE)
        b.guard(b.op(f"icmp eq ptr {base}, null"), "alias")
        b.guard(b.op(f"xor i1 {_is(b, peek(b, 'ptr', base, _TYPE), _numpy().ndarray)}, true"), "alias")
        b.guard(_lacks(b, base, _OWNS_DATA), "alias")
        b.do(f"store ptr {base}, ptr {owner}")
    _share(b, seq, b.op(f"load ptr, ptr {owner}"))
    _copy_array(b, seq, sequences.data(b, seq), peek(b, "ptr", "%object", _PAYLOAD))
    if kind.written:
        before = new_array(b, kind, sizes)
        _copy_array(b, seq, sequences.data(b, before), sequences.data(b, seq))
        _poke(b, f"ptr {before.ll}", seq.ll, STAGED)
    return seq


def new_array(b: Builder, kind: Seq, sizes: list[str]) -> Value:
    for size in sizes:
        b.guard(b.op(f"icmp ugt i64 {size}, {MEMORY_LIMIT}"), "memory")
    seq = sequences.allocate(b, kind, b.op(f"mul i64 {sizes[0]}, {[*sizes, '1'][1]}"), full=False)
    for offset, size in zip((LENGTH, COLUMNS), sizes, strict=False):
        sequences.write(b, seq, offset, size)
    return seq


def _copy_array(b: Builder, seq: Value, target: str, source: str) -> None:
    size = b.op(f"shl i64 {sequences.total(b, seq)}, 3")
    b.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {size}, i1 false)")


def _sync_array(b: Builder, kind: Seq) -> None:
    """Write only the items that the call has changed. Native code in another thread may have written the others."""
    seq, origin = Value(kind, "%seq"), peek(b, "ptr", "%seq", ORIGIN)

    def commit() -> None:
        before = Value(kind, peek(b, "ptr", "%seq", STAGED))
        arrays = sequences.data(b, before), sequences.data(b, seq), peek(b, "ptr", origin, _PAYLOAD)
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
        for offset in (_PAYLOAD, _ITEMS, _ALLOCATED):
            old, new = peek(b, "i64", origin, offset), peek(b, "i64", staged, offset)
            _poke(b, f"i64 {new}", origin, offset)
            _poke(b, f"i64 {old}", staged, offset)
        b.do(f"call void @Py_DecRef(ptr {staged})")

    def stage() -> None:
        _poke(b, f"ptr {_new_object(b, seq, origin)}", "%seq", STAGED)

    _in_steps(b, origin, lambda: _refuse_nan_items(b, seq), stage, commit)


def _in_steps(b: Builder, origin: str, *steps: Callable[[], None]) -> None:
    """Guards trip before any object is made, and all that can fail is staged before anything is committed.

    The object is held in between, as committing another list may drop the last reference to it.
    """
    for number, step in zip((CHECK, STAGE, COMMIT), steps, strict=True):
        with b.when(b.op(f"icmp eq i32 %step, {number}")):
            step()
            if number != CHECK:
                b.do(f"call void @{'Py_IncRef' if number == STAGE else 'Py_DecRef'}(ptr {origin})")
    b.end("ret void")


def _has_floats(kind: Type) -> bool:
    """An array's items do not count, since they are no objects."""
    is_array = isinstance(kind, Seq) and kind.kind == "array"
    return kind in (FLOAT, NP_FLOAT) or (not is_array and any(map(_has_floats, kinds.parts(kind))))


def refuse_nan(b: Builder, value: Value) -> Value:
    """Trip if `box` would make a NaN. One is equal only to the very same object, and compiled code has lost that."""
    kind = value.type
    if not _has_floats(kind):
        pass
    elif isinstance(kind, Union):
        b.dispatch(lambda member: refuse_nan(b, member), value)
    elif isinstance(kind, Tuple):
        for item in b.unpack(value):
            refuse_nan(b, item)
    elif isinstance(kind, Seq):
        with b.when(b.op(f"icmp eq ptr {peek(b, 'ptr', value.ll, ORIGIN)}, null")):
            _refuse_nan_items(b, value)
    else:
        b.guard(b.op(f"fcmp uno {value}, 0.0"), "domain")
    return constant(None)


def _refuse_nan_items(b: Builder, seq: Value) -> None:
    if _has_floats(seq.type):
        with b.repeat(sequences.length(b, seq)) as at:
            refuse_nan(b, sequences.load(b, seq, at))


def _stands_for(b: Builder, pointer: str, value: Value) -> Value:
    """Whether an object that was copied in has exactly this type and value."""
    kind = value.type
    if isinstance(kind, Union):
        return b.dispatch(lambda member: _stands_for(b, pointer, member), value)
    if isinstance(kind, Seq):
        return Value(BOOL, b.op(f"icmp eq ptr {pointer}, {peek(b, 'ptr', value.ll, ORIGIN)}"))
    if not isinstance(kind, Tuple) and kind not in (INT, FLOAT, NP_INT, NP_FLOAT, BOOL, NONE):
        return constant(False)
    same, otherwise = b.alloca("i1", "false"), b.label()
    _matches(b, kind, pointer, otherwise)
    if isinstance(kind, Tuple):
        for at, item in enumerate(b.unpack(value)):
            b.leave_unless(_stands_for(b, peek(b, "ptr", pointer, _ITEMS + 8 * at), item).ll, otherwise)
    elif kind is not NONE:
        pair = [_unbox_plain(b, kind, pointer, in_list=False), value]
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
    b.leave_unless(b.op(f"icmp slt i64 {at}, {peek(b, 'i64', former, _PAYLOAD)}"), fresh)
    cell = b.op(f"getelementptr ptr, ptr {peek(b, 'ptr', former, _ITEMS)}, i64 {at}")
    old = b.op(f"load ptr, ptr {cell}")
    b.leave_unless(_stands_for(b, old, item).ll, fresh)
    b.do(f"store ptr {_held(b, old)}, ptr {boxed}")
    b.jump(done)
    b.start(fresh)
    b.do(f"store ptr {box(b, item)}, ptr {boxed}")
    b.start(done)
    return b.op(f"load ptr, ptr {boxed}")


def _held(b: Builder, pointer: str) -> str:
    b.do(f"call void @Py_IncRef(ptr {pointer})")
    return pointer


def _made(b: Builder, call: str) -> str:
    return b.op(f"call ptr @checked(ptr {b.op(f'call ptr @{call}')})")


def call(b: Builder, function: object, arguments: list[str]) -> str:
    """Call a Python function that has no side effects, giving up the arguments. The result is null if it raises."""
    vector = b.alloca(f"[{len(arguments)} x ptr]")
    for at, argument in enumerate(arguments):
        _poke(b, f"ptr {argument}", vector, 8 * at)
    target = b.module.address(function)
    result = b.op(f"call ptr @PyObject_VectorcallDict(ptr {target}, ptr {vector}, i64 {len(arguments)}, ptr null)")
    for argument in arguments:
        b.do(f"call void @Py_DecRef(ptr {argument})")
    return result


def box(b: Builder, value: Value) -> str:
    """A new reference to the Python object for `value`."""
    kind = value.type
    if isinstance(kind, Union):
        boxed = b.dispatch(lambda member: Value(_OBJECT, box(b, member)), value)
        return b.coerce(boxed, _OBJECT).ll
    if isinstance(kind, Seq):
        return b.op(
            f"call ptr {_define(b, f'box.{kind.name}', 'ptr', 'ptr %seq', lambda b: _copy_out(b, kind))}({value})"
        )
    if isinstance(kind, Tuple):
        made = _made(b, f"PyTuple_New(i64 {len(kind.items)})")
        for at, item in enumerate(b.unpack(value)):
            _poke(b, f"ptr {box(b, item)}", made, _ITEMS + 8 * at)
        return made
    if kind in (NP_FLOAT, NP_INT):
        plain = box(b, Value(FLOAT if kind is NP_FLOAT else INT, value.ll))
        return b.op(f"call ptr @checked(ptr {call(b, getattr(_numpy(), kind.name), [plain])})")
    if kind in (BOOL, NP_BOOL, NONE):
        pair = (_numpy().True_, _numpy().False_) if kind is NP_BOOL else (True, False) if kind is BOOL else (None, None)
        yes, no = map(b.module.address, pair)
        return _held(b, b.op(f"select {value}, ptr {yes}, ptr {no}"))
    maker = {"int": "PyLong_FromLong", "float": "PyFloat_FromDouble", "char": "PyUnicode_FromOrdinal"}[kind.name]
    return _made(b, f"{maker}({value})")


_OBJECT = kinds.Scalar("object", "ptr")


def _copy_out(b: Builder, kind: Seq) -> None:
    origin = peek(b, "ptr", "%seq", ORIGIN)
    with b.when(b.op(f"icmp ne ptr {origin}, null")):
        b.end(f"ret ptr {_held(b, origin)}")
    made = _new_object(b, Value(kind, "%seq"))
    _poke(b, f"ptr {made}", "%seq", ORIGIN)
    b.end(f"ret ptr {made}")


def _new_object(b: Builder, seq: Value, former: str | None = None) -> str:
    kind, size = sequences.family(seq), sequences.length(b, seq)
    if kind.kind == "str":
        return _made(b, f"PyUnicode_FromKindAndData(i32 4, ptr {sequences.data(b, seq)}, i64 {size})")
    if kind.kind == "array":
        dtype = _held(b, b.module.address(_numpy().dtype(kind.item.name)))
        empty = sys.modules["numpy._core.numeric"].empty
        made = b.op(f"call ptr @checked(ptr {call(b, empty, [box(b, sequences.shape(b, seq)), dtype])})")
        _copy_array(b, seq, peek(b, "ptr", made, _PAYLOAD), sequences.data(b, seq))
        return made
    is_list = kind.kind == "list"
    made = _made(b, f"PyList_New(i64 {size})" if is_list else f"PyBytes_FromStringAndSize(ptr null, i64 {size})")
    items = peek(b, "ptr", made, _ITEMS) if is_list else field(b, made, _BYTES)
    with b.repeat(size) as at:
        item = sequences.load(b, seq, at)
        ll, raw = ("ptr", _box_item(b, item, former, at)) if is_list else ("i8", b.op(f"trunc {item} to i8"))
        b.do(f"store {ll} {raw}, ptr {b.op(f'getelementptr {ll}, ptr {items}, i64 {at}')}")
    return made
