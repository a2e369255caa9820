"""Iterators: over every container, and those that the built-ins, `itertools` and generators make."""

import ast
from collections.abc import Callable
from dataclasses import replace
from types import CodeType

from .. import syntax, vocabulary
from . import arguments, callees, generators, kinds, numbers, operators, scopes, sequences, tables
from .frame import Cursor, Frame, Given
from .ir import NOTHING, Value, constant, literal
from .kinds import INT, NEVER, RANGE, Record, Tuple, Unsupported, is_a
from .unit import Closure, prelude


def _generator(f: Frame, node: ast.expr) -> Value | None:
    """The action's generator function that a name stands for."""
    if isinstance(node, ast.Name) and (key := f.variable(node.id)):
        kind = f.type_of(key)
        if not isinstance(kind, Record) or not kind.target:
            return None
        target = kind.target if isinstance(kind.target, Closure) else callees.of(f, Value(kind, "zeroinitializer"))
        return f.load(key) if target and scopes.is_generator(target.node) else None
    binding = f.binding(node)
    source = binding and not binding.rest and callees.source_of(f, binding.value)
    return callees.own(f, f.pinned(node)) if source and scopes.is_generator(source.node) else None


def is_lazy(f: Frame, node: ast.expr) -> bool:
    """Whether it makes an iterator, which is no value here: it is compiled only where it is consumed."""
    if isinstance(node, ast.Call):
        return f.library_function(node.func) in vocabulary.ITERATORS or _generator(f, node.func) is not None
    return isinstance(node, ast.GeneratorExp) or (isinstance(node, ast.Name) and node.id in f.scope.cursors)


def open_loop(f: Frame, node: ast.expr) -> Cursor:
    """The cursor of a `for`. There, CPython takes a set of constants to be a frozenset."""
    frozen = constant_set(f, node) if isinstance(node, ast.Set) else None
    return open_cursor(f, Given(frozen) if frozen else node)


def constant_set(f: Frame, node: ast.Set) -> Value | None:
    """The frozenset that CPython's compiler has made of a display, whose order depends on how it did so."""
    if not f.source or any(isinstance(part, ast.Name) for part in ast.walk(node)):
        return None
    try:
        wanted = sorted(map(repr, ast.literal_eval(node)))
    except (ValueError, TypeError):
        wanted = []
    found: dict[str, object] = {}
    for code in (codes := [f.source.function.__code__, *f.source.codes]):
        for value in code.co_consts:
            if isinstance(value, CodeType):
                codes.append(value)
            elif type(value) is frozenset and sorted(map(repr, value)) == wanted:
                found.setdefault(repr(value), value)
    if len(found) != 1:
        raise Unsupported("has a set of constants whose order is not known")
    return f.input(f.unit.constant_input(*found.values()))


def open_cursor(f: Frame, node: ast.expr) -> Cursor:
    if isinstance(node, ast.Name) and node.id in f.scope.cursors:
        return f.scope.cursors[node.id]
    with f.placed(f.scope, f.context, f.node if isinstance(node, Given) else node):
        if isinstance(node, ast.GeneratorExp):
            first = open_loop(f, node.generators[0].iter)
            return generators.coroutine(f, lambda give: f.comprehend(node, first, give))
        if isinstance(node, ast.Call):
            name = f.library_function(node.func)
            if name == "builtins.range":
                return _range(f, *bounds(f, arguments.expand(f, node)))
            if name in vocabulary.ITERATORS:
                return _library(f, name, node)
            if (function := _generator(f, node.func)) and (callee := callees.of(f, function)):
                given = callees.bind(f, callee, arguments.expand(f, node))
                return generators.inline(f, callee.node, callee.source, {**given}, callee.closure)
        return _container(f, f.expression(node), backward=False)


