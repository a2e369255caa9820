"""Sequences in compiled code's own memory: making, indexing, slicing and collecting them."""

from collections.abc import Iterable

from . import kinds, ledger, numbers
from .ir import NOTHING, Builder, Merge, Module, Value, constant, literal
from .kinds import BOOL, BYTES, CELL, CHAR, FLOAT, INT, NEVER, NONE, NP_FLOAT, STR, Seq, Tuple, Type, Union
from .runtime import CAPACITY, COLUMNS, DATA, HEADER, LENGTH, LINK

# Dicts, sets and deques keep these counters after the header. VERSION grows whenever an iterator would notice a change.
COUNTERS = VERSION, COUNT, FILL, FINGER, FRONT, REMOVED = range(HEADER, HEADER + 48, 8)
# How an item of each packed sequence is laid out in CPython, and whether it is signed.
PACKINGS = {
    "bytearray": ("i8", False),
    **{
        f"array('{code}')": (f"i{bits}", code.islower())
        for code, bits in zip("bBhHiIlq", (8, 8, 16, 16, 32, 32, 64, 64), strict=True)
    },
    "array('f')": ("float", True),
    "array('d')": ("double", True),
}

# How much a loop may allocate, beyond doubling what was there, before its garbage is collected.
_COLLECT_BYTES = 1 << 16


def family(value: Value) -> Seq:
    assert isinstance(value.type, Seq)
    return value.type


def is_flat(kind: Type) -> bool:
    return isinstance(kind, Seq) and kind.ndim == 1 and kind.kind not in ("dict", "set")


def spread(b: Builder, value: Value) -> Value:
    """One character as a string, and any other value as it is."""
    return b.coerce(value, STR) if value.type is CHAR else value


def packed_item(variant: str) -> Type:
    return INT if PACKINGS[variant][0].startswith("i") else FLOAT


def item_size(kind: Seq) -> str:
    return f"ptrtoint (ptr getelementptr ({kind.item.ll}, ptr null, i32 1) to i64)"


def field(b: Builder, pointer: str, offset: int) -> str:
    return b.op(f"getelementptr inbounds i8, ptr {pointer}, i64 {offset}")


def read(b: Builder, seq: Value, offset: int) -> str:
    """A size or a counter from the header."""
    tag = b.module.region(f"{family(seq).name}+{offset}")
    return b.op(
        f"load i64, ptr {field(b, seq.ll, offset)}, {tag}{', !range !0' * (offset in (LENGTH, CAPACITY, COLUMNS))}"
    )


def write(b: Builder, seq: Value, offset: int, size: str) -> None:
    b.do(f"store i64 {size}, ptr {field(b, seq.ll, offset)}, {b.module.region(f'{family(seq).name}+{offset}')}")


def add(b: Builder, seq: Value, offset: int, amount: int) -> None:
    write(b, seq, offset, b.op(f"add i64 {read(b, seq, offset)}, {amount}"))


def length(b: Builder, seq: Value) -> str:
    return read(b, seq, LENGTH)


def total(b: Builder, seq: Value) -> str:
    """How many items there are in all dimensions."""
    return length(b, seq) if is_flat(seq.type) else b.op(f"mul i64 {length(b, seq)}, {read(b, seq, COLUMNS)}")


def shape(b: Builder, seq: Value) -> Value:
    return b.pack([Value(INT, read(b, seq, offset)) for offset in (LENGTH, COLUMNS)[: family(seq).ndim]])


def data(b: Builder, seq: Value) -> str:
    return b.op(f"load ptr, ptr {field(b, seq.ll, DATA)}, {b.module.region(f'{family(seq).name}+{DATA}')}")


def _cell(b: Builder, seq: Value, position: str) -> str:
    address = b.op(f"getelementptr inbounds {family(seq).item.ll}, ptr {data(b, seq)}, i64 {position}")
    return f"ptr {address}, {b.module.region(family(seq).name)}"


def load(b: Builder, seq: Value, position: str) -> Value:
    item = family(seq).item
    b.module.reads.append(family(seq))
    return Value(item, b.op(f"load {item.ll}, {_cell(b, seq, position)}"))


def store(b: Builder, seq: Value, position: str, item: Value) -> None:
    kind = family(seq)
    if kind.kind == "packed":
        item = b.dispatch(lambda plain: _fit(b, kind.variant, plain), item)
    elif kind in (STR, BYTES) and item.type not in (kind.item, NEVER):
        raise numbers.refuse("item assignment", seq, item)
    b.module.hold(kind, item.type)
    b.do(f"store {b.coerce(item, kind.item)}, {_cell(b, seq, position)}")


