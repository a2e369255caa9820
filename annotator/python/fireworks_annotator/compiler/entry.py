"""The way in and out of compiled code: check what it assumes, copy in, run, and commit only if no guard tripped."""

import signal
import sys

from .. import syntax
from . import aliases, kinds, layouts, ledger, objects, runtime
from .function import invoke, stack_position
from .ir import GUARDS, Builder, Value
from .kinds import Endless, Type, Unsupported
from .names import GENERATOR, MISSING, Pin, Source
from .objects import peek
from .outlined import LoopSource, Outlined
from .sequences import field
from .unit import Unit

_MAX_PASSES = 40
# Room on the stack for what CPython's own version of a library call would use.
_SPARE_DEPTH = 12
# Compiled calls use the thread's C stack, whatever the recursion limit says, and a frame can be of any size.
_MAX_DEPTH = 5000
_MAX_STACK_BYTES = 1 << 20
# Interpreting costs some tens of times what compiled work does, so copying that costs more than this never pays.
_COSTLY_RATIO = 32
_COSTLY_BYTES = 4096
# What the interpreter spends on each step to a place before it can call a loop, in the ledger's unit.
_PLACE_COST = 2500
# Byte offsets in `random.Random`'s object.
_RANDOM_INDEX, _RANDOM_WORDS, _RANDOM_BYTES = 16, 20, 624 * 4
# The byte offset in a thread's state of the depth that is left, or in Python 3.10 of the depth that is used.
_RECURSION_COUNT = {10: 32, 11: 32, 12: 28, 13: 44}.get(sys.version_info.minor)
_TIMER_SIGNALS = signal.SIGALRM.value, signal.SIGVTALRM.value, signal.SIGPROF.value
# `signal.getsignal` is a slow wrapper around this.
_GET_HANDLER = sys.modules["_signal"].getsignal

# `self` is what to call when the signature does not fit. The status holds the last guard, a count of returns
# and the balance.
_ENTRY = """
define ptr @{name}(ptr %self, ptr %arguments, i64 %count) {{
  %collecting = call i32 @PyGC_Disable()
  %guard = call i32 @_setjmp(ptr @jump) returns_twice
  %fresh = icmp eq i32 %guard, 0
  br i1 %fresh, label %run, label %tripped
run:
  %result = call ptr @body(ptr %arguments)
  call void @leave(i32 %collecting, i32 0, ptr {status})
  ret ptr %result
tripped:
  call void @leave(i32 %collecting, i32 %guard, ptr {status})
  %other = icmp eq i32 %guard, {signature}
  br i1 %other, label %next, label %interpret
next:
  %answer = call ptr @PyObject_VectorcallDict(ptr %self, ptr %arguments, i64 %count, ptr null)
  ret ptr %answer
interpret:
  call void @Py_IncRef(ptr {missed})
  ret ptr {missed}
}}
"""


def generate(unit: Unit, source: Source, arguments: list[Type], name: str, status: int, *, aliased: bool) -> str:
    """The LLVM module for `source`, with its entry called `name`."""
    for _ in range(_MAX_PASSES):
        unit.start_pass()
        _body(unit, source, arguments)
        if aliased or aliases.are_seen(one.lookup.value if one.lookup else one.value for one in unit.inputs.values()):
            aliases.unite(unit, _given(unit, arguments))
        if not unit.changed:
            break
    else:
        raise Endless("has types that do not settle")
    if unit.refusals:
        raise unit.refusals[0]
    if isinstance(source, LoopSource):
        _check_globals(unit, source)
        if source.compares_identity and _has_tuples(unit, arguments):
            raise Unsupported("would hand back copies of tuples, in a file that uses `is` or `id`")
    unit.definitions[name] = _ENTRY.format(
        name=name,
        status=f"inttoptr (i64 {status} to ptr)",
        signature=GUARDS.index("signature"),
        missed=unit.address(...),
    )
    return runtime.link(name, unit.definitions, unit.metadata())


def _given(unit: Unit, arguments: list[Type]) -> list[Type]:
    """The types of all that is copied in, and of its parts."""
    found = [*arguments, *(given.type for given in unit.inputs.values())]
    for kind in found:
        found += kinds.parts(kind.item if kinds.is_a(kind, "dict", "set") and isinstance(kind, kinds.Seq) else kind)
    return found


def _has_tuples(unit: Unit, arguments: list[Type]) -> bool:
    return any(isinstance(kind, kinds.Tuple) for kind in _given(unit, arguments))


def _check_globals(unit: Unit, source: LoopSource) -> None:
    """A global that a loop assigns only gets its value at the end, so no function that it calls may look at it."""
    for pin in (*unit.pins.values(), *(given.lookup for given in unit.inputs.values())):
        if pin and pin.owner is source.function.__globals__ and pin.key in source.assigned_globals:
            raise Unsupported(f"assigns to the global {pin.key}, which a function that it calls reads")


