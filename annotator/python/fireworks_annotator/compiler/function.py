"""One function being compiled: its statements and loops, and its calls to other functions."""

import ast
from collections.abc import Callable
from dataclasses import replace

from . import (
    assignments,
    callees,
    calls,
    expressions,
    iteration,
    kinds,
    lanes,
    ledger,
    operators,
    scopes,
    sequences,
)
from .frame import Cursor, Frame, Given, Hidden, Scope, Shared
from .generators import INDIRECT_DEPTH
from .ir import UNROLLINGS, Builder, Value, constant
from .kinds import NEVER, Unsupported
from .unit import Instance, Unit, prelude

_MAX_UNROLLED_NODES = 200


def _attributes(helper: Instance) -> str:
    """How much of the optimiser's time a function of the prelude is worth."""
    decorators = list(map(ast.unparse, helper.node.decorator_list))
    return "noinline optsize" if "apart" in decorators else "optsize" if decorators else "inlinehint"


def _period(loop: ast.For) -> int:
    """How many turns of a small inner loop to write out, so that a test such as `i % 4` is known in each."""
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    periods = [0]
    for node in nodes:
        match loop.target, node:
            case _, ast.For() | ast.While() | ast.comprehension() | ast.Call():
                return 0
            case ast.Name(counter), ast.BinOp(ast.Name(name), ast.Mod(), ast.Constant(int(period))):
                periods += [period] * (name == counter and period in UNROLLINGS)
    return max(periods) if len(nodes) <= _MAX_UNROLLED_NODES else 0


def stack_position(b: Builder) -> str:
    return b.op(f"ptrtoint ptr {b.op('call ptr @llvm.addressofreturnaddress.p0()')} to i64")


def invoke(b: Builder, unit: Unit, instance: Instance, arguments: list[Value], room: str) -> Value:
    """Call `instance`, compiling it first if this pass has not. `room` is how much deeper calls may nest."""
    if any(argument.type == NEVER for argument in arguments):
        return b.trip("type")
    names = instance.parameters
    for name, argument in zip(names, arguments, strict=True):
        instance.variables[name] = unit.widen(instance.variables.get(name, NEVER), argument.type)
    passed = [
        str(b.coerce(argument, instance.variables[name])) for name, argument in zip(names, arguments, strict=True)
    ]
    if instance not in unit.stack and instance.name not in unit.definitions:
        Function(unit, instance).build()
    else:
        # What it allocates and changes was counted elsewhere, or has yet to be.
        unit.hidden_calls += bool(instance.source) or any(kinds.is_mutable(argument.type) for argument in arguments)
        unit.allocations += instance in unit.stack or instance.allocates
    result = b.op(f"call {instance.result.ll} @{instance.name}({', '.join([f'i64 {room}', *passed])})")
    return Value(instance.result, result)