def _library(f: Frame, name: str, call: ast.Call) -> Cursor:
    short = name.partition(".")[2]
    match short, call.args, call.keywords:
        case "zip", [ast.Starred(rows)], []:
            return _prelude(f, "transposed", ast.Call(call.func, [rows], []))
        case "chain", [ast.Starred(rows)], []:
            return _prelude(f, "chained", ast.Call(call.func, [rows], []))
    call = arguments.expand(f, call)
    match short, call.args, call.keywords:
        case "iter", [only], []:
            return open_cursor(f, only)
        case "enumerate", [_] | [_, _], _ if len(call.args) + len(call.keywords) <= 2:
            return _enumerate(f, call)
        case "reversed", [only], []:
            return _reversed(f, only)
        case "zip", [_, *_], _:
            return _zip(f, call)
        case "map", [function, _, *_], []:
            return _map(f, f.expression(function), call.args[1:])
        case "chain", _, []:
            cursors = [open_cursor(f, argument) for argument in call.args]
            return generators.coroutine(f, lambda give: _drain(f, cursors, give))
        case "product", [_, *_], _:
            return _product(f, call)
        case "repeat", [_], []:
            name = "forever"
        case "islice", [items, stop], []:
            call = ast.Call(call.func, [items, ast.Constant(0), stop], [])
    return _prelude(f, name.replace(".", "_"), call)


def _drain(f: Frame, cursors: list[Cursor], give: generators.Give) -> None:
    for cursor in cursors:
        f.consume(cursor, give)


def _prelude(f: Frame, name: str, call: ast.Call) -> Cursor:
    """A generator of the prelude. It takes an `Iterable` as it comes, and a `Pool` as a list that is made at once."""
    if name not in prelude():
        raise Unsupported(f"calls {name.partition('_')[2]} with arguments that are not compiled")
    node = prelude()[name]
    given: dict[str, Value | Cursor] = {}
    for parameter, argument in arguments.for_prelude(node, call).items():
        is_cursor = (wanted := arguments.annotation(node, parameter)) in ("Iterable[Any]", "Pool")
        given[parameter] = (
            open_cursor(f, argument) if is_cursor else arguments.convert(f, wanted, f.expression(argument))
        )
    for parameter, cursor in given.items():
        if arguments.annotation(node, parameter) == "Pool" and isinstance(cursor, Cursor):
            given[parameter] = _pool(f, cursor, parameter)
    return _start(f, node, given)


def _start(f: Frame, node: ast.FunctionDef, given: dict[str, Value | Cursor]) -> Cursor:
    if f"check_{node.name}" in prelude():
        values = (given[name] for name in syntax.parameters(node))
        f.helper(f"check_{node.name}", *(value for value in values if isinstance(value, Value)))
    return generators.inline(f, node, None, given)


def _pool(f: Frame, cursor: Cursor, tag: object) -> Value:
    with f.within(tag):
        items = sequences.new_list(f, "4", full=False)
    f.consume(cursor, lambda item: sequences.push(f, items, item))
    return items


def _product(f: Frame, call: ast.Call) -> Cursor:
    cursors = [open_cursor(f, argument) for argument in call.args]
    times = arguments.keywords(f, call, "repeat").get("repeat", constant(1))
    pools = [_pool(f, cursor, number) for number, cursor in enumerate(cursors)]
    known = literal(times)
    if known is None or not 0 <= known * len(pools) <= 4:
        given: dict[str, Value | Cursor] = {"pools": sequences.list_of(f, pools), "times": numbers.integer(f, times)}
        return _start(f, prelude()["product"], given)

    def nest(rest: list[Callable[[], Value]], chosen: list[Callable[[], Value]], give: generators.Give) -> None:
        if rest:
            f.each(Given(rest[0]()), lambda item: nest(rest[1:], [*chosen, f.keep(item)], give))
        else:
            give(f.pack([item() for item in chosen]))

    kept = [f.keep(pool) for pool in pools] * known
    return generators.coroutine(f, lambda give: nest(kept, [], give))


