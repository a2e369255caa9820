"""Matches the arguments of a call to parameters, for the action's functions and for the prelude's."""

import ast
from collections.abc import Callable, Container

from .. import syntax
from . import kinds, numbers, scopes
from .frame import Frame, Given
from .ir import Value
from .kinds import STR, TEXTS, Tuple, Unsupported


def expand(f: Frame, call: ast.Call) -> ast.Call:
    """The same call without `*`, which is compiled where it unpacks a tuple of a known length."""
    if any(keyword.arg is None for keyword in call.keywords):
        raise Unsupported("unpacks with **")
    if not any(isinstance(argument, ast.Starred) for argument in call.args):
        return call
    values = []
    for argument in call.args:
        if isinstance(argument, ast.Starred):
            whole = f.narrow(f.expression(argument.value), lambda kind: isinstance(kind, Tuple), "a tuple")
            values += [whole] if whole.type == kinds.NEVER else f.unpack(whole)
        else:
            values.append(f.expression(argument))
    return ast.Call(call.func, list(map(Given, values)), call.keywords)


def evaluated(f: Frame, call: ast.Call) -> ast.Call:
    """The same call, with every argument worked out."""
    positional: list[ast.expr] = [Given(f.expression(argument)) for argument in call.args]
    return ast.Call(call.func, positional, [ast.keyword(k.arg, Given(f.expression(k.value))) for k in call.keywords])


def with_first(owner: Value, call: ast.Call) -> ast.Call:
    return ast.Call(call.func, [Given(owner), *call.args], call.keywords)


def match(node: syntax.Function, call: ast.Call, defaulted: Container[str], name: str) -> dict[str, ast.expr]:
    """The argument for each parameter that is given one, in the order of evaluation."""
    names, declared = syntax.parameters(node), node.args
    positional = names[: len(names) - len(declared.kwonlyargs)]
    given = dict(zip(positional, call.args, strict=False))
    fits = len(call.args) <= len(positional) and not declared.vararg and not declared.kwarg
    for keyword in call.keywords:
        fits &= keyword.arg in names[len(declared.posonlyargs) :] and keyword.arg not in given
        given[keyword.arg or ""] = keyword.value
    if not fits or not all(parameter in given or parameter in defaulted for parameter in names):
        raise Unsupported(f"calls {name} with arguments that are not compiled")
    return given


def keywords(f: Frame, call: ast.Call, *allowed: str) -> dict[str, Value]:
    for keyword in call.keywords:
        if keyword.arg not in allowed:
            raise Unsupported(f"passes {keyword.arg} where it is not compiled")
    return {keyword.arg or "": f.expression(keyword.value) for keyword in call.keywords}


def for_prelude(node: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr]:
    """Like `match`, with the defaults filled in."""
    defaults = scopes.defaults(node)
    given = match(node, call, defaults, node.name.partition("_")[2])
    return given | {name: default for name, default in defaults.items() if name not in given}


def annotation(node: ast.FunctionDef, name: str) -> str:
    declared = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
    return next(ast.unparse(one.annotation) for one in declared if one.arg == name and one.annotation)


_CONVERSIONS: dict[str, Callable[[Frame, Value], Value]] = {
    "int": numbers.integer,
    "str": lambda f, value: f.coerce(f.narrow(value, lambda kind: kind in TEXTS, "a string"), STR),
    "bool": lambda f, value: f.narrow(value, lambda kind: kind is kinds.BOOL, "a bool"),
    "list[Any]": lambda f, value: f.narrow(value, kinds.is_list, "a list"),
}


def convert(f: Frame, wanted: str, value: Value) -> Value:
    """A value as the annotation of a prelude function's parameter asks for it."""
    return _CONVERSIONS[wanted](f, value) if wanted in _CONVERSIONS else value
