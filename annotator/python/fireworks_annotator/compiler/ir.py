"""Writes LLVM functions as text, over values that carry their Python type.

Compiled code works on private copies and commits only when it returns. So any operation that cannot give CPython's
answer simply trips a guard, which abandons the call and leaves it to the interpreter.
"""

import ast
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from . import kinds
from .kinds import (
    BOOL,
    CHAR,
    FLOAT,
    INT,
    NEVER,
    NONE,
    STR,
    Endless,
    Inference,
    Record,
    Seq,
    Tuple,
    Type,
    Union,
    Unsupported,
)

# A guard's code is its position here. Zero means that the call returned.
GUARDS = (
    *("", "signature", "patched", "alias", "threads", "signals", "cost", "overflow", "precision", "zero"),
    *("domain", "index", "type", "unbound", "raise", "recursion", "memory"),
)
# How many turns of a loop may be written out in a row.
UNROLLINGS = (2, 4, 8)


@dataclass(frozen=True)
class Value:
    type: Type
    ll: str

    def __str__(self) -> str:
        return f"{self.type.ll} {self.ll}"


NOTHING = Value(NEVER, "zeroinitializer")


def constant(value: bool | int | float | None) -> Value:
    if value is None:
        return Value(NONE, "false")
    if isinstance(value, bool):
        return Value(BOOL, str(value).lower())
    if isinstance(value, float):
        return Value(FLOAT, f"0x{struct.pack('>d', value).hex()}")
    if not -(2**63) <= value < 2**63:
        raise Unsupported("uses an integer beyond 64 bits")
    return Value(INT, str(value))


def literal(value: Value) -> int | None:
    """The number, if `value` is an integer constant."""
    return int(value.ll) if value.type is INT and not value.ll.startswith(("%", "z")) else None


class Module(Inference):
    """What the functions of one compilation share. The tables of types last; the text is written anew by each pass."""

    def __init__(self) -> None:
        super().__init__()
        self._families: dict[Hashable, Seq] = {}
        # The objects whose addresses are in the code.
        self.objects: dict[int, object] = {}
        # The string that each constant stands for, by the constant's name.
        self.texts: dict[str, str] = {}
        self.keeps_balance = False
        self.start_pass()

    def start_pass(self) -> None:
        self.changed = False
        self.definitions: dict[str, str] = {}
        self.refusals: list[Unsupported] = []
        self.allocations = 0
        # The families that the code so far reads and changes, in order.
        self.reads: list[Seq] = []
        self.writes: list[Seq] = []
        self.uses_numpy = False
        self._regions: dict[str, int] = {}

    def family(self, key: Hashable, kind: str, item: Type, ndim: int = 1, variant: str = "") -> Seq:
        return self._families.setdefault((key, kind, ndim, variant, item.name), Seq(kind, item, ndim, variant))

    def function(self, target: Hashable) -> object:
        """The Python object of a function that is the same at every call."""
        raise Unsupported("passes a function in or out")

    def note_write(self, family: Seq) -> None:
        self.changed |= not family.written
        family.root.changes = True
        self.writes.append(family)

    def address(self, target: object) -> str:
        self.objects[id(target)] = target
        return f"inttoptr (i64 {id(target)} to ptr)"

    def region(self, name: str) -> str:
        """The tag for an access to memory that no access with another region's name can touch."""
        return f"!tbaa !{self._regions.setdefault(name, 10 + 2 * len(self._regions))}"

    def metadata(self) -> Iterator[str]:
        yield '!2 = !{!"regions"}'
        for times in UNROLLINGS:
            yield f'!{times + 1} = distinct !{{!{times + 1}, !{{!"llvm.loop.unroll.count", i32 {times}}}}}'
        for name, number in self._regions.items():
            yield f"!{number} = !{{!{number + 1}, !{number + 1}, i64 0}}"
            yield f'!{number + 1} = !{{!"{name}", !2, i64 0}}'


