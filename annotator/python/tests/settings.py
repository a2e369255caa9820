"""Moves the loops of a generated function `f` into settings that cannot be compiled whole."""

import ast

# Each effect records every variable, so one that is repeated, lost or made too early shows, as does a stale variable.
_EFFECTS = """
import contextlib, sys
EFFECTS = []
class Box:
    pass
def note():
    found = sorted(sys._getframe(1).f_locals.items())
    EFFECTS.append([(name, shown(value)) for name, value in found if "__fireworks_heads" not in name])
def shown(value):
    if isinstance(value, Box):
        value = vars(value)
    if isinstance(value, list) and len(value) > 300:
        return len(value)
    return type(value).__name__ if callable(value) else repr(value)
def kept(value):
    EFFECTS.append("evaluated")
    return value
"""
_SETTINGS = {
    "function": """
def f({parameters}):
    EFFECTS.clear()
    import math
    BODY
""",
    "method": """
class Model(Box):
    def run(self, params, {rest}):
        BODY
def f({parameters}):
    EFFECTS.clear()
    self = Model()
    self.{0}, self.{1} = {0}, {1}
    return self.run(dict({2}={2}, other=Box), {rest})
""",
    "closure": """
def f({parameters}):
    EFFECTS.clear()
    def inner({rest}):
        nonlocal {0}, {1}, {2}
        BODY
    try:
        return inner({rest})
    finally:
        note()
""",
}
_AROUND = ["BODY", "try:\n BODY\nfinally:\n note()", "with contextlib.suppress(ArithmeticError):\n BODY"]


def _filled(template, body):
    tree = ast.parse(template)
    for node in list(ast.walk(tree)):
        if isinstance(getattr(node, "body", None), list) and ast.unparse(node.body[-1]) == "BODY":
            node.body[-1:] = body
    return tree.body


def _with_effects(statements, rng):
    result = []
    for statement in statements:
        if isinstance(statement, ast.For | ast.While):
            if rng.random() < 0.5 and any(isinstance(inner, ast.For | ast.While) for inner in statement.body):
                statement.body = _with_effects(statement.body, rng)
            if isinstance(statement, ast.For) and rng.random() < 0.2:
                owner = statement.iter.args if isinstance(statement.iter, ast.Call) else None
                if owner and not isinstance(owner[0], ast.Starred):
                    owner[0] = ast.Call(ast.Name("kept"), [owner[0]], [])
            statement.orelse += ast.parse("note()").body * (rng.random() < 0.3)
            note = ast.parse("note()").body
            result += [*note, *_filled(rng.choice(_AROUND), [statement]), *note]
        else:
            result.append(statement)
    return result


class _Places(ast.NodeTransformer):
    def __init__(self, names):
        first, second, third = names
        self.spellings = {first: f"self.{first}", second: f"self.{second}", third: f"params[{third!r}]"}

    def visit_Name(self, node):
        return ast.parse(self.spellings.get(node.id, node.id), mode="eval").body


def resettled(source, rng):
    """The name of a setting, and `source` with its function's body in it."""
    tree = ast.parse(source)
    function = next(node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "f")
    parameters = [argument.arg for argument in function.args.args]
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    # These have to stay plain names.
    fixed = {node.target.id for node in nodes if isinstance(node, ast.NamedExpr)}
    fixed |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    fixed |= {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    moved = rng.sample([name for name in parameters[:8] if name not in fixed], 3)
    setting = rng.choice(sorted(_SETTINGS))
    body = _with_effects((_Places(moved).visit(function) if setting == "method" else function).body, rng)
    rest = ", ".join(name for name in parameters if name not in moved)
    template = _SETTINGS[setting].format(*moved, parameters=", ".join(parameters), rest=rest)
    tree.body.remove(function)
    tree.body += ast.parse(_EFFECTS).body + _filled(template, body)
    return setting, ast.unparse(tree) + "\n"
