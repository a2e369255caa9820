"""One function being compiled: its statements and loops, and its calls to other functions."""

import ast
from collections.abc import Callable
from types import FunctionType

from .. import syntax
from . import expressions, kinds, lanes, operators, sequences
from .frame import Frame
from .ir import NOTHING, Builder, Value, constant
from .iteration import Cursor, open_cursor
from .kinds import NEVER, Tuple, Unsupported
from .names import Source
from .unit import Instance, Unit, prelude

Comprehension = ast.ListComp | ast.GeneratorExp


def _stack_cost(node: ast.AST) -> int:
    """No less than the recursion depth that CPython adds for the comprehensions in `node`."""
    own = 4 if isinstance(node, ast.GeneratorExp) else int(isinstance(node, ast.ListComp))
    return own + max(map(_stack_cost, ast.iter_child_nodes(node)), default=0)


def stack_position(b: Builder) -> str:
    return b.op(f"ptrtoint ptr {b.op('call ptr @llvm.addressofreturnaddress.p0()')} to i64")


def invoke(b: Builder, unit: Unit, instance: Instance, arguments: list[Value], room: str) -> Value:
    """Call `instance`, compiling it first if this pass has not. `room` is how much deeper calls may nest."""
    if any(argument.type == NEVER for argument in arguments):
        return b.trip("type")
    names = syntax.parameters(instance.node)
    for name, argument in zip(names, arguments, strict=True):
        instance.variables[name] = unit.widen(instance.variables.get(name, NEVER), argument.type)
    passed = [
        str(b.coerce(argument, instance.variables[name])) for name, argument in zip(names, arguments, strict=True)
    ]
    if instance not in unit.stack and instance.name not in unit.definitions:
        Function(unit, instance).build()
    else:
        # What it allocates and changes was counted elsewhere, or has yet to be.
        unit.hidden_calls += 1
        unit.allocations += kinds.on_heap(instance.result) or any(map(kinds.on_heap, instance.variables.values()))
    result = b.op(f"call {instance.result.ll} @{instance.name}({', '.join([f'i64 {room}', *passed])})")
    return Value(instance.result, result)