def _body(unit: Unit, source: Source, types: list[Type]) -> None:
    b = Builder(unit, "body")
    # The checks depend on what the function turns out to use, so they are written last and run first.
    checks, work = b.label(), b.label()
    b.jump(checks)
    b.start(work)
    arguments = [objects.unbox(b, kind, peek(b, "ptr", "%arguments", 8 * at)) for at, kind in enumerate(types)]
    inputs, run = b.label(), b.label()
    b.jump(inputs)
    b.start(run)
    shares = any(map(kinds.on_heap, [*types, *(given.type for given in unit.inputs.values())]))
    if shares:
        copied, begun = b.op("load i64, ptr @bytes"), _clock(b)
    known = len(unit.inputs)
    if isinstance(source, LoopSource) and source.place_steps:
        ledger.charge(b, _PLACE_COST * source.place_steps)
    instance = unit.instance(source, source.node, source)
    if isinstance(source, LoopSource):
        for name, kind in zip(syntax.parameters(source.node), types, strict=True):
            instance.variables.setdefault(name, kind)
        Outlined(unit, instance).build()
    result = invoke(b, unit, instance, arguments, _room(b))
    unit.changed |= len(unit.inputs) != known
    if shares:
        _judge_cost(b, copied, begun)
    _commit(b, unit, result, [*types, *(given.type for given in unit.inputs.values())])

    b.start(checks)
    _check_assumptions(b, unit, source, shares or bool(unit.inputs))
    if unit.recurses:
        _limit_stack(b)
    if shares:
        b.do(f"store i64 {_clock(b)}, ptr @entered")
    b.jump(work)

    b.start(inputs)
    for given in unit.inputs.values():
        unit.definitions[given.cell] = f"@{given.cell} = internal global {given.type.ll} zeroinitializer"
        pointer = _look_up(b, given.lookup) if given.lookup else unit.address(given.value)
        b.guard(b.op(f"icmp eq ptr {pointer}, null"), "patched")
        b.do(f"store {objects.unbox(b, given.type, pointer)}, ptr @{given.cell}")
    if needs_owners(unit, source, types):
        assert isinstance(source, LoopSource)
        _check_owners(b, source, peek(b, "ptr", "%arguments", 8 * len(types)))
    if unit.uses_random:
        generator = unit.address(GENERATOR)
        b.do(f"store i32 {peek(b, 'i32', generator, _RANDOM_INDEX)}, ptr @mt.index")
        _copy_words(b, "@mt.words", field(b, generator, _RANDOM_WORDS))
        b.do("call void @mt.temper()")
    b.jump(run)
    b.finish("ptr", "ptr %arguments", "noinline")


def needs_owners(unit: Unit, source: Source, arguments: list[Type]) -> bool:
    """Whether the code takes one more argument: a list of the dicts that hold the loop's places."""
    has_dicts = any(kinds.is_a(kind, "dict") for kind in _given(unit, arguments))
    return isinstance(source, LoopSource) and source.place_steps > 0 and has_dicts


def _check_owners(b: Builder, source: LoopSource, owners: str) -> None:
    """A place is a second copy of an entry if its dict has been copied in, which only does if neither changes."""
    items = peek(b, "ptr", owners, layouts.ITEMS)
    with b.repeat(peek(b, "i64", owners, layouts.PAYLOAD)) as at:
        owner = b.op(f"load ptr, ptr {layouts.element(b, 'ptr', items, at)}")
        copy = b.op(f"call ptr @seen.swap(ptr {owner}, ptr {owner})")
        with b.when(b.op(f"icmp ne ptr {copy}, {owner}")):
            is_written = b.op(f"icmp slt i64 {peek(b, 'i64', copy, runtime.FAMILY)}, 0")
            b.guard("true" if source.writes_shared else is_written, "alias")


def _look_up(b: Builder, pin: Pin) -> str:
    finder = "PyDict_GetItem" if isinstance(pin.owner, dict) else "_PyType_Lookup"
    return b.op(f"call ptr @{finder}(ptr {b.module.address(pin.owner)}, ptr {b.module.address(sys.intern(pin.key))})")


def _differs(b: Builder, pointer: str, expected: object) -> str:
    return b.op(f"icmp ne ptr {pointer}, {'null' if expected is MISSING else b.module.address(expected)}")