def _zip(f: Frame, call: ast.Call) -> Cursor:
    cursors = [open_cursor(f, argument) for argument in call.args]
    strict = operators.truth(f, arguments.keywords(f, call, "strict").get("strict", constant(False)))
    if strict not in ("true", "false"):
        raise Unsupported("calls zip with a strict that is not constant")

    def advance(done: str) -> Value:
        # An item may be held while another cursor collects garbage, which spares all that is older than its loop.
        return f.pack([cursor.advance(done) for cursor in cursors])

    def advance_all(done: str) -> Value:
        ended, items = f.alloca("i1"), list[tuple[kinds.Type, str]]()
        for cursor in cursors:
            lacks, stop, after = f.alloca("i1", "true"), f.label(), f.label()
            item = cursor.advance(stop)
            cell = f.alloca(item.type.ll, item.ll)
            f.do(f"store i1 false, ptr {lacks}")
            f.jump(after)
            f.start(stop)
            f.start(after)
            now = f.op(f"load i1, ptr {lacks}")
            if items:
                f.guard(f.op(f"icmp ne i1 {now}, {f.op(f'load i1, ptr {ended}')}"), "domain")
            f.do(f"store i1 {now}, ptr {ended}")
            items.append((item.type, cell))
        f.leave_if(f.op(f"load i1, ptr {ended}"), done)
        return f.pack([Value(kind, f.op(f"load {kind.ll}, ptr {cell}")) for kind, cell in items])

    return Cursor(advance_all if strict == "true" else advance)


def _map(f: Frame, function: Value, iterables: list[ast.expr]) -> Cursor:
    kept, cursors = f.keep(function), [open_cursor(f, iterable) for iterable in iterables]
    place = f.scope, f.context, f.node

    def advance(done: str) -> Value:
        items = [cursor.advance(done) for cursor in cursors]
        with f.placed(*place):
            return f.apply(kept(), *items)

    return Cursor(advance, cursors[0].size) if len(cursors) == 1 else Cursor(advance)


def bounds(f: Frame, call: ast.Call) -> tuple[Value, Value, Value]:
    if not 1 <= len(call.args) <= 3 or call.keywords:
        raise Unsupported("calls range with the wrong arguments")
    given = [numbers.integer(f, f.expression(argument)) for argument in call.args]
    start, stop, step = ([constant(0), *given, constant(1)] if len(given) == 1 else [*given, constant(1)])[:3]
    if not literal(step):
        f.guard(f.op(f"icmp eq {step}, 0"), "domain")
    return start, stop, step


def _count(f: Frame, start: Value, stop: Value, step: Value) -> Value:
    if literal(step) == 1:
        return Value(INT, f.op(f"call i64 @llvm.smax.i64(i64 {numbers.checked(f, 'sub', stop.ll, start.ll)}, i64 0)"))
    return f.coerce(f.helper("range_length", start, stop, step), INT)


def _range(f: Frame, start: Value, stop: Value, step: Value) -> Cursor:
    cell, kept = f.alloca("i64", start.ll), (f.keep(stop), f.keep(step))

    def advance(done: str) -> Value:
        return _step(f, cell, kept[0](), kept[1](), done)

    span = (start.ll, stop.ll) if literal(step) == 1 and f.yields is None else None
    return Cursor(advance, lambda: _count(f, start, stop, step).ll, span)


def _step(f: Frame, cell: str, stop: Value, step: Value, done: str) -> Value:
    current = f.op(f"load i64, ptr {cell}")
    below, above = (f.op(f"icmp {order} i64 {current}, {stop.ll}") for order in ("slt", "sgt"))
    f.leave_unless(f.op(f"select i1 {f.op(f'icmp sgt {step}, 0')}, i1 {below}, i1 {above}"), done)
    unit = literal(step) in (1, -1)
    following = f.op(f"add nsw i64 {current}, {step.ll}") if unit else numbers.checked(f, "add", current, step.ll)
    f.do(f"store i64 {following}, ptr {cell}")
    return Value(INT, current)


def _enumerate(f: Frame, call: ast.Call) -> Cursor:
    inner = open_cursor(f, call.args[0])
    starts = [*map(f.expression, call.args[1:]), *arguments.keywords(f, call, "start").values()]
    cell = f.alloca("i64", numbers.integer(f, starts[0]).ll if starts else "0")

    def advance(done: str) -> Value:
        item = inner.advance(done)
        number = f.op(f"load i64, ptr {cell}")
        f.do(f"store i64 {numbers.checked(f, 'add', number, '1')}, ptr {cell}")
        return f.pack([Value(INT, number), item])

    return replace(inner, advance=advance, span=None)


