"""`isinstance`, and comparisons of `type(value)` with classes. The types that inference has found answer them."""

import ast
from collections.abc import Callable

from . import classes
from .frame import Frame
from .ir import Value, constant
from .kinds import Unsupported


def _class(f: Frame, node: ast.expr) -> type:
    found = (
        type(None)
        if isinstance(node, ast.Constant)
        else f.pinned(node)
        if f.source
        else classes.BUILT_IN[ast.unparse(node)]
    )
    # A metaclass may answer in any way.
    if type(found) is not type:
        raise Unsupported(f"checks for {ast.unparse(node)}, which is no plain class")
    return found


def _ask(f: Frame, value: Value, test: Callable[[type], bool]) -> Value:
    return f.dispatch(lambda plain: constant(test(classes.of(plain.type))), value)


def is_instance(f: Frame, subject: ast.expr, wanted: ast.expr) -> Value:
    value = f.expression(subject)
    options = tuple(_class(f, option) for option in classes.alternatives(wanted))
    return _ask(f, value, lambda actual: issubclass(actual, options))


def compare_type(f: Frame, node: ast.Compare) -> Value | None:
    """Gives None for any other comparison."""
    match node:
        case ast.Compare(
            ast.Call(function, [subject], []), [ast.In() | ast.NotIn()], [ast.Tuple(named) | ast.List(named)]
        ):
            pass
        case ast.Compare(ast.Call(function, [subject], []), [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq()], named):
            pass
        case _:
            return None
    if f.library_function(function) != "builtins.type" or any(isinstance(one, ast.Constant) for one in named):
        return None
    value, options = f.expression(subject), [_class(f, one) for one in named]
    wanted = isinstance(node.ops[0], ast.In | ast.Is | ast.Eq)
    return _ask(f, value, lambda actual: (actual in options) == wanted)
