"""The action's own functions as things to call: those of a module, and those that are nested in another."""

import __future__

import ast
from collections.abc import Hashable
from dataclasses import dataclass
from types import FunctionType

from .. import syntax
from . import arguments, scopes, strings
from .frame import Frame, Hidden, Shared
from .ir import Value, constant
from .kinds import Record, Unsupported
from .names import MISSING, Source
from .signatures import Own
from .unit import Closure

_MAX_INLINE_TEXT = 4096
_ANNOTATION_PARTS = (ast.Name, ast.Attribute, ast.Constant, ast.Subscript, ast.Tuple, ast.List, ast.BinOp, ast.BitOr)


@dataclass(frozen=True)
class Callee:
    node: syntax.Function
    source: Source
    closure: Value | None = None


def literal_value(f: Frame, value: object) -> Value:
    if value is None or type(value) is bool or type(value) is int or type(value) is float:
        return constant(value)
    if type(value) is str and len(value) <= _MAX_INLINE_TEXT:
        return strings.constant(f, value)
    return f.input(f.unit.constant_input(value))


def source_of(f: Frame, function: object) -> Source | None:
    return f.unit.sources.get(function) if type(function) is FunctionType else None


def own(f: Frame, function: object) -> Value | None:
    """A module's function as a value, if it can be compiled."""
    if type(function) is not FunctionType or function not in f.unit.sources:
        return None
    return f.pack(
        [], Record(f"the function {function.__name__} ({list(f.unit.sources).index(function)})", (), function)
    )


def of(f: Frame, value: Value) -> Callee | None:
    """What a value of a plain type runs, if that is the action's own code."""
    target: Hashable = value.type.target if isinstance(value.type, Record) else None
    if isinstance(target, Closure):
        return Callee(target.node, target.source, value)
    if not isinstance(target, FunctionType | Own):
        return None
    function = f.unit.function(target)
    assert isinstance(function, FunctionType)
    source = f.unit.sources[function]
    f.unit.called[source] = None
    return Callee(source.node, source)


def bind(f: Frame, callee: Callee, call: ast.Call) -> dict[str, Value]:
    """The value of each parameter, in their order."""
    names, declared = syntax.parameters(callee.node), callee.node.args
    defaults: dict[str, object]
    if callee.closure:
        defaults = dict(zip(reversed(scopes.defaults(callee.node)), reversed(f.unpack(callee.closure)), strict=False))
    else:
        positional = reversed(names[: len(names) - len(declared.kwonlyargs)])
        defaults = dict(zip(positional, reversed(callee.source.function.__defaults__ or ()), strict=False))
    matched = arguments.match(callee.node, call, defaults, callee.node.name)
    given = {name: f.expression(argument) for name, argument in matched.items()}
    for name, default in defaults.items():
        if name not in given:
            given[name] = default if callee.closure and isinstance(default, Value) else literal_value(f, default)
    return {name: given[name] for name in names}


def define(f: Frame, nested: ast.FunctionDef | ast.Lambda) -> Value:
    node = scopes.as_definition(nested)
    if not f.source or node.decorator_list or getattr(node, "type_params", None):
        raise Unsupported("defines a function that is decorated or generic")
    if not f.source.function.__code__.co_flags & __future__.annotations.compiler_flag:
        for part in (*(getattr(one, "annotation", None) for one in ast.iter_child_nodes(node.args)), node.returns):
            if part:
                _check_annotation(f, f.source, part)
    keys = {name: f.variable(name) for name in sorted(scopes.free_names(node))}
    if any(isinstance(key, Hidden) for key in keys.values()):
        raise Unsupported("defines a function that uses a comprehension's variable")
    shared = {name: key for name, key in keys.items() if isinstance(key, Shared)}
    record = f.unit.closure(f.site, Closure(node, f.source, {name: key.family for name, key in shared.items()}))
    cells = [f.read(key.holder) for key in shared.values()]
    return f.pack([*cells, *map(f.expression, scopes.defaults(node).values())], record)


def _check_annotation(f: Frame, source: Source, annotation: ast.expr) -> None:
    """CPython evaluates it at each `def`. That may be left out if it only combines standard types, and succeeds."""
    refusal, names = Unsupported(f"defines a function with the annotation {ast.unparse(annotation)}"), {}
    parts = [part for part in ast.walk(annotation) if not isinstance(part, ast.Load)]
    inner = {part.value for part in parts if isinstance(part, ast.Attribute)}
    for part in parts:
        if not isinstance(part, _ANNOTATION_PARTS):
            raise refusal
        if isinstance(part, ast.Name | ast.Attribute) and part not in inner:
            value, binding = f.pinned(part), f.binding(part)
            modules = type(value).__module__, value.__module__ if isinstance(value, type) else "typing"
            if value is MISSING or not binding or not set(modules) <= {"builtins", "typing", "abc", "collections.abc"}:
                raise refusal
            if not isinstance(value, type) and type(value).__module__ != "typing":
                raise refusal
            if (first := binding.steps[0]).value is not MISSING:
                names[first.key] = first.value
    try:
        eval(compile(ast.Expression(annotation), "", "eval"), {**names, "__builtins__": source.function.__builtins__})
    except Exception:
        raise refusal from None