def narrowed(b: Builder, packing: tuple[str, bool], item: Value) -> str:
    ll = packing[0]
    return item.ll if ll == item.type.ll else b.op(f"{'fptrunc' if ll == 'float' else 'trunc'} {item} to {ll}")


def widened(b: Builder, packing: tuple[str, bool], raw: str) -> Value:
    ll, signed = packing
    kind, cast = (INT, "sext" if signed else "zext") if ll.startswith("i") else (FLOAT, "fpext")
    return Value(kind, raw if ll == kind.ll else b.op(f"{cast} {ll} {raw} to {kind.ll}"))


def _fit(b: Builder, variant: str, item: Value) -> Value:
    """The number that a packed sequence gives back once `item` is stored in it."""
    kind, packing = packed_item(variant), PACKINGS[variant]
    number = Value(kind, (numbers.as_int if kind is INT else numbers.as_float)(b, item))
    kept = widened(b, packing, narrowed(b, packing, number))
    if kind is INT:
        b.guard(b.op(f"icmp ne {kept}, {number.ll}"), "domain")
    return kept


def allocate(b: Builder, kind: Seq, capacity: str, *, full: bool) -> Value:
    """A new sequence. If `full`, the caller sets every item before it allocates in a loop again."""
    b.module.allocations += 1
    trace, size = _tracer(b.module, kind), item_size(kind)
    if kind.kind in ("dict", "set", "deque"):
        seq = Value(kind, b.op(f"call ptr @seq.new(i64 {len(COUNTERS)}, i64 8, ptr {trace})"))
        for offset in (CAPACITY, *COUNTERS):
            write(b, seq, offset, "0")
        if capacity != "0":
            reserve(b, seq, capacity)
    else:
        seq = Value(kind, b.op(f"call ptr @seq.new(i64 {capacity}, i64 {size}, ptr {trace})"))
    if full:
        write(b, seq, LENGTH, capacity)
    return seq


def reserve(b: Builder, seq: Value, capacity: str, front: str = "0") -> None:
    """Move the items to room for `capacity`, with room for `front` more before them."""
    b.do(f"call void @seq.move({seq}, i64 {item_size(family(seq))}, i64 {front}, i64 {capacity})")


def new_family(b: Builder, kind: str, variant: str = "") -> Seq:
    """The family of what is made here."""
    if kind in ("str", "bytes"):
        return STR if kind == "str" else BYTES
    return b.module.family(b.site, kind, packed_item(variant) if kind == "packed" else NEVER, variant=variant)


def like(b: Builder, model: Value, capacity: str, *, full: bool) -> Value:
    """A new sequence of the same class as `model`."""
    kind = model.type
    made = new_family(b, kind.kind, kind.variant) if isinstance(kind, Seq) else new_family(b, "tuple")
    return allocate(b, made, capacity, full=full)


def new_list(b: Builder, capacity: str, *, full: bool) -> Value:
    return allocate(b, new_family(b, "list"), capacity, full=full)


def list_of(b: Builder, items: list[Value]) -> Value:
    seq = new_list(b, str(len(items)), full=True)
    for position, item in enumerate(items):
        store(b, seq, str(position), item)
    return seq


def make_room(b: Builder, seq: Value, end: str) -> None:
    with b.when(b.op(f"icmp eq i64 {end}, {read(b, seq, CAPACITY)}")):
        b.do(f"call void @seq.grow({seq}, i64 {item_size(family(seq))})")
        if family(seq).kind == "deque":
            write(b, seq, FRONT, "0")


def push(b: Builder, seq: Value, item: Value) -> None:
    """Append to a sequence that nothing else can see yet."""
    end = length(b, seq)
    make_room(b, seq, end)
    if item.type is STR:
        ledger.charge(b, ledger.TEXT_KEPT)
    store(b, seq, end, item)
    write(b, seq, LENGTH, b.op(f"add nsw i64 {end}, 1"))


def touch(b: Builder, seq: Value) -> None:
    """Note that the code changes `seq`, which may have come from the caller."""
    b.module.note_write(family(seq))
    if family(seq).kind == "deque":
        add(b, seq, VERSION, 1)


