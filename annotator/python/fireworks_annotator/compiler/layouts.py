"""Reads and writes the objects of CPython and NumPy from compiled code."""

from collections import defaultdict
from ctypes import c_void_p
from types import BuiltinFunctionType

from . import classes, kinds, sequences
from .ir import Builder, Value
from .kinds import BOOL, INT, NONE, Record, Seq, Tuple, Type
from .sequences import field
from .signatures import Method

# Byte offsets in the objects, which are the same in every supported version.
TYPE, PAYLOAD, ITEMS, ALLOCATED = 8, 16, 24, 32
ARRAY_NDIM, ARRAY_SHAPE, ARRAY_BASE, ARRAY_DTYPE, ARRAY_FLAGS = 24, 32, 48, 56, 64
SET_FILL, SET_USED, SET_MASK, SET_TABLE, SET_FINGER, SET_SMALL, SET_END = 16, 24, 32, 40, 56, 64, 192
METHOD_DEFINITION, METHOD_SELF = 16, 24
_PACKED_DESCRIPTION = 40
_FACTORY = defaultdict.__basicsize__ - 8


def peek(b: Builder, ll: str, pointer: str, offset: int) -> str:
    return b.op(f"load {ll}, ptr {field(b, pointer, offset)}")


def poke(b: Builder, typed: str, pointer: str, offset: int) -> None:
    b.do(f"store {typed}, ptr {field(b, pointer, offset)}")


def is_object(b: Builder, pointer: str, target: object) -> str:
    return b.op(f"icmp eq ptr {pointer}, {b.module.address(target)}")


def held(b: Builder, pointer: str) -> str:
    b.do(f"call void @Py_IncRef(ptr {pointer})")
    return pointer


def release(b: Builder, pointer: str) -> None:
    b.do(f"call void @Py_DecRef(ptr {pointer})")


def checked(b: Builder, pointer: str) -> str:
    """Trip if CPython had no memory for the object."""
    return b.op(f"call ptr @checked(ptr {pointer})")


def made(b: Builder, call: str) -> str:
    return checked(b, b.op(f"call ptr @{call}"))


def call(b: Builder, function: object, arguments: list[str]) -> str:
    """Call a Python function that has no side effects, giving up the arguments. The result is null if it raises."""
    vector = b.alloca(f"[{len(arguments)} x ptr]")
    for at, argument in enumerate(arguments):
        poke(b, f"ptr {argument}", vector, 8 * at)
    target = b.module.address(function)
    result = b.op(f"call ptr @PyObject_VectorcallDict(ptr {target}, ptr {vector}, i64 {len(arguments)}, ptr null)")
    for argument in arguments:
        release(b, argument)
    return result


def reference(b: Builder, target: object) -> str:
    """A new reference to an object that is known now."""
    return held(b, b.module.address(target))


def matches(b: Builder, kind: Type, pointer: str, otherwise: str) -> None:
    """Leave for `otherwise` unless the object is exactly of this type. A subclass could behave in any way."""

    def expect(ll: str, owner: str, offset: int, value: object) -> None:
        b.leave_unless(b.op(f"icmp eq {ll} {peek(b, ll, owner, offset)}, {value}"), otherwise)

    address = b.module.address
    if isinstance(kind, Record) and isinstance(kind.target, Method):
        model = getattr(classes.of(kind.items[0])(), kind.target.name, None)
        if type(model) is not BuiltinFunctionType:
            raise kinds.Unsupported(f"is given {kind.label}")
        expect("ptr", pointer, TYPE, address(BuiltinFunctionType))
        expect("i64", pointer, METHOD_DEFINITION, c_void_p.from_address(id(model) + METHOD_DEFINITION).value)
    elif isinstance(kind, Record) and kind.target:
        b.leave_unless(is_object(b, pointer, b.module.function(kind.target)), otherwise)
    else:
        expect("ptr", pointer, TYPE, address(classes.of(kind)))
    if isinstance(kind, Tuple):
        expect("i64", pointer, PAYLOAD, len(kind.items))
    elif isinstance(kind, Seq) and kind.kind == "array":
        expect("i32", pointer, ARRAY_NDIM, kind.ndim)
        expect("ptr", pointer, ARRAY_DTYPE, address(classes.numpy().dtype(kind.item.name)))
    elif isinstance(kind, Seq) and kind.variant.startswith("array"):
        expect("i8", peek(b, "ptr", pointer, _PACKED_DESCRIPTION), 0, ord(typecode(kind)))
    elif isinstance(kind, Seq) and kind.variant in classes.FACTORIES:
        expect("ptr", pointer, _FACTORY, address(factory(kind)))


def typecode(kind: Seq) -> str:
    return kind.variant[-3]


def factory(kind: Seq) -> object:
    return classes.BUILT_IN[classes.FACTORIES[kind.variant]]


def number(b: Builder, kind: Type, pointer: str) -> Value:
    """The value of a number, a bool or None."""
    if kind is INT:
        overflow = b.alloca("i32")
        found = b.op(f"call i64 @PyLong_AsLongAndOverflow(ptr {pointer}, ptr {overflow})")
        b.guard(b.op(f"icmp ne i32 {b.op(f'load i32, ptr {overflow}')}, 0"), "overflow")
        return Value(INT, found)
    return Value(kind, is_object(b, pointer, True) if kind in (BOOL, NONE) else peek(b, kind.ll, pointer, PAYLOAD))


def raw_items(b: Builder, kind: Seq, pointer: str) -> tuple[str, tuple[str, bool]]:
    """Where the items of bytes or of a packed sequence begin, and how each is laid out."""
    if kind.kind == "bytes":
        return field(b, pointer, 32), sequences.PACKINGS["bytearray"]
    return peek(b, "ptr", pointer, 40 if kind.variant == "bytearray" else 24), sequences.PACKINGS[kind.variant]


def exports(b: Builder, kind: Seq, pointer: str) -> str:
    """How many views there are of a packed sequence."""
    return peek(b, "i64", pointer, 48 if kind.variant == "bytearray" else 56)


def element(b: Builder, ll: str, items: str, position: str) -> str:
    return b.op(f"getelementptr {ll}, ptr {items}, i64 {position}")


def abort_if(b: Builder, failed: str) -> None:
    """For a commit that finds no memory. It cannot be taken back, so running the call again would repeat a part."""
    with b.when(failed):
        b.do("call void @abort()")
