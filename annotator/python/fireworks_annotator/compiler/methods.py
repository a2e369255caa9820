"""Calls to the methods of built-in classes. Most are functions of the prelude, named for the class and the method."""

import ast

from .. import vocabulary
from . import arguments, classes, delegation, iteration, kinds, numbers, operators, sequences, strings
from .frame import Frame, Given
from .ir import Value, constant
from .kinds import INT, TEXTS, Record, Seq, Type, Unsupported, is_a
from .unit import prelude

# These never look up a codec, which could import a module.
_ENCODINGS = ("utf-8", "utf8", "UTF-8", "ascii", "latin-1")
# Other sequences share these with lists.
_LIKE_LISTS = {
    "tuple": ("count", "index"),
    "deque": ("append", "copy", "count", "extend", "index", "pop"),
    "packed": ("append", "pop", "reverse"),
}


def call(f: Frame, owner: Value, name: str, node: ast.Call) -> Value:
    if not any(iteration.is_lazy(f, argument) for argument in node.args):
        node = arguments.evaluated(f, node)
    return f.dispatch(lambda plain: _plain(f, plain, name, node), owner)


def _prelude_name(kind: Type, name: str) -> str:
    own = "tuple" if isinstance(kind, kinds.Tuple) else kind.kind if isinstance(kind, Seq) else kinds.label(kind)
    if kinds.label(kind) == "Counter" and name in ("update", "most_common", "copy"):
        return f"counter_{name}"
    return f"{'list' if name in _LIKE_LISTS.get(own, ()) else own}_{name}"


def _plain(f: Frame, owner: Value, name: str, node: ast.Call) -> Value:
    kind = owner.type
    if name not in vocabulary.METHODS or isinstance(kind, Record) or not hasattr(classes.of(kind), name):
        raise Unsupported(f"calls {name} on {kinds.label(kind)}")
    full = _prelude_name(kind, name)
    if not node.keywords and len(node.args) == 1 and iteration.is_lazy(f, node.args[0]):
        # These take each item as it comes, so the iterator may look at the container.
        if single := {"list_extend": "append", "set_update": "add"}.get(full):
            f.each(node.args[0], lambda item: _plain(f, owner, single, ast.Call(node.func, [Given(item)], [])))
            return constant(None)
    if not node.keywords and all(isinstance(argument, Given) for argument in node.args):
        if result := _direct(f, owner, full, [f.expression(argument) for argument in node.args]):
            return result
    if full not in prelude():
        raise Unsupported(f"calls {name} on {kinds.label(kind)} in a way that is not compiled")
    return call_prelude(f, full, arguments.with_first(owner, node))


def _direct(f: Frame, owner: Value, name: str, values: list[Value]) -> Value | None:
    match name, values:
        case "int_bit_length" | "bool_bit_length" | "int_bit_count", []:
            size = f.op(f"call i64 @llvm.abs.i64(i64 {numbers.as_int(f, owner)}, i1 false)")
            if name == "int_bit_count":
                return Value(INT, f.op(f"call i64 @llvm.ctpop.i64(i64 {size})"))
            return Value(INT, f.op(f"sub i64 64, {f.op(f'call i64 @llvm.ctlz.i64(i64 {size}, i1 false)')}"))
        case "list_append", [item]:
            return sequences.append(f, owner, item)
        case "list_pop", []:
            return f.helper("pop_last", owner)
        case "list_pop", [_] if is_a(owner.type, "deque"):
            raise Unsupported("passes a position to a deque's pop")
        case "dict_keys" | "dict_values" | "dict_items", []:
            return f.pack([owner], Record(name))
        case "dict_pop", [key, default]:
            return f.helper("pop_or", owner, key, default)
        case "str_encode" | "bytes_decode", [] | [_] if all(strings.literal(f, one) in _ENCODINGS for one in values):
            return delegation.delegate(f, name.partition("_")[2], owner, *values)
    if name in delegation.FUNCTIONS and not _is_native(name, values):
        return f.dispatch(lambda *plain: delegation.delegate(f, name, owner, *plain), *values)
    return None


def _is_native(name: str, values: list[Value]) -> bool:
    """Whether the prelude has a string's method for just these arguments."""
    fits = name in prelude() and len(prelude()[name].args.posonlyargs) == len(values) + 1
    return fits and all(value.type in TEXTS for value in values)


def call_prelude(f: Frame, name: str, node: ast.Call) -> Value:
    """Call the prelude as the action calls the library. An iterator can be passed as `Items`, which makes it a list."""
    function, values = prelude()[name], {}
    pending = list(arguments.for_prelude(function, node).items())

    def evaluate() -> None:
        while pending:
            parameter, argument = pending.pop(0)
            if arguments.annotation(function, parameter) == "Items" and iteration.is_lazy(f, argument):
                with f.within(parameter):
                    values[parameter] = f.collect(argument, before=evaluate)
            else:
                values[parameter] = f.expression(argument)

    evaluate()
    names = [one.arg for one in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]
    converted = {one: arguments.convert(f, arguments.annotation(function, one), values[one]) for one in names}
    containers = [one for one in names if arguments.annotation(function, one) in ("Items", "Container")]

    def plain(*found: Value) -> Value:
        for value in found:
            if not operators.is_iterable(value.type):
                raise numbers.refuse(name.partition("_")[2], value)
        return f.helper(name, *(converted | dict(zip(containers, found, strict=True))).values())

    return f.dispatch(plain, *(converted[one] for one in containers))