class Function(Frame):
    def __init__(self, unit: Unit, instance: Instance) -> None:
        super().__init__(unit, instance)
        # Where `continue` and `break` go.
        self._loops: list[tuple[str, str]] = []
        self._lanes: dict[ast.For, lanes.Lanes] = {}
        self._room = "%room"

    def build(self) -> None:
        instance, unit = self.instance, self.unit
        unit.stack.append(instance)
        line, names = unit.line, syntax.parameters(instance.node)
        arguments = [Value(instance.variables[name], f"%argument{at}") for at, name in enumerate(names)]
        for name, argument in zip(names, arguments, strict=True):
            self.write(name, argument)
        if self.source:
            self._room = self.op(f"sub nsw i64 %room, {1 + _stack_cost(instance.node)}")
            self.guard(self.op(f"icmp slt i64 {self._room}, 0"), "recursion")
        self._block(instance.node.body)
        if self.reachable:
            self._return(constant(None))
        for key, cell in self._cells.items():
            ll = instance.variables.get(key, NEVER).ll
            self.prologue += [f"{cell} = alloca {ll}", f"store {ll} zeroinitializer, ptr {cell}"]
            if key in instance.unsure:
                self.prologue += [f"{cell}.set = alloca i1", f"store i1 false, ptr {cell}.set"]
        self.finish(
            instance.result.ll, ", ".join(["i64 %room", *map(str, arguments)]), "" if self.source else "inlinehint"
        )
        unit.stack.pop()
        unit.line = line

    def expression(self, node: ast.expr) -> Value:
        outer, self.node = self.node, node
        value = expressions.evaluate(self, node)
        self.node = outer
        return value

    # Calls

    def helper(self, name: str, *arguments: Value) -> Value:
        key = self.name, self.node, name, *(kinds.label(argument.type) for argument in arguments)
        return invoke(self, self.unit, self.unit.instance(key, prelude()[name], None), list(arguments), "0")

    def call(self, function: FunctionType, call: ast.Call) -> Value:
        source = self.unit.sources[function]
        self.unit.called[source] = None
        recursive = next((instance for instance in self.unit.stack if instance.source is source), None)
        if recursive:
            self.unit.recurses = True
            floor = self.op(f"load i64, ptr @stack.floor, {self.module.region('inputs')}")
            self.guard(self.op(f"icmp ult i64 {stack_position(self)}, {floor}"), "recursion")
        instance = recursive or self.unit.instance((self.name, call), source.node, source)
        return invoke(self, self.unit, instance, self._arguments(source, call), self._room)

    def _arguments(self, source: Source, call: ast.Call) -> list[Value]:
        names, declared = syntax.parameters(source.node), source.node.args
        positional = names[: len(names) - len(declared.kwonlyargs)]
        given = dict(zip(positional, [self.expression(argument) for argument in call.args], strict=False))
        fits = len(call.args) <= len(positional)
        for keyword in call.keywords:
            fits &= keyword.arg in names[len(declared.posonlyargs) :] and keyword.arg not in given
            given[keyword.arg or ""] = self.expression(keyword.value)
        for name, default in zip(reversed(positional), reversed(source.function.__defaults__ or ()), strict=False):
            if name not in given:
                given[name] = expressions.literal_value(self, default)
        if not fits or len(given) != len(names):
            raise Unsupported(f"calls {source.name} without passing each argument once")
        return [given[name] for name in names]

    # Statements

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self.reachable:
                break
            self._guarded(statement)

    def _guarded(self, statement: ast.stmt) -> None:
        """A refusal only counts if it is still there in the last pass, when the types are complete."""
        if self.source:
            self.unit.line = statement.lineno
        line, scopes, loops = self.unit.line, len(self._scopes), len(self._loops)
        self.node = statement
        if refusal := self.attempt(lambda: self._statement(statement)):
            del self._scopes[scopes:], self._loops[loops:]
            refusal.line = line
            self.unit.refusals.append(refusal)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign():
                value = self.expression(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AnnAssign(value=ast.expr() as given):
                self.assign(node.target, self.expression(given))
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.Global() | ast.AnnAssign(target=ast.Name()):
                pass
            case ast.Expr():
                self.expression(node.value)
            case ast.Return():
                self._return(self.expression(node.value) if node.value else constant(None))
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
        self.instance.result = self.unit.widen(self.instance.result, value.type)
        self.end(f"ret {self.coerce(value, self.instance.result)}")

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name() if key := self.variable(target.id):
                self.write(key, value)
            case ast.Subscript():
                self._store(*expressions.subscript(self, target), value)
            case ast.Tuple() | ast.List():
                self.dispatch(lambda whole: self._unpack(target.elts, whole), value)
                self.bound.update(filter(None, map(self.variable, syntax.stored(target))))
            case _:
                raise Unsupported("assigns to something that is not compiled")

    def _store(self, container: Value, index: Value, item: Value) -> None:
        self.dispatch(lambda plain, at: sequences.set_item(self, plain, at, item), container, index)

    def _unpack(self, targets: list[ast.expr], whole: Value) -> Value:
        if isinstance(whole.type, Tuple):
            items = self.unpack(whole)
        elif sequences.is_flat(whole.type):
            self.guard(self.op(f"icmp ne i64 {sequences.length(self, whole)}, {len(targets)}"), "domain")
            items = [sequences.load(self, whole, str(at)) for at in range(len(targets))]
        else:
            raise Unsupported(f"unpacks {kinds.label(whole.type)}")
        if len(items) != len(targets):
            return self.trip("domain")
        with self.maybe():
            for target, item in zip(targets, items, strict=True):
                self.assign(target, item)
        return constant(None)

    def _update(self, node: ast.AugAssign) -> None:
        def updated(old: Value) -> Value:
            return operators.binary(self, type(node.op), old, self.expression(node.value), in_place=True)

        if isinstance(node.target, ast.Subscript):
            container, index = expressions.subscript(self, node.target)
            self._store(container, index, updated(expressions.item(self, container, index)))
        else:
            self.assign(node.target, updated(self.expression(node.target)))

    def _if(self, node: ast.If) -> None:
        condition = operators.truth(self, self.expression(node.test))
        if condition in ("true", "false"):
            self._block(node.body if condition == "true" else node.orelse)
            return
        yes, no, after = self.label(), self.label(), self.label()
        self.branch(condition, yes, no)
        outcomes = []
        for label, statements in ((yes, node.body), (no, node.orelse)):
            self.start(label)
            with self.maybe():
                self._block(statements)
                outcomes += [self.bound] if self.reachable else []
            self.jump(after)
        self.start(after)
        self.bound = set.intersection(*outcomes) if outcomes else self.bound

    def _while(self, node: ast.While) -> None:
        def turn(done: str) -> None:
            self.leave_unless(operators.truth(self, self.expression(node.test)), done)
            self._block(node.body)

        self._loop(turn, node.orelse)

    def _for(self, node: ast.For) -> None:
        cursor, after, unit = open_cursor(self, node.iter), self.label(), self.unit
        if cursor.span and node in self._lanes:
            self._lanes[node].shortcut(*cursor.span, after)
        sums = (
            {shape.inner: lanes.Lanes(self, shape, *cursor.span) for shape in lanes.find(node)} if cursor.span else {}
        )
        self._lanes.update(sums)
        writes, hidden = len(unit.writes), unit.hidden_calls

        def turn(done: str) -> None:
            self.assign(node.target, cursor.advance(done))
            self._block(node.body)

        self._loop(turn, node.orelse)
        self.start(after)
        if sums:
            changed = {family.name for family in unit.writes[writes:]}
            unit.note_loop((self.name, node), changed if unit.hidden_calls == hidden else None)

    def _loop(self, turn: Callable[[str], None], orelse: list[ast.stmt]) -> None:
        collector = sequences.Collector(self)
        head, latch, done, after = (self.label() for _ in range(4))
        self.start(head)
        self._loops.append((latch, after))
        with self.maybe():
            turn(done)
        self._loops.pop()
        self.start(latch)
        collector.safepoint((self.instance.variables.get(key, NEVER), cell) for key, cell in self._cells.items())
        self.jump(head)
        self.start(done)
        with self.maybe():
            self._block(orelse)
        self.start(after)

    # Comprehensions

    def each(
        self, node: ast.expr, visit: Callable[[Value], object], begin: Callable[[str | None], None] | None = None
    ) -> None:
        if isinstance(node, ast.GeneratorExp):
            self._comprehend(node, visit, begin)
            return
        cursor = open_cursor(self, node)
        if begin:
            begin(cursor.size())

        def turn(done: str) -> None:
            visit(cursor.advance(done))

        self._loop(turn, [])

    def collect(
        self, node: ast.expr, *, comprehension: bool = False, before: Callable[[], None] | None = None
    ) -> Value:
        items = NOTHING

        def begin(size: str | None) -> None:
            nonlocal items
            if before:
                before()
            items = sequences.new_list(self, size or "4", full=False)

        def visit(item: Value) -> None:
            sequences.push(self, items, item)

        if comprehension and isinstance(node, ast.ListComp):
            self._comprehend(node, visit, begin)
        else:
            self.each(node, visit, begin)
        return items

    def _comprehend(
        self, node: Comprehension, visit: Callable[[Value], object], begin: Callable[[str | None], None] | None
    ) -> None:
        first = open_cursor(self, node.generators[0].iter)
        if begin:
            begin(first.size() if len(node.generators) == 1 and not node.generators[0].ifs else None)

        def run(cursor: Cursor, clauses: list[ast.comprehension]) -> None:
            def turn(done: str) -> None:
                self.assign(clauses[0].target, cursor.advance(done))
                for test in clauses[0].ifs:
                    self.leave_unless(operators.truth(self, self.expression(test)), self._loops[-1][0])
                if clauses[1:]:
                    run(open_cursor(self, clauses[1].iter), clauses[1:])
                else:
                    visit(self.expression(node.elt))

            self._loop(turn, [])

        self._scopes.append({name: (node, name) for clause in node.generators for name in syntax.stored(clause.target)})
        run(first, node.generators)
        self._scopes.pop()