def append(b: Builder, seq: Value, item: Value) -> Value:
    touch(b, seq)
    push(b, seq, item)
    return constant(None)


def shorten(b: Builder, seq: Value, size: str) -> Value:
    touch(b, seq)
    write(b, seq, LENGTH, size)
    return constant(None)


def shift(b: Builder, seq: Value, count: int) -> None:
    """Move the start on by `count` items, or back into the room before it."""
    touch(b, seq)
    start = b.op(f"getelementptr {family(seq).item.ll}, ptr {data(b, seq)}, i64 {count}")
    b.do(f"store ptr {start}, ptr {field(b, seq.ll, DATA)}, {b.module.region(f'{family(seq).name}+{DATA}')}")
    add(b, seq, LENGTH, -count)
    add(b, seq, CAPACITY, -count)


def repeated(b: Builder, seq: Value, times: Value) -> Value:
    count = b.op(f"call i64 @llvm.smax.i64(i64 {numbers.as_int(b, times)}, i64 0)")
    size = length(b, seq)
    result = like(b, seq, numbers.checked(b, "mul", size, count), full=True)
    with b.repeat(size) as position:
        item = load(b, seq, position)
        with b.repeat(count) as turn:
            store(b, result, b.op(f"add nsw i64 {b.op(f'mul nsw i64 {turn}, {size}')}, {position}"), item)
    return result


def filled(b: Builder, item: Value, times: Value) -> Value:
    """`[item] * times`."""
    count = b.op(f"call i64 @llvm.smax.i64(i64 {numbers.as_int(b, times)}, i64 0)")
    result = new_list(b, count, full=True)
    with b.repeat(count) as position:
        store(b, result, position, item)
    return result


def _position(b: Builder, index: str, size: str) -> str:
    cell = b.alloca("i64", index)
    inside, outside = b.label(), b.label()
    b.branch(b.op(f"icmp uge i64 {index}, {size}"), outside, inside, seldom=True)
    b.start(outside)
    b.guard(b.op(f"icmp sge i64 {index}, 0"), "index")
    wrapped = b.op(f"add nsw i64 {index}, {size}")
    b.guard(b.op(f"icmp slt i64 {wrapped}, 0"), "index")
    b.do(f"store i64 {wrapped}, ptr {cell}")
    b.start(inside)
    return b.op(f"load i64, ptr {cell}")


def _locate(b: Builder, seq: Value, index: Value) -> str:
    kind = family(seq)
    indices = b.unpack(index) if kind.kind == "array" and isinstance(index.type, Tuple) else [index]
    # To NumPy a bool index is a mask.
    masks = kind.kind == "array" and any(BOOL in kinds.members(part.type) for part in indices)
    if len(indices) != kind.ndim or masks:
        raise numbers.refuse("indexing", seq, index)
    row = _position(b, numbers.integer(b, indices[0]).ll, length(b, seq))
    if kind.ndim == 1:
        return row
    columns = read(b, seq, COLUMNS)
    column = _position(b, numbers.integer(b, indices[1]).ll, columns)
    return b.op(f"add nsw i64 {b.op(f'mul nsw i64 {row}, {columns}')}, {column}")


def get_item(b: Builder, container: Value, index: Value) -> Value:
    if is_flat(container.type) or kinds.is_a(container.type, "array"):
        return load(b, container, _locate(b, container, index))
    if not isinstance(container.type, Tuple):
        raise numbers.refuse("indexing", container)
    items = b.unpack(container)
    if (known := literal(index)) is not None:
        return items[known] if -len(items) <= known < len(items) else b.trip("index")
    position, merge = _position(b, numbers.as_int(b, index), str(len(items))), Merge(b)
    for number, item in enumerate(items):
        with b.when(b.op(f"icmp eq i64 {position}, {number}")):
            merge.add(item)
    b.trip("index")
    return merge.result()


def set_item(b: Builder, container: Value, index: Value, item: Value) -> Value:
    kind = container.type
    if not isinstance(kind, Seq) or kind.kind not in ("list", "array", "packed"):
        raise numbers.refuse("item assignment", container)
    if kind.kind == "array":
        convert = numbers.as_float if kind.item is NP_FLOAT else numbers.as_int
        item = b.dispatch(lambda plain: Value(kind.item, convert(b, plain)), item)
    b.module.note_write(kind)
    store(b, container, _locate(b, container, index), item)
    return constant(None)