def _check_assumptions(b: Builder, unit: Unit, entered: Source, shares: bool) -> None:
    for pin in unit.pins.values():
        b.guard(_differs(b, _look_up(b, pin), pin.value), "patched")
    for source in unit.called:
        function = unit.address(source.function)
        code = b.op(f"call ptr @PyFunction_GetCode(ptr {function})")
        foreign = "true"
        for ours in source.codes:
            foreign = b.op(f"and i1 {foreign}, {_differs(b, code, ours)}")
        b.guard(foreign, "patched")
        if source.function.__defaults__:
            defaults = b.op(f"call ptr @PyFunction_GetDefaults(ptr {function})")
            b.guard(_differs(b, defaults, source.function.__defaults__), "patched")
    _check_timers(b)
    loop = entered if isinstance(entered, LoopSource) else None
    shares |= bool(loop and loop.reads_shared)
    # A loop could be waiting for another thread to change what is about to be copied. And another thread may get its
    # turn before a loop's variables are assigned, so that what it has stored in them would be lost.
    if (shares and any(syntax.may_wait(one.node) for one in (entered, *unit.called))) or (loop and loop.writes_shared):
        thread = b.op("call ptr @PyThreadState_Get()")
        for offset in (0, 8):
            b.guard(b.op(f"icmp ne ptr {peek(b, 'ptr', thread, offset)}, null"), "threads")
    if unit.keeps_balance:
        b.guard(ledger.is_overdrawn(b), "cost")
    with b.when(b.op(f"icmp sgt i64 {b.op('load i64, ptr @costly')}, 1")):
        b.do("store i64 1, ptr @costly")
        b.trip("cost")


def _check_timers(b: Builder) -> None:
    """A handler for a timer's signal is there to interrupt the call, and compiled code would make it wait."""
    for number in _TIMER_SIGNALS:
        b.do(f"call void @Py_IncRef(ptr {b.module.address(number)})")
        found = objects.call(b, _GET_HANDLER, [b.module.address(number)])
        handler = b.op(f"call ptr @checked(ptr {found})")
        # Only its address is used. The default and "ignore" are small integers, of which there is one each.
        b.do(f"call void @Py_DecRef(ptr {handler})")
        is_set = b.op(
            f"and i1 {_differs(b, handler, signal.SIG_DFL.value)}, {_differs(b, handler, signal.SIG_IGN.value)}"
        )
        b.guard(is_set, "signals")


def _room(b: Builder) -> str:
    """How much deeper CPython would let calls nest, from the thread's state."""
    if _RECURSION_COUNT is None:
        raise Unsupported("this version of Python is not supported")
    left = peek(b, "i32", b.op("call ptr @PyThreadState_Get()"), _RECURSION_COUNT)
    if sys.version_info < (3, 11):
        left = b.op(f"sub i32 {b.op('call i32 @Py_GetRecursionLimit()')}, {left}")
    room = b.op(f"sub i64 {b.op(f'sext i32 {left} to i64')}, {_SPARE_DEPTH}")
    return b.op(f"call i64 @llvm.smin.i64(i64 {room}, i64 {_MAX_DEPTH})")


def _limit_stack(b: Builder) -> None:
    """Recursion may take half of the size given to `threading.stack_size`. That is 0 by default, which wraps here."""
    half = b.op(f"sub i64 {b.op('lshr i64 ' + b.op('call i64 @PyThread_get_stacksize()') + ', 1')}, 1")
    allowed = b.op(f"call i64 @llvm.umin.i64(i64 {half}, i64 {_MAX_STACK_BYTES})")
    b.do(f"store i64 {b.op(f'sub i64 {stack_position(b)}, {allowed}')}, ptr @stack.floor")


def _clock(b: Builder) -> str:
    return b.op("call i64 @llvm.readcyclecounter()")


def _judge_cost(b: Builder, copied: str, begun: str) -> None:
    """Count the calls in a row whose copying dwarfed their work. One alone may just have met page faults."""
    copying = b.op(f"sub i64 {begun}, {b.op('load i64, ptr @entered')}")
    worked = b.op(f"mul i64 {b.op(f'sub i64 {_clock(b)}, {begun}')}, {_COSTLY_RATIO}")
    large = b.op(f"icmp sgt i64 {copied}, {_COSTLY_BYTES}")
    costly = b.op(f"and i1 {large}, {b.op(f'icmp sgt i64 {copying}, {worked}')}")
    more = b.op(f"add i64 {b.op('load i64, ptr @costly')}, 1")
    b.do(f"store i64 {b.op(f'select i1 {costly}, i64 {more}, i64 0')}, ptr @costly")


def _copy_words(b: Builder, target: str, source: str) -> None:
    b.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {_RANDOM_BYTES}, i1 false)")


def _commit(b: Builder, unit: Unit, result: Value, given: list[Type]) -> None:
    writes = any(map(objects.written, given))
    objects.refuse_nan(b, result)
    if writes:
        b.do(f"call void @sync(i32 {runtime.CHECK})")
    boxed = objects.box(b, result)
    if writes:
        b.do(f"call void @sync(i32 {runtime.STAGE})")
        b.do(f"call void @sync(i32 {runtime.COMMIT})")
    if unit.uses_random:
        generator = unit.address(GENERATOR)
        b.do(f"store i32 {b.op('load i32, ptr @mt.index')}, ptr {field(b, generator, _RANDOM_INDEX)}")
        _copy_words(b, field(b, generator, _RANDOM_WORDS), "@mt.words")
    b.end(f"ret ptr {boxed}")
