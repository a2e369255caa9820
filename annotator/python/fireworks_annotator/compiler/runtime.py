"""The fixed LLVM code that compiled functions share for their guards and memory, and how it is linked to them."""

import re
from collections.abc import Iterable

from . import algorithms
from .ir import GUARDS

# The most memory that one call may hold. Past it the call is left to the interpreter.
MEMORY_LIMIT = 64 << 20

# The fields of a sequence's header, as byte offsets. Its first items follow the header. Once it has outgrown that room,
# BLOCK is the memory that holds them. It keeps the sequence LINK alive, and has a reference to the Python object OWNED.
LENGTH, DATA, CAPACITY, ORIGIN, NEXT, TRACE, MARK, BYTES, COLUMNS, SYNC, STAGED, FAMILY = range(0, 96, 8)
BLOCK, LINK, OWNED, HEADER = range(96, 128, 8)

# The steps in which changes are written back.
CHECK, STAGE, COMMIT = range(3)

# A sequence takes a whole number of grains. Those of fewer than _SIZES grains are kept for reuse when they are dropped,
# in a list for each size, until the next collection.
_GRAIN, _SIZES = 64, 16

_MEMORY = GUARDS.index("memory")

_TEXT = f"""
@jump = internal global [64 x i64] zeroinitializer, align 16

@chain = internal global ptr null

@spare = internal global [{_SIZES} x ptr] zeroinitializer

@bytes = internal global i64 0

@epoch = internal global i64 0

@seen = internal global ptr null

@held = internal global ptr null

@entered = internal global i64 0

@balance = internal global i64 0

@costly = internal global i64 0

@stack.floor = internal global i64 0

@_PySet_Dummy = external global ptr

@letters = internal global [256 x [{HEADER + 8} x i8]] zeroinitializer, align 8

define internal void @trip(i32 %guard) noreturn cold noinline nounwind {{
  call void @_longjmp(ptr @jump, i32 %guard)
  unreachable
}}

define internal ptr @checked(ptr %object) nounwind {{
  %failed = icmp eq ptr %object, null
  br i1 %failed, label %fail, label %done
fail:
  call void @PyErr_Clear()
  call void @trip(i32 {_MEMORY})
  unreachable
done:
  ret ptr %object
}}

define internal ptr @reserve(i64 %count, i64 %size, i64 %extra) nounwind noinline {{
  %items = mul i64 %count, %size
  %wanted = add i64 %items, %extra
  %before = load i64, ptr @bytes
  %after = add i64 %before, %wanted
  %many = icmp ugt i64 %count, {MEMORY_LIMIT}
  %much = icmp ugt i64 %after, {MEMORY_LIMIT}
  %over = or i1 %many, %much
  br i1 %over, label %fail, label %done
fail:
  call void @trip(i32 {_MEMORY})
  unreachable
done:
  store i64 %after, ptr @bytes
  %block = call ptr @malloc(i64 %wanted)
  %result = call ptr @checked(ptr %block)
  ret ptr %result
}}

define internal ptr @seq.new(i64 %capacity, i64 %size, ptr %trace) nounwind noinline {{
start:
  %count = call i64 @llvm.umin.i64(i64 %capacity, i64 {MEMORY_LIMIT + 1})
  %body = mul i64 %count, %size
  %padded = add i64 %body, {HEADER + _GRAIN - 1}
  %grains = udiv i64 %padded, {_GRAIN}
  %bytes = mul i64 %grains, {_GRAIN}
  %small = icmp ult i64 %grains, {_SIZES}
  %which = select i1 %small, i64 %grains, i64 0
  %list = getelementptr ptr, ptr @spare, i64 %which
  %first = load ptr, ptr %list
  %none = icmp eq ptr %first, null
  br i1 %none, label %make, label %reuse
reuse:
  %second = load ptr, ptr %first+{NEXT}
  store ptr %second, ptr %list
  %before = load i64, ptr @bytes
  %after = add i64 %before, %bytes
  store i64 %after, ptr @bytes
  br label %fill
make:
  %made = call ptr @reserve(i64 %count, i64 0, i64 %bytes)
  br label %fill
fill:
  %s = phi ptr [%first, %reuse], [%made, %make]
  call void @llvm.memset.p0.i64(ptr %s, i8 0, i64 {HEADER}, i1 false)
  %items = getelementptr i8, ptr %s, i64 {HEADER}
  store ptr %items, ptr %s+{DATA}
  store i64 %capacity, ptr %s+{CAPACITY}
  store ptr %trace, ptr %s+{TRACE}
  store i64 %bytes, ptr %s+{BYTES}
  %next = load ptr, ptr @chain
  store ptr %next, ptr %s+{NEXT}
  store ptr %s, ptr @chain
  ret ptr %s
}}

define internal void @seq.move(ptr %s, i64 %size, i64 %front, i64 %capacity) nounwind noinline {{
  %count = add i64 %front, %capacity
  %block = call ptr @reserve(i64 %count, i64 %size, i64 8)
  %room = mul i64 %count, %size
  %taken = add i64 %room, 8
  store i64 %taken, ptr %block
  %gap = mul i64 %front, %size
  %offset = add i64 %gap, 8
  %fresh = getelementptr i8, ptr %block, i64 %offset
  %data = load ptr, ptr %s+{DATA}
  %length = load i64, ptr %s+{LENGTH}
  %used = mul i64 %length, %size
  call void @llvm.memcpy.p0.p0.i64(ptr %fresh, ptr %data, i64 %used, i1 false)
  %old = load ptr, ptr %s+{BLOCK}
  call void @release(ptr %old)
  store ptr %block, ptr %s+{BLOCK}
  store ptr %fresh, ptr %s+{DATA}
  store i64 %capacity, ptr %s+{CAPACITY}
  ret void
}}

define internal void @seq.grow(ptr %s, i64 %size) nounwind noinline cold {{
  %length = load i64, ptr %s+{LENGTH}
  %half = lshr i64 %length, 1
  %more = add i64 %half, 16
  %capacity = add i64 %length, %more
  call void @seq.move(ptr %s, i64 %size, i64 0, i64 %capacity)
  ret void
}}

define internal void @release(ptr %block) nounwind {{
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %free
free:
  %size = load i64, ptr %block
  %total = load i64, ptr @bytes
  %left = sub i64 %total, %size
  store i64 %left, ptr @bytes
  call void @free(ptr %block)
  br label %done
done:
  ret void
}}

define internal ptr @str.of(i32 %code) nounwind noinline {{
start:
  %wide = zext i32 %code to i64
  %kept = getelementptr [{HEADER + 8} x i8], ptr @letters, i64 %wide
  %small = icmp ult i32 %code, 256
  br i1 %small, label %fill, label %make
make:
  %made = call ptr @seq.new(i64 1, i64 4, ptr null)
  br label %fill
fill:
  %s = phi ptr [%kept, %start], [%made, %make]
  %data = getelementptr i8, ptr %s, i64 {HEADER}
  store i32 %code, ptr %data
  store ptr %data, ptr %s+{DATA}
  store i64 1, ptr %s+{LENGTH}
  ret ptr %s
}}

define internal void @seq.mark(ptr %s) nounwind noinline {{
  %unset = icmp eq ptr %s, null
  br i1 %unset, label %done, label %look
look:
  %epoch = load i64, ptr @epoch
  %mark = load i64, ptr %s+{MARK}
  store i64 %epoch, ptr %s+{MARK}
  %trace = load ptr, ptr %s+{TRACE}
  %again = icmp eq i64 %mark, %epoch
  %flat = icmp eq ptr %trace, null
  %skip = or i1 %again, %flat
  br i1 %skip, label %done, label %descend
descend:
  call void %trace(ptr %s)
  br label %done
done:
  ret void
}}

define internal void @seq.drop(ptr %link) nounwind {{
  %s = load ptr, ptr %link
  %next = load ptr, ptr %s+{NEXT}
  store ptr %next, ptr %link
  %size = load i64, ptr %s+{BYTES}
  %total = load i64, ptr @bytes
  %left = sub i64 %total, %size
  store i64 %left, ptr @bytes
  %block = load ptr, ptr %s+{BLOCK}
  call void @release(ptr %block)
  %owned = load ptr, ptr %s+{OWNED}
  %none = icmp eq ptr %owned, null
  br i1 %none, label %free, label %disown
disown:
  call void @Py_DecRef(ptr %owned)
  br label %free
free:
  %grains = udiv i64 %size, {_GRAIN}
  %small = icmp ult i64 %grains, {_SIZES}
  br i1 %small, label %keep, label %large
keep:
  %list = getelementptr ptr, ptr @spare, i64 %grains
  %first = load ptr, ptr %list
  store ptr %first, ptr %s+{NEXT}
  store ptr %s, ptr %list
  ret void
large:
  call void @free(ptr %s)
  ret void
}}

define internal void @spare.free() nounwind noinline optsize {{
start:
  br label %each
each:
  %which = phi i64 [0, %start], [%which, %free], [%following, %onward]
  %list = getelementptr ptr, ptr @spare, i64 %which
  %s = load ptr, ptr %list
  %none = icmp eq ptr %s, null
  br i1 %none, label %onward, label %free
free:
  %next = load ptr, ptr %s+{NEXT}
  store ptr %next, ptr %list
  call void @free(ptr %s)
  br label %each
onward:
  %following = add i64 %which, 1
  %more = icmp ult i64 %following, {_SIZES}
  br i1 %more, label %each, label %done
done:
  ret void
}}

define internal void @gc.begin() nounwind {{
  %old = load i64, ptr @epoch
  %new = add i64 %old, 1
  store i64 %new, ptr @epoch
  ret void
}}

define internal void @gc.sweep(ptr %oldest) nounwind noinline {{
start:
  call void @spare.free()
  %epoch = load i64, ptr @epoch
  br label %roots
roots:
  %root = phi ptr [%oldest, %start], [%older, %keep]
  %last = icmp eq ptr %root, null
  br i1 %last, label %sweep, label %keep
keep:
  call void @seq.mark(ptr %root)
  %older = load ptr, ptr %root+{NEXT}
  br label %roots
sweep:
  %link = phi ptr [@chain, %roots], [%onward, %look], [%link, %drop]
  %s = load ptr, ptr %link
  %end = icmp eq ptr %s, %oldest
  br i1 %end, label %done, label %look
look:
  %onward = getelementptr i8, ptr %s, i64 {NEXT}
  %mark = load i64, ptr %s+{MARK}
  %alive = icmp eq i64 %mark, %epoch
  br i1 %alive, label %sweep, label %drop
drop:
  call void @seq.drop(ptr %link)
  br label %sweep
done:
  ret void
}}

define internal void @hold(ptr %object) nounwind noinline {{
  %old = load ptr, ptr @held
  store ptr %object, ptr @held
  call void @Py_DecRef(ptr %old)
  ret void
}}

define internal void @leave(i32 %collecting, i32 %guard, ptr %status) nounwind noinline {{
  %code = zext i32 %guard to i64
  store i64 %code, ptr %status
  %returned = icmp eq i32 %guard, 0
  %one = zext i1 %returned to i64
  %before = load i64, ptr %status+8
  %after = add i64 %before, %one
  store i64 %after, ptr %status+8
  %balance = load i64, ptr @balance
  store i64 %balance, ptr %status+16
  call void @hold(ptr null)
  call void @gc.begin()
  call void @gc.sweep(ptr null)
  call void @spare.free()
  store i64 0, ptr @bytes
  %seen = load ptr, ptr @seen
  call void @Py_DecRef(ptr %seen)
  store ptr null, ptr @seen
  %paused = icmp ne i32 %collecting, 0
  br i1 %paused, label %resume, label %done
resume:
  call i32 @PyGC_Enable()
  br label %done
done:
  ret void
}}

define internal ptr @seen.swap(ptr %object, ptr %s) nounwind noinline {{
start:
  %known = load ptr, ptr @seen
  %none = icmp eq ptr %known, null
  br i1 %none, label %make, label %look
make:
  %made = call ptr @PyDict_New()
  store ptr %made, ptr @seen
  call ptr @checked(ptr %made)
  br label %look
look:
  %table = load ptr, ptr @seen
  %key = call ptr @PyLong_FromVoidPtr(ptr %object)
  call ptr @checked(ptr %key)
  %value = call ptr @PyLong_FromVoidPtr(ptr %s)
  call ptr @checked(ptr %value)
  %kept = call ptr @PyDict_SetDefault(ptr %table, ptr %key, ptr %value)
  call ptr @checked(ptr %kept)
  %first = call ptr @PyLong_AsVoidPtr(ptr %kept)
  call void @Py_DecRef(ptr %key)
  call void @Py_DecRef(ptr %value)
  ret ptr %first
}}

define internal void @sync(i32 %step) nounwind noinline {{
start:
  %first = load ptr, ptr @chain
  br label %each
each:
  %s = phi ptr [%first, %start], [%next, %look], [%next, %write]
  %end = icmp eq ptr %s, null
  br i1 %end, label %done, label %look
look:
  %next = load ptr, ptr %s+{NEXT}
  %sync = load ptr, ptr %s+{SYNC}
  %private = icmp eq ptr %sync, null
  br i1 %private, label %each, label %write
write:
  call void %sync(ptr %s, i32 %step)
  br label %each
done:
  ret void
}}
"""