class Function(Frame):
    def __init__(self, unit: Unit, instance: Instance) -> None:
        super().__init__(unit, instance)
        # Where `continue` and `break` go.
        self._loops: list[tuple[str, str]] = []
        self._lanes: dict[ast.For, lanes.Lanes] = {}

    def build(self) -> None:
        instance, unit = self.instance, self.unit
        unit.stack.append(instance)
        line, allocations = unit.line, unit.allocations
        arguments = {
            name: Value(instance.variables[name], f"%argument{at}") for at, name in enumerate(instance.parameters)
        }
        parameters = ", ".join(["i64 %room", *map(str, arguments.values())])
        closure = arguments.pop("<closure>", None)
        depth = 1 + scopes.stack_cost(instance.node) if instance.source else 0
        self.scope = Scope(instance.source, self.enter(instance.node, arguments, closure), depth)
        if self.source:
            self.guard(self.op(f"icmp slt i64 {self.room()}, 0"), "recursion")
        self.block(instance.node.body)
        if self.reachable:
            self._return(constant(None))
        for key, cell in self._cells.items():
            ll = instance.variables.get(key, NEVER).ll
            self.prologue += [f"{cell} = alloca {ll}", f"store {ll} zeroinitializer, ptr {cell}"]
            if key in instance.unsure:
                self.prologue += [f"{cell}.set = alloca i1", f"store i1 false, ptr {cell}.set"]
        self.finish(instance.result.ll, parameters, "" if self.source else _attributes(instance))
        instance.allocates = unit.allocations != allocations
        unit.stack.pop()
        unit.line = line

    def expression(self, node: ast.expr) -> Value:
        if isinstance(node, Given):
            return node.value
        outer, self.node = self.node, node
        value = expressions.evaluate(self, node)
        self.node = outer
        return value

    # Calls

    def helper(self, name: str, *arguments: Value) -> Value:
        node = prelude()[name]
        if node.decorator_list:
            key: tuple[object, ...] = name, *(argument.type.name for argument in arguments)
        else:
            key = self.site, name, *(kinds.label(argument.type) for argument in arguments)
        return invoke(self, self.unit, self.unit.instance(key, node, None), list(arguments), self.room())

    def run(self, instance: Instance, arguments: list[Value]) -> Value:
        if instance in self.unit.stack:
            self.unit.recurses = True
            floor = self.op(f"load i64, ptr @stack.floor, {self.module.region('inputs')}")
            self.guard(self.op(f"icmp ult i64 {stack_position(self)}, {floor}"), "recursion")
        return invoke(self, self.unit, instance, arguments, self.room(0 if self.source else 2 * INDIRECT_DEPTH))

    def apply(self, function: Value, *arguments: Value) -> Value:
        with self.placed(replace(self.scope, depth=self.scope.depth + 2 * INDIRECT_DEPTH), self.context, self.node):
            return calls.apply(self, function, arguments)

    # Statements

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self.reachable:
                break
            self._guarded(statement)

    def _guarded(self, statement: ast.stmt) -> None:
        """A refusal only counts if it is still there in the last pass, when the types are complete."""
        if self.source:
            self.unit.line = statement.lineno
        line = self.unit.line
        self.node = statement
        self._earn(statement)
        if refusal := self.attempt(lambda: self._statement(statement)):
            refusal.line = line
            self.unit.refusals.append(refusal)

    def _earn(self, *nodes: ast.AST, extra: int = 0) -> None:
        if self.source:
            ledger.earn(self, *nodes, extra=extra)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign():
                assignments.statement(self, node)
            case ast.AnnAssign(value=ast.expr() as given):
                self.assign(node.target, self.expression(given))
            case ast.AugAssign():
                assignments.update(self, node)
            case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.Global() | ast.AnnAssign(target=ast.Name()):
                pass
            case ast.Nonlocal():
                if not all(isinstance(self.variable(name), Shared) for name in node.names):
                    raise Unsupported("uses a variable of a function that is not compiled")
            case ast.Expr(ast.Yield(item)) if self.scope.give:
                self.scope.give(self.expression(item) if item else constant(None))
            case ast.Expr(ast.YieldFrom(items)) if self.scope.give:
                self.each(items, self.scope.give)
            case ast.Expr():
                self.expression(node.value)
            case ast.Return():
                self._return(self.expression(node.value) if node.value else constant(None))
            case ast.FunctionDef():
                self.assign(ast.Name(node.name), callees.define(self, node))
            case ast.Delete():
                for target in node.targets:
                    assignments.delete(self, target)
            case ast.Try(finalbody=[]) if not any(
                isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node)
            ):
                # Whatever would raise trips a guard, so only the interpreter ever runs a handler.
                self.block([*node.body, *node.orelse])
            case ast.If():
                self._if(node)
            case ast.While():
                self._while(node)
            case ast.For():
                self._for(node)
            case ast.Break() | ast.Continue():
                self.jump(self._loops[-1][isinstance(node, ast.Break)])
            case ast.Raise():
                self.trip("raise" if self.source else "domain")
            case ast.Assert():
                if __debug__:
                    self.guard(operators.negate(self, self.expression(node.test)).ll, "raise")
            case _:
                raise Unsupported(f"has a statement that is not compiled ({type(node).__name__})")

    def _return(self, value: Value) -> None:
        if self.scope.finish:
            self.jump(self.scope.finish)
            return
        self.instance.result = self.unit.widen(self.instance.result, value.type)
        self.end(f"ret {self.coerce(value, self.instance.result)}")

    def assign(self, target: ast.expr, value: Value) -> None:
        assignments.assign(self, target, value)

    def _if(self, node: ast.If) -> None:
        condition = operators.truth(self, self.expression(node.test))
        if condition in ("true", "false"):
            self.block(node.body if condition == "true" else node.orelse)
            return
        yes, no, after = self.label(), self.label(), self.label()
        self.branch(condition, yes, no)
        outcomes = []
        for label, statements in ((yes, node.body), (no, node.orelse)):
            self.start(label)
            with self.maybe():
                self.block(statements)
                outcomes += [self.bound] if self.reachable else []
            self.jump(after)
        self.start(after)
        self.bound = set.intersection(*outcomes) if outcomes else self.bound

    def _while(self, node: ast.While) -> None:
        def turn(done: str) -> None:
            self._earn(node.test)
            self.leave_unless(operators.truth(self, self.expression(node.test)), done)
            self.block(node.body)

        self._loop(turn, node.orelse)

    def _for(self, node: ast.For) -> None:
        cursor, after, unit = iteration.open_loop(self, node.iter), self.label(), self.unit
        if self.yields is not None or any(isinstance(key, Shared) for key in self.scope.names.values()):
            # Lanes go by the loop's own syntax, which does not show all that happens here.
            cursor = replace(cursor, span=None)
        if cursor.span and node in self._lanes:
            self._lanes[node].shortcut(*cursor.span, after)
        sums = (
            {shape.inner: lanes.Lanes(self, shape, *cursor.span) for shape in lanes.find(node)} if cursor.span else {}
        )
        self._lanes.update(sums)
        writes, hidden = len(unit.writes), unit.hidden_calls

        def turn(done: str) -> None:
            self.assign(node.target, cursor.advance(done))
            self._earn(node.target, extra=ledger.TURN)
            self.block(node.body)

        self._loop(turn, node.orelse, _period(node) if cursor.span else 0)
        self.start(after)
        if sums:
            changed = {family.name for family in unit.writes[writes:]}
            unit.note_loop((self.name, node), changed if unit.hidden_calls == hidden else None)

    def _loop(self, turn: Callable[[str], None], orelse: list[ast.stmt], unroll: int = 0) -> None:
        collector, yields = sequences.Collector(self), self.yields
        head, latch, done, after = (self.label() for _ in range(4))
        self.start(head)
        self._loops.append((latch, after))
        try:
            with self.maybe():
                turn(done)
        finally:
            # Compiling goes on after a refusal that concerns only one of a value's types.
            self._loops.pop()
        self.start(latch)
        # A loop that yields leaves its garbage to its consumer, whose values it cannot see.
        if self.yields == yields:
            collector.safepoint(self.roots())
        self.jump(head, unroll=unroll)
        self.start(done)
        with self.maybe():
            self.block(orelse)
        self.start(after)

    # Comprehensions

    def each(
        self, node: ast.expr, visit: Callable[[Value], object], begin: Callable[[str | None], None] | None = None
    ) -> None:
        if isinstance(node, ast.GeneratorExp):
            clause = node.generators[0]
            first = iteration.open_loop(self, clause.iter)
            if begin:
                begin(first.size() if len(node.generators) == 1 and not clause.ifs else None)
            self.comprehend(node, first, visit)
            return
        cursor = iteration.open_cursor(self, node)
        if begin:
            begin(cursor.size())
        self.consume(cursor, visit)

    def consume(self, cursor: Cursor, visit: Callable[[Value], object]) -> None:
        def turn(done: str) -> None:
            visit(cursor.advance(done))

        self._loop(turn, [])

    def comprehend(self, node: scopes.Comprehension, first: Cursor, visit: Callable[[Value], object]) -> None:
        def run(cursor: Cursor, clauses: list[ast.comprehension]) -> None:
            def turn(item: Value) -> None:
                self.assign(clauses[0].target, item)
                self._earn(*clauses[0].ifs, extra=ledger.TURN * (2 if isinstance(node, ast.GeneratorExp) else 1))
                for test in clauses[0].ifs:
                    self.leave_unless(operators.truth(self, self.expression(test)), self._loops[-1][0])
                if clauses[1:]:
                    run(iteration.open_loop(self, clauses[1].iter), clauses[1:])
                elif isinstance(node, ast.DictComp):
                    self._earn(node.key, node.value)
                    visit(self.pack([self.expression(node.key), self.expression(node.value)]))
                else:
                    self._earn(node.elt)
                    visit(self.expression(node.elt))

            self.consume(cursor, turn)

        hidden = {name: Hidden((self.context, node), name) for name in scopes.targets(node)}
        with self.placed(replace(self.scope, names=self.scope.names | hidden), self.context, self.node):
            run(first, node.generators)