def span(b: Builder, size: str, bounds: Iterable[Value]) -> list[Value]:
    """The first position, the stride and the length of a slice."""

    def index(bound: Value) -> Value:
        return bound if bound.type is NONE else Value(INT, numbers.as_int(b, bound))

    found = b.helper("span", Value(INT, size), *(b.dispatch(index, bound) for bound in bounds))
    return [NOTHING] * 3 if found.type == NEVER else b.unpack(found)


def get_slice(b: Builder, seq: Value, *bounds: Value) -> Value:
    if isinstance(seq.type, Tuple):
        if all(bound.type is NONE or literal(bound) is not None for bound in bounds) and literal(bounds[2]) != 0:
            return b.pack(b.unpack(seq)[slice(*map(literal, bounds))])
        seq = b.helper("builtins_tuple", seq)
    # A slice of a NumPy array is a view, which a copy cannot stand for.
    if not isinstance(seq.type, Seq) or not kinds.is_a(seq.type, "list", "tuple", "str", "bytes", "packed"):
        raise numbers.refuse("slicing", seq)
    first, step, count = (b.coerce(part, INT).ll for part in span(b, length(b, seq), bounds))
    if seq.type is STR:
        ledger.charge_characters(b, count)
    result = like(b, seq, count, full=True)
    with b.repeat(count) as position:
        store(b, result, position, load(b, seq, b.op(f"add i64 {first}, {b.op(f'mul i64 {position}, {step}')}")))
    return result


def discard(b: Builder, seq: Value) -> None:
    """Free a sequence that nothing refers to, if it is the latest. Its memory is then reused while it is in cache."""
    if isinstance(seq.type, Seq):
        with b.when(b.op(f"icmp eq {seq}, {b.op('load ptr, ptr @chain')}")):
            b.do("call void @seq.drop(ptr @chain)")


def _tracer(module: Module, kind: Seq) -> str:
    """The function that marks what a sequence of this family holds."""
    if not kinds.on_heap(kind.item) and kind.kind != "dict":
        return "null"
    b = Builder(module, f"trace.{kind.name}")
    if b.name not in module.definitions:
        seq = Value(kind, "%seq")
        if kind.kind == "dict":
            mark_link(b)
        if kinds.on_heap(kind.item):
            with b.repeat(length(b, seq)) as position:
                _mark(b, load(b, seq, position))
        b.end("ret void")
        b.finish("void", "ptr %seq")
    return f"@{b.name}"


def mark_link(b: Builder) -> None:
    """The part of a tracer that keeps the sequence's companion alive."""
    link = b.op(f"load ptr, ptr {field(b, '%seq', LINK)}")
    b.do(f"call void @seq.mark(ptr {link})")


def _mark(b: Builder, value: Value) -> None:
    if isinstance(value.type, Seq) or value.type is CELL:
        b.do(f"call void @seq.mark({value})")
        return
    # The fields of a union that are not in use are zero, so no tag is needed.
    for at, part in enumerate(kinds.parts(value.type), start=isinstance(value.type, Union)):
        if kinds.on_heap(part):
            _mark(b, Value(part, b.op(f"extractvalue {value}, {at}")))


class Collector:
    """Frees what one loop allocates and drops.

    Only the loop's own allocations are candidates, and everything older counts as alive. Callers and enclosing
    expressions can hold nothing else, so the function's variables are the only other roots.
    """

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._allocations = b.module.allocations
        self._oldest = b.op("load ptr, ptr @chain")
        self._limit = b.alloca("i64", self._next_limit())

    def _next_limit(self) -> str:
        b = self._b
        return b.op(f"add i64 {b.op('shl i64 ' + b.op('load i64, ptr @bytes') + ', 1')}, {_COLLECT_BYTES}")

    def safepoint(self, variables: Iterable[tuple[Type, str]]) -> None:
        b = self._b
        if b.module.allocations == self._allocations:
            return
        with b.when(b.op(f"icmp ugt i64 {b.op('load i64, ptr @bytes')}, {b.op(f'load i64, ptr {self._limit}')}")):
            b.do("call void @gc.begin()")
            for kind, cell in variables:
                if kinds.on_heap(kind):
                    _mark(b, Value(kind, b.op(f"load {kind.ll}, ptr {cell}")))
            b.do(f"call void @gc.sweep(ptr {self._oldest})")
            b.do(f"store i64 {self._next_limit()}, ptr {self._limit}")