class Builder:
    """One function under construction."""

    def __init__(self, module: Module, name: str) -> None:
        self.module = module
        self.name = name
        # The syntax being compiled, and what tells its copies apart where one function holds several.
        self.node: ast.AST | None = None
        self.context: tuple[Hashable, ...] = ()
        self.lines: list[str] = []
        self.prologue: list[str] = []
        self._numbers = count()
        self._guards: set[str] = set()
        self._open = True
        # Whether the current block can be reached, and the blocks that can.
        self._live = True
        self._targets: set[str] = set()

    def helper(self, name: str, *arguments: Value) -> Value:
        """Call a function of the prelude."""
        raise Unsupported(f"{name} cannot be used here")

    def define(self, name: str, result: str, parameters: str, emit: Callable[["Builder"], None]) -> str:
        """The symbol of a function that `emit` writes, unless this pass has it already."""
        if name not in self.module.definitions:
            inner = Builder(self.module, name)
            emit(inner)
            inner.finish(result, parameters, "noinline optsize")
        return f"@{name}"

    @property
    def site(self) -> Hashable:
        """Identifies an allocation or a call from one pass to the next."""
        return self.name, self.context, self.node

    @contextmanager
    def within(self, part: Hashable) -> Iterator[None]:
        """Code whose allocations and calls are not those of other parts of the same syntax."""
        before, self.context = self.context, (*self.context, self.node, part)
        try:
            yield
        finally:
            self.context = before

    @property
    def reachable(self) -> bool:
        return self._open and self._live

    def do(self, text: str) -> None:
        if not self._open:
            self.start(self.label())
        self.lines.append(text)

    def op(self, text: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {text}")
        return name

    def alloca(self, ll: str, initial: str | None = None) -> str:
        name = f"%v{next(self._numbers)}"
        self.prologue.append(f"{name} = alloca {ll}")
        if initial is not None:
            self.do(f"store {ll} {initial}, ptr {name}")
        return name

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        self.jump(label)
        self.lines.append(f"{label}:")
        self._open, self._live = True, label in self._targets

    def end(self, text: str) -> None:
        self.do(text)
        self._open = False

    def jump(self, label: str, *, unroll: int = 0) -> None:
        if self._open:
            self._targets.update([label] * self._live)
            self.end(f"br label %{label}" + f", !llvm.loop !{unroll + 1}" * bool(unroll))

    def branch(self, condition: str, yes: str, no: str, *, seldom: bool = False) -> None:
        if self.reachable:
            self._targets.update({"true": [yes], "false": [no]}.get(condition, [yes, no]))
        self.end(f"br i1 {condition}, label %{yes}, label %{no}{', !prof !1' * seldom}")

    def resume(self, label: str, *, live: bool) -> None:
        """Start a block that is reached by a jump which has yet to be written."""
        self._targets.update([label] * live)
        self.start(label)

    def leave_if(self, condition: str, label: str) -> None:
        onward = self.label()
        self.branch(condition, label, onward)
        self.start(onward)

    def leave_unless(self, condition: str, label: str) -> None:
        onward = self.label()
        self.branch(condition, onward, label)
        self.start(onward)

    def guard(self, failed: str, guard: str) -> None:
        self._guards.add(guard)
        self.leave_if(failed, f"trip.{guard}")

    def trip(self, guard: str) -> Value:
        self._guards.add(guard)
        self.jump(f"trip.{guard}")
        return NOTHING

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        after = self.label()
        self.leave_unless(condition, after)
        yield
        self.start(after)

    @contextmanager
    def repeat(self, times: str) -> Iterator[str]:
        """A loop over the numbers below `times`."""
        counter, head, after = self.alloca("i64", "0"), self.label(), self.label()
        self.start(head)
        number = self.op(f"load i64, ptr {counter}")
        self.leave_unless(self.op(f"icmp slt i64 {number}, {times}"), after)
        yield number
        self.do(f"store i64 {self.op(f'add nsw i64 {number}, 1')}, ptr {counter}")
        self.jump(head)
        self.start(after)

    def attempt(self, emit: Callable[[], object], *, trip: bool = True) -> Unsupported | None:
        """Run `emit`. If it refuses, take back what it wrote, and trip unless there is another way on."""
        length, state = len(self.lines), (self._open, self._live, self.node)
        try:
            emit()
        except Endless:
            raise
        except Unsupported as refusal:
            del self.lines[length:]
            self._open, self._live, self.node = state
            if trip:
                self.trip("type")
            return refusal
        return None

    def finish(self, result: str, parameters: str, attributes: str = "") -> None:
        if self._open:
            self.end("unreachable")
        header = f"define internal {result} @{self.name}({parameters}) nounwind {attributes} {{"
        trips = [
            f"trip.{name}:\ncall void @trip(i32 {GUARDS.index(name)})\nunreachable" for name in sorted(self._guards)
        ]
        self.module.definitions[self.name] = "\n".join([header, *self.prologue, *self.lines, *trips, "}"])

    def pack(self, items: Sequence[Value], record: Record | None = None) -> Value:
        """A tuple, or else a record like the given one."""
        if any(item.type == NEVER for item in items):
            return NOTHING
        types = tuple(item.type for item in items)
        kind = Record(record.label, types, record.target) if record else Tuple(types)
        packed = "zeroinitializer"
        for position, item in enumerate(items):
            packed = self.op(f"insertvalue {kind.ll} {packed}, {item}, {position}")
        return Value(kind, packed)

    def unpack(self, value: Value) -> list[Value]:
        assert isinstance(value.type, Tuple | Record)
        return [Value(item, self.op(f"extractvalue {value}, {at}")) for at, item in enumerate(value.type.items)]

    def coerce(self, value: Value, target: Type) -> Value:
        """`value` as a `target`, which inference has made wide enough for it."""
        if value.type.name == target.name:
            return value
        if value.type == NEVER:
            return Value(target, "zeroinitializer")
        if isinstance(value.type, Union):
            return self.dispatch(lambda member: self.coerce(member, target), value)
        if value.type is CHAR and target is STR:
            self.module.allocations += 1
            return Value(STR, self.op(f"call ptr @str.of({value})"))
        if isinstance(target, Tuple | Record):
            items = [self.coerce(*pair) for pair in zip(self.unpack(value), target.items, strict=True)]
            return self.pack(items, target if isinstance(target, Record) else None)
        tag = [kinds.label(member) for member in kinds.members(target)].index(kinds.label(value.type))
        member = self.coerce(value, kinds.members(target)[tag])
        tagged = self.op(f"insertvalue {target.ll} zeroinitializer, i8 {tag}, 0")
        return Value(target, self.op(f"insertvalue {target.ll} {tagged}, {member}, {tag + 1}"))

    def dispatch(self, emit: Callable[..., Value], *values: Value) -> Value:
        """Call `emit` for each combination of plain types that `values` can have, and join the results."""
        if any(value.type == NEVER for value in values):
            return self.trip("type")
        at = next((at for at, value in enumerate(values) if isinstance(value.type, Union)), None)
        if at is None:
            if all(value.type is not NONE for value in values):
                return emit(*values)
            # Nearly every operation on None raises, so it is no reason to refuse the rest of the function.
            results: list[Value] = []
            self.attempt(lambda: results.append(emit(*values)))
            return results[0] if results else NOTHING
        union, merge = values[at], Merge(self)
        members = kinds.members(union.type)
        tag = self.op(f"extractvalue {union}, 0")

        def variant(index: int) -> None:
            member = Value(members[index], self.op(f"extractvalue {union}, {index + 1}"))
            merge.add(self.dispatch(emit, *values[:at], member, *values[at + 1 :]))

        refusals = []
        for index in range(len(members)):
            other = self.label()
            if index < len(members) - 1:
                self.leave_unless(self.op(f"icmp eq i8 {tag}, {index}"), other)
            refusals.append(self.attempt(lambda: variant(index)))  # noqa: B023 (called at once)
            if index < len(members) - 1:
                self.start(other)
        if refusals[0] and all(refusals):
            raise refusals[0]
        return merge.result()

    def narrow(self, value: Value, accept: Callable[[Type], bool], what: str) -> Value:
        """The one member of `value`'s type that is acceptable. Any other trips."""
        if value.type in (NEVER, NONE):
            return self.trip("type")
        found = [member for member in kinds.members(value.type) if accept(member)]
        if len(found) != 1:
            spelled = " or ".join(map(kinds.label, kinds.members(value.type)))
            raise Unsupported(f"uses {spelled} where only {what} is compiled")
        return self.dispatch(lambda member: member if accept(member.type) else self.trip("type"), value)

    def choose(self, condition: str, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        if condition in ("true", "false"):
            return yes() if condition == "true" else no()
        merge, other = Merge(self), self.label()
        self.leave_unless(condition, other)
        merge.add(yes())
        self.start(other)
        merge.add(no())
        return merge.result()


class Merge:
    """Joins the values of several branches. Each is converted in a block that is written once all types are known."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._branches: list[tuple[str, Value]] = []

    def add(self, value: Value) -> None:
        if value.type == NEVER:
            self._b.trip("type")
            return
        self._branches.append((self._b.label(), value))
        self._b.jump(self._branches[-1][0])

    def result(self) -> Value:
        b = self._b
        if not self._branches:
            return NOTHING
        kind: Type = NEVER
        for _, value in self._branches:
            kind = b.module.join(kind, value.type)
        kinds.check_depth(kind)
        cell, after = b.alloca(kind.ll), b.label()
        for label, value in self._branches:
            b.start(label)
            b.do(f"store {b.coerce(value, kind)}, ptr {cell}")
            b.jump(after)
        b.start(after)
        return Value(kind, b.op(f"load {kind.ll}, ptr {cell}"))
