"""String constants, concatenation, and the text of other values."""

from . import delegation, kinds, layouts, numbers, sequences
from .ir import Builder, Value
from .kinds import BOOL, CHAR, FLOAT, INT, NONE, STR, TEXTS, Seq
from .runtime import CAPACITY, COLUMNS, DATA, HEADER, LENGTH, LINK, TRACE

# How many characters of its room a string has given out, to itself and to the longer strings that share the room.
_USED = COLUMNS
_SHORT = 32


def constant(b: Builder, text: str) -> Value:
    if len(text) == 1:
        return Value(CHAR, str(ord(text)))
    name = next((name for name, known in b.module.texts.items() if known == text), f"@text.{len(b.module.texts)}")
    text = b.module.texts.setdefault(name, text)
    rest, items = f"[{HEADER // 8 - 4} x i64]", f"[{len(text)} x i32]"
    origin = b.module.address(text)
    b.module.definitions[name[1:]] = (
        f"{name} = internal global {{i64, ptr, i64, ptr, {rest}, {items}}} {{i64 {len(text)}, "
        f"ptr getelementptr (i8, ptr {name}, i64 {HEADER}), i64 0, ptr {origin}, {rest} zeroinitializer, "
        f"{items} [{', '.join(f'i32 {ord(character)}' for character in text)}]}}"
    )
    return Value(STR, name)


def literal(b: Builder, value: Value) -> str | None:
    """The string, if `value` is a constant one."""
    return chr(int(value.ll)) if value.type is CHAR and value.ll.isdigit() else b.module.texts.get(value.ll)


def concatenate(b: Builder, left: Value, right: Value) -> Value:
    b.module.allocations += 1
    function = b.define("str.add", "ptr", "ptr %left, ptr %right", _concatenate)
    return Value(STR, b.op(f"call ptr {function}({b.coerce(left, STR)}, {b.coerce(right, STR)})"))


def _concatenate(b: Builder) -> None:
    """A long result gets spare room. The first to add to it shares that room, so `text += more` copies only `more`."""
    left, right = Value(STR, "%left"), Value(STR, "%right")
    first, second = sequences.length(b, left), sequences.length(b, right)
    for size, other in ((first, right), (second, left)):
        with b.when(b.op(f"icmp eq i64 {size}, 0")):
            b.end(f"ret {other}")
    total = b.op(f"add i64 {first}, {second}")

    def copy(target: Value, position: str, source: Value, size: str) -> None:
        start, amount = layouts.element(b, "i32", sequences.data(b, target), position), b.op(f"shl i64 {size}, 2")
        b.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {start}, ptr {sequences.data(b, source)}, i64 {amount}, i1 false)")

    def finish(result: Value, owner: Value) -> None:
        copy(result, first, right, second)
        sequences.write(b, result, LENGTH, total)
        sequences.write(b, owner, _USED, total)
        b.end(f"ret {result}")

    link = layouts.peek(b, "ptr", left.ll, LINK)
    owner = Value(STR, b.op(f"select i1 {b.op(f'icmp eq ptr {link}, null')}, {left}, ptr {link}"))
    is_last = b.op(f"icmp eq i64 {sequences.read(b, owner, _USED)}, {first}")
    with b.when(is_last), b.when(b.op(f"icmp ule i64 {total}, {sequences.read(b, owner, CAPACITY)}")):
        view = sequences.allocate(b, STR, "0", full=False)
        layouts.poke(b, f"ptr {sequences.data(b, owner)}", view.ll, DATA)
        layouts.poke(b, str(owner), view.ll, LINK)
        layouts.poke(b, f"ptr {b.define('trace.view', 'void', 'ptr %seq', _trace_view)}", view.ll, TRACE)
        finish(view, owner)
    spare = b.op(f"select i1 {b.op(f'icmp ult i64 {total}, {_SHORT}')}, i64 0, i64 {b.op(f'lshr i64 {total}, 1')}")
    fresh = sequences.allocate(b, STR, b.op(f"add i64 {total}, {spare}"), full=False)
    copy(fresh, "0", left, first)
    finish(fresh, fresh)


def _trace_view(b: Builder) -> None:
    sequences.mark_link(b)
    b.end("ret void")


def text_of(b: Builder, value: Value, *, quoted: bool = False) -> Value:
    """`str(value)`, or `repr(value)` if `quoted`."""

    def plain(value: Value) -> Value:
        kind = value.type
        if kind in TEXTS and not quoted:
            return value
        if kind is INT:
            return b.helper("decimal", value)
        if kind in (FLOAT, BOOL, NONE, *TEXTS):
            return delegation.delegate(b, "builtins_repr", value)
        if kinds.is_a(kind, "list", "tuple", "dict", "set") and not (isinstance(kind, Seq) and kind.variant):
            return b.helper("display", value)
        raise numbers.refuse("str", value)

    return b.dispatch(plain, value)


def formatted(b: Builder, value: Value, specification: Value | None) -> Value:
    if specification is None:
        return text_of(b, value)
    return b.dispatch(lambda plain: delegation.delegate(b, "builtins_format", plain, specification), value)
