"""Compiles what builds a container or a string in place: displays, comprehensions and f-strings."""

import ast

from . import delegation, iteration, kinds, numbers, operators, sequences, strings, tables
from .frame import Frame
from .ir import Value
from .kinds import STR, Unsupported


def sequence(f: Frame, node: ast.List | ast.Tuple) -> Value:
    is_list = isinstance(node, ast.List)
    if not any(isinstance(element, ast.Starred) for element in node.elts) and (
        is_list or len(node.elts) <= kinds.MAX_TUPLE
    ):
        items = [f.expression(element) for element in node.elts]
        return sequences.list_of(f, items) if is_list else f.pack(items)
    made = sequences.allocate(
        f, sequences.new_family(f, "list" if is_list else "tuple"), str(len(node.elts)), full=False
    )
    for element in node.elts:
        if isinstance(element, ast.Starred):
            f.each(element.value, lambda item: sequences.push(f, made, item))
        else:
            sequences.push(f, made, f.expression(element))
    return made


def set_display(f: Frame, node: ast.Set) -> Value:
    # From three items on, CPython makes a set of constants by copying a frozenset.
    if len(node.elts) > 2 and (frozen := iteration.constant_set(f, node)):
        made = tables.new(f, "set")
        f.helper("merge", made, frozen)
        return made
    items = [f.expression(element) for element in node.elts]
    made = tables.new(f, "set")
    for item in items:
        f.helper("include", made, item)
    return made


def dict_display(f: Frame, node: ast.Dict) -> Value:
    made = tables.new(f, "dict")
    for key, value in zip(node.keys, node.values, strict=True):
        if key:
            f.helper("define", made, f.expression(key), f.expression(value))
        else:
            f.helper("absorb", made, f.narrow(f.expression(value), lambda kind: kinds.label(kind) == "dict", "a dict"))
    return made


def comprehension(f: Frame, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Value:
    clause = node.generators[0]
    first = iteration.open_loop(f, clause.iter)
    if isinstance(node, ast.ListComp):
        made = sequences.new_list(f, first.size() if len(node.generators) == 1 and not clause.ifs else "4", full=False)
        f.comprehend(node, first, lambda item: sequences.push(f, made, item))
    elif isinstance(node, ast.SetComp):
        made = tables.new(f, "set")
        f.comprehend(node, first, lambda item: f.helper("include", made, item))
    else:
        made = tables.new(f, "dict")
        f.comprehend(node, first, lambda item: f.dispatch(lambda pair: f.helper("define", made, *f.unpack(pair)), item))
    return made


def text(f: Frame, node: ast.JoinedStr) -> Value:
    pieces = [_field(f, part) if isinstance(part, ast.FormattedValue) else f.expression(part) for part in node.values]
    if len(pieces) < 2:
        return pieces[0] if pieces else strings.constant(f, "")
    pieces = [f.coerce(piece, STR) for piece in pieces]
    total = "0"
    for piece in pieces:
        total = f.op(f"add i64 {total}, {operators.size(f, piece).ll}")
    made = sequences.allocate(f, STR, total, full=False)
    for piece in pieces:
        f.helper("put_text", made, piece)
    return made


def _field(f: Frame, node: ast.FormattedValue) -> Value:
    value = f.expression(node.value)
    specification = f.expression(node.format_spec) if node.format_spec else None
    if specification and not delegation.is_plain(value.type):
        # Python's versions differ in whether they convert before they evaluate the specification.
        raise numbers.refuse("a format specification", value)
    if node.conversion == ord("a"):
        raise Unsupported("formats with !a")
    if node.conversion != -1:
        value = strings.text_of(f, value, quoted=node.conversion == ord("r"))
    return strings.formatted(f, value, specification)
