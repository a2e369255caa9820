"""Compiles a call: finds what is called, which may be a library function, a method or the action's own code."""

import ast

from .. import vocabulary
from . import arguments, callees, classes, kinds, library, methods, scopes, signatures
from .frame import Frame, Given
from .ir import Value, constant
from .kinds import Record, Unsupported
from .primitives import PRIMITIVES
from .unit import prelude


def call(f: Frame, node: ast.Call) -> Value:
    function = node.func
    if not f.source and isinstance(function, ast.Name) and (value := _from_prelude(f, function.id, node)):
        return value
    if name := f.library_function(function):
        return _library(f, name, arguments.expand(f, node))
    binding = f.binding(function)
    if isinstance(function, ast.Attribute) and (binding is None or binding.rest):
        owner = f.expression(function.value)
        return methods.call(f, owner, function.attr, arguments.expand(f, node))
    callee = callees.own(f, f.pinned(function)) if binding else f.expression(function)
    if callee is None:
        raise Unsupported(f"calls {ast.unparse(function)}, which is not compiled")
    return call_value(f, callee, arguments.expand(f, node))


def _from_prelude(f: Frame, name: str, node: ast.Call) -> Value | None:
    if name in prelude():
        return f.helper(name, *map(f.expression, node.args))
    if name not in PRIMITIVES:
        return None
    values = [f.expression(argument) for argument in node.args]
    if any(value.type == kinds.NEVER for value in values):
        return f.trip("type")
    return f.dispatch(lambda *first: PRIMITIVES[name](f, *first, *values[1:]) or constant(None), *values[:1])


def _library(f: Frame, name: str, node: ast.Call) -> Value:
    owner, _, method = name.removeprefix("builtins.").partition(".")
    if owner != "str" or not method:
        return library.call_function(f, name, node)
    if not node.args:
        raise Unsupported(f"calls str.{method} without a string")
    text = f.narrow(f.expression(node.args[0]), lambda kind: kind in kinds.TEXTS, "a string")
    return methods.call(f, text, method, ast.Call(node.func, node.args[1:], node.keywords))


def call_value(f: Frame, function: Value, node: ast.Call) -> Value:
    if isinstance(function.type, kinds.Union):
        node = arguments.evaluated(f, node)

    def plain(function: Value) -> Value:
        target = function.type.target if isinstance(function.type, Record) else None
        if isinstance(target, signatures.Method):
            return methods.call(f, f.unpack(function)[0], target.name, node)
        if isinstance(target, str):
            with f.within(target):
                return _library(f, target, node)
        callee = callees.of(f, function)
        if callee is None:
            raise Unsupported(f"calls {kinds.label(function.type)}")
        if scopes.is_generator(callee.node):
            raise Unsupported(f"uses the generator {callee.node.name} other than to loop over it")
        return _own(f, callee, node)

    return f.dispatch(plain, function)


def _own(f: Frame, callee: callees.Callee, node: ast.Call) -> Value:
    values = [*callees.bind(f, callee, node).values(), *filter(None, [callee.closure])]
    closure = getattr(callee.closure and callee.closure.type, "target", None)
    for instance in f.unit.stack:
        if instance.node is callee.node and instance.source is callee.source and instance.closure is closure:
            return f.run(instance, values)
    return f.run(f.unit.instance((f.site, callee.source, closure), callee.node, callee.source, closure), values)


def apply(f: Frame, function: Value, values: tuple[Value, ...]) -> Value:
    return call_value(f, function, ast.Call(Given(function), list(map(Given, values)), []))


def bound_method(f: Frame, owner: Value, name: str) -> Value:
    if name not in vocabulary.METHODS or not hasattr(classes.of(owner.type), name):
        raise Unsupported(f"reads the attribute {name} of {kinds.label(owner.type)}")
    return f.pack([owner], signatures.method_record(name, owner.type))