def _reversed(f: Frame, node: ast.expr) -> Cursor:
    if isinstance(node, ast.Call) and f.library_function(node.func) == "builtins.range":
        start, stop, step = bounds(f, arguments.expand(f, node))
    elif (value := f.expression(node)).type == RANGE:
        start, stop, step = f.unpack(value)
    else:
        return _container(f, value, backward=True)
    span = numbers.checked(f, "mul", _count(f, start, stop, step).ll, step.ll)
    before = Value(INT, numbers.checked(f, "sub", start.ll, step.ll))
    back = numbers.unary(f, ast.USub, step)
    return _range(f, Value(INT, numbers.checked(f, "add", before.ll, span)), before, back)


def _container(f: Frame, value: Value, *, backward: bool) -> Cursor:
    cell, version, expected = f.alloca("i64"), f.alloca("i64"), f.alloca("i64", "4")

    def begin(whole: Value) -> Value:
        whole = sequences.spread(f, whole)
        kind = whole.type
        if not operators.is_iterable(kind) or (backward and not (sequences.is_flat(kind) or isinstance(kind, Tuple))):
            raise Unsupported(f"loops {'backward ' * backward}over {kinds.label(kind)}")
        if kind == RANGE:
            f.do(f"store {f.unpack(whole)[0]}, ptr {cell}")
            return whole
        size = operators.size(f, whole).ll
        f.do(f"store i64 {size}, ptr {expected}")
        f.do(f"store i64 {f.op(f'sub nsw i64 {size}, 1') if backward else 0}, ptr {cell}")
        if is_a(kind, "dict", "set", "deque", *kinds.VIEWS):
            f.do(f"store i64 {sequences.read(f, _viewed(f, whole), sequences.VERSION)}, ptr {version}")
        return whole

    def following(size: str, done: str) -> str:
        position = f.op(f"load i64, ptr {cell}")
        f.leave_unless(f.op(f"icmp ult i64 {position}, {size}"), done)
        f.do(f"store i64 {f.op(f'add nsw i64 {position}, {-1 if backward else 1}')}, ptr {cell}")
        return position

    def item(whole: Value, done: str) -> Value:
        kind, seq = whole.type, _viewed(f, whole)
        if kind == RANGE:
            _, stop, step = f.unpack(whole)
            return _step(f, cell, stop, step, done)
        if isinstance(kind, Tuple):
            return sequences.get_item(f, whole, Value(INT, following(str(len(kind.items)), done)))
        if is_a(seq.type, "dict", "set", "deque"):
            # After such a change CPython raises, or goes on in a way that depends on more than is kept here.
            now = sequences.read(f, seq, sequences.VERSION)
            f.guard(f.op(f"icmp ne i64 {now}, {f.op(f'load i64, ptr {version}')}"), "domain")
        again = f.label()
        f.start(again)
        # The length is read at each turn, because the loop may change it.
        position = following(sequences.length(f, seq), done)
        if not operators.is_table(seq.type):
            return sequences.load(f, seq, position)
        f.leave_unless(tables.is_taken(f, seq, position), again)
        key, held = (tables.load(f, seq, position, part) for part in (tables.KEY, tables.VALUE))
        return f.pack([key, held]) if is_a(kind, "dict_items") else held if is_a(kind, "dict_values") else key

    opened = f.dispatch(begin, value)
    if opened.type == NEVER:
        return Cursor(lambda done: NOTHING, lambda: "0")
    kept = f.keep(opened)
    return Cursor(
        lambda done: f.dispatch(lambda whole: item(whole, done), kept()), lambda: f.op(f"load i64, ptr {expected}")
    )


def _viewed(f: Frame, value: Value) -> Value:
    return f.unpack(value)[0] if is_a(value.type, *kinds.VIEWS) else value