_DECLARATIONS = """
i32 @_setjmp(ptr) returns_twice
void @_longjmp(ptr, i32) noreturn
ptr @malloc(i64)
void @free(ptr)
void @Py_IncRef(ptr)
void @Py_DecRef(ptr)
void @PyErr_Clear()
i32 @PyGC_Disable()
i32 @PyGC_Enable()
ptr @PyThreadState_Get()
i64 @PyThread_get_stacksize()
i32 @Py_GetRecursionLimit()
ptr @PyDict_New()
i32 @PyDict_Next(ptr, ptr, ptr, ptr)
i32 @PyDict_SetItem(ptr, ptr, ptr)
i32 @PyDict_Update(ptr, ptr)
void @PyDict_Clear(ptr)
ptr @PySet_New(ptr)
ptr @PyFrozenSet_New(ptr)
ptr @PyMem_Calloc(i64, i64)
i64 @PyObject_Hash(ptr)
ptr @PySequence_List(ptr)
void @abort() noreturn
ptr @PyDict_GetItem(ptr, ptr)
ptr @PyDict_SetDefault(ptr, ptr, ptr)
ptr @_PyType_Lookup(ptr, ptr)
ptr @PyFunction_GetCode(ptr)
ptr @PyFunction_GetDefaults(ptr)
ptr @PyObject_VectorcallDict(ptr, ptr, i64, ptr)
ptr @PyLong_FromLong(i64)
ptr @PyLong_FromVoidPtr(ptr)
ptr @PyLong_AsVoidPtr(ptr)
i64 @PyLong_AsLongAndOverflow(ptr, ptr)
ptr @PyFloat_FromDouble(double)
ptr @PyList_New(i64)
ptr @PyTuple_New(i64)
ptr @PyBytes_FromStringAndSize(ptr, i64)
ptr @PyUnicode_FromOrdinal(i32)
ptr @PyUnicode_FromKindAndData(i32, ptr, i64)
i64 @PyUnicode_GetLength(ptr)
i32 @PyUnicode_Compare(ptr, ptr)
ptr @PyUnicode_AsUCS4(ptr, ptr, i64, i32)
void @llvm.memset.p0.i64(ptr, i8, i64, i1)
void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
ptr @llvm.addressofreturnaddress.p0()
i64 @llvm.readcyclecounter()
i64 @llvm.abs.i64(i64, i1)
i64 @llvm.ctlz.i64(i64, i1)
i64 @llvm.ctpop.i64(i64)
i64 @llvm.fshl.i64(i64, i64, i64)
i64 @llvm.vector.reduce.or.v8i64(<8 x i64>)
i64 @llvm.smin.i64(i64, i64)
i64 @llvm.smax.i64(i64, i64)
i64 @llvm.umin.i64(i64, i64)
{i64, i1} @llvm.sadd.with.overflow.i64(i64, i64)
{i64, i1} @llvm.ssub.with.overflow.i64(i64, i64)
{i64, i1} @llvm.smul.with.overflow.i64(i64, i64)
double @llvm.fabs.f64(double)
double @llvm.sqrt.f64(double)
double @llvm.floor.f64(double)
double @llvm.ceil.f64(double)
double @llvm.roundeven.f64(double)
double @llvm.copysign.f64(double, double)
"""

