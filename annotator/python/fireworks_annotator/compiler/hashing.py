"""CPython's hash of each value that can be a key. The order of a set depends on it."""

from . import kinds, layouts, numbers, objects, sequences
from .ir import Builder, Value, constant
from .kinds import BYTES, FLOAT, INT, NONE, NP_FLOAT, STR, Seq, Tuple
from .runtime import STAGED

# A string is never staged, so that field keeps its hash.
_HASH = STAGED
_MODULUS = 2**61 - 1
# A tuple's hash is a variant of xxHash.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261


def hash_of(b: Builder, value: Value) -> Value:
    return b.dispatch(lambda plain: Value(INT, _plain(b, sequences.spread(b, plain))), value)


def _plain(b: Builder, value: Value) -> str:
    kind = value.type
    if kind is NONE:
        return constant(hash(None)).ll
    if kind in numbers.INTEGERS:
        return _integer(b, numbers.as_int(b, value))
    if kind in (FLOAT, NP_FLOAT):
        # A NaN's hash comes from its address.
        b.guard(b.op(f"fcmp uno {value}, 0.0"), "domain")
        return _ask(b, Value(FLOAT, value.ll))
    if kind in (STR, BYTES):
        with b.when(b.op(f"icmp eq i64 {sequences.read(b, value, _HASH)}, 0")):
            sequences.write(b, value, _HASH, _ask(b, value))
        return sequences.read(b, value, _HASH)
    if kinds.is_a(kind, "tuple"):
        return _tuple(b, value)
    raise numbers.refuse("hash", value)


def _ask(b: Builder, value: Value) -> str:
    boxed = objects.box(b, value)
    code = b.op(f"call i64 @PyObject_Hash(ptr {boxed})")
    layouts.release(b, boxed)
    return code


def _avoid(b: Builder, code: str, replacement: int) -> str:
    """To CPython, -1 means an error."""
    return b.op(f"select i1 {b.op(f'icmp eq i64 {code}, -1')}, i64 {replacement}, i64 {code}")


def _integer(b: Builder, number: str) -> str:
    cell = b.alloca("i64", number)
    with b.when(b.op(f"icmp uge i64 {number}, {_MODULUS}")):
        b.do(f"store i64 {_avoid(b, b.op(f'srem i64 {number}, {_MODULUS}'), -2)}, ptr {cell}")
    return b.op(f"load i64, ptr {cell}")


def _tuple(b: Builder, value: Value) -> str:
    cell = b.alloca("i64", str(_PRIME_5))

    def mix(item: Value) -> None:
        lane = b.op(f"mul {b.coerce(hash_of(b, item), INT)}, {_PRIME_2}")
        total = b.op(f"add i64 {b.op(f'load i64, ptr {cell}')}, {lane}")
        turned = b.op(f"call i64 @llvm.fshl.i64(i64 {total}, i64 {total}, i64 31)")
        b.do(f"store i64 {b.op(f'mul i64 {turned}, {_PRIME_1}')}, ptr {cell}")

    if isinstance(value.type, Tuple):
        size = str(len(value.type.items))
        for item in b.unpack(value):
            mix(item)
    else:
        assert isinstance(value.type, Seq)
        size = sequences.length(b, value)
        with b.repeat(size) as position:
            mix(sequences.load(b, value, position))
    ending = b.op(f"xor i64 {size}, {_PRIME_5 ^ 3527539}")
    return _avoid(b, b.op(f"add i64 {b.op(f'load i64, ptr {cell}')}, {ending}"), 1546275796)