_SYMBOL = re.compile(r"@([\w.]+)")
# `ptr %s+8` at the end of a load or store is our shorthand for a field's address.
_FIELD = re.compile(r"^(.*ptr )([%@][\w.]+)\+(\d+)$", re.MULTILINE)


def _spell_field(match: re.Match[str]) -> str:
    name = f"%field{match.start()}"
    return f"  {name} = getelementptr i8, ptr {match[2]}, i64 {match[3]}\n{match[1]}{name}"


_SHARED = {
    _SYMBOL.findall(text)[0]: text
    for text in (
        *_FIELD.sub(_spell_field, _TEXT + algorithms.TEXT).strip().split("\n\n"),
        *(f"declare {line} nounwind" for line in _DECLARATIONS.strip().splitlines()),
    )
}


def link(entry: str, definitions: dict[str, str], metadata: Iterable[str]) -> str:
    """A whole module: `entry` and only what it reaches, as each extra function costs compile time."""
    available = _SHARED | definitions
    names = [entry]
    for name in names:
        names.extend(found for found in dict.fromkeys(_SYMBOL.findall(available[name])) if found not in names)
    # !0 is the range of a length, and !1 marks a branch that is seldom taken.
    fixed = [f"!0 = !{{i64 0, i64 {MEMORY_LIMIT + 1}}}", '!1 = !{!"branch_weights", i32 1, i32 600}']
    return "\n".join([*(available[name] for name in names), *fixed, *metadata])
