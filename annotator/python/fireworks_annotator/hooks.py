"""Writes the hooked code of a function: its own code, with a call to a site before its body and before its loops."""

import __future__

import ast
import copy
import marshal
from collections.abc import Hashable, Iterator
from dataclasses import replace
from types import CodeType
from typing import Any

from . import parts, syntax, variables
from .analysis import Finding, LoopFinding
from .compiler import FINISHED, RETURNED, imported_name
from .loops import Loop, rebuilt

# The site becomes a constant. Near the recursion limit the hooks themselves may not fit on the stack, and the code
# as written must still get its turn. They leave no variable behind.
_FUNCTION = """
if {site!r}.on:
    try:
        __fireworks_result = {site!r}.run({arguments})
        if __fireworks_result is not ...:
            return __fireworks_result
        del __fireworks_result
        {site!r}.enter({arguments})
    except {site!r}.too_deep:
        pass
WATCHED
"""

# Once compiled code has answered, its effects have happened. So nothing that follows calls or can fail.
_LOOP = """
try:
    __fireworks_result = None
    if {site!r}.on:
        {imports}
        __fireworks_result = {site!r}.{run}({arguments})
        if __fireworks_result is ...:
            __fireworks_result = None
            {site!r}.enter({arguments})
except {site!r}.not_entered:
    pass
if __fireworks_result is None:
    del __fireworks_result
    WATCHED
else:
    {outputs}
    if __fireworks_result[0] == {finished}:
        del __fireworks_result
        ELSE
    else:
        try:
            if __fireworks_result[0] == {returned}:
                {leave}
        finally:
            del __fireworks_result
"""

_CALLEES = "__fireworks_callees__"
_PART = f"""
try:
    {parts.VARIABLE} = {_CALLEES} = ()
    BODY
finally:
    del {parts.VARIABLE}, {_CALLEES}
"""

_WATCHED = """
try:
    BODY
finally:
    {forget}
    if {site!r}.timed:
        try:
            {site!r}.leave()
        except {site!r}.too_deep:
            pass
"""


def hooked_codes(holder: Finding, plain: CodeType, sites: dict[Finding, object]) -> list[tuple[CodeType, CodeType]]:
    """The plain and the hooked code of `holder`, and then of each function inside it."""
    constants = {f"<site {id(site)}>": site for site in sites.values()}
    names = dict(zip(sites, constants, strict=True))
    loops = {(found.part or found.loop).statement: found for found in sites if isinstance(found, LoopFinding)}
    twins: dict[ast.AST, ast.AST] = {}

    def hook(node: ast.AST, twin: Any) -> ast.AST:
        twins[node] = twin
        if node in loops:
            found = loops[node]
            if found.part:
                return _around_part(found.part, found.loop, twin, twins, names[found])
            block = _around_loop(found.loop, twin, twins, names[found])
            return _fill("if True: BLOCK", node, BLOCK=block)[0]
        if node is holder.node and holder in sites:
            arguments = ", ".join(name or "None" for name in passed(holder.node))
            watched = _fill(_WATCHED.format(site=names[holder], forget=""), node, BODY=twin.body)
            twin.body = _fill(_FUNCTION.format(site=names[holder], arguments=arguments), node, WATCHED=watched)
        return twin  # type: ignore[no-any-return]

    tree = rebuilt(holder.node, hook)
    # The classes around a method decide its private names and what `super()` means.
    for definition in reversed(holder.classes):
        shell = copy.copy(definition)
        shell.body, tree = [tree], shell
    flags = plain.co_flags & __future__.annotations.compiler_flag
    # Whether a name is imported decides which line a call of its attribute is on.
    imports = [_at(ast.Import([ast.alias(name)]), tree) for name in holder.module.imports]
    with syntax.quietly():
        module = compile(ast.Module([*imports, tree], []), plain.co_filename, "exec", flags, dont_inherit=True)
    plains = {_key(code): code for code in _codes(plain)}
    # A file's equal constants are one object, so the first of two equal sets gives both their order.
    own = {_likeness(value): value for code in _codes(plain) for value in code.co_consts}
    own.update((_likeness(name), site) for name, site in constants.items())
    hooked = _finished(next(code for code in _codes(module) if _key(code) == _key(plain)), own)
    pairs = [(plains[_key(code)], code) for code in _codes(hooked) if not code.co_name.startswith("<")]
    if any(theirs.co_freevars != ours.co_freevars for theirs, ours in pairs):
        raise ValueError("the hooked code needs another closure")
    if holder.inspects_itself and any(
        theirs.co_varnames != tuple(name for name in ours.co_varnames if name in theirs.co_varnames)
        for theirs, ours in pairs
    ):
        raise ValueError("the hooked code has its variables in another order")
    return pairs


def passed(function: syntax.Function) -> list[str | None]:
    """The parameters, with None for each that is never used, so that its type does not matter."""
    read = set().union(*map(variables.mentioned, function.body))
    return [name if name in read else None for name in syntax.parameters(function)]


def _around_part(part: parts.Part, loop: Loop, written: Any, twins: dict[ast.AST, ast.AST], site: str) -> ast.stmt:
    value: Any = twins[part.value]
    called = {node.func for node in ast.walk(part.statement) if isinstance(node, ast.Call)}
    lookups: list[ast.stmt] = []
    evaluated: dict[ast.AST, ast.expr] = {}
    for name in part.earlier:
        lookup: Any = ast.copy_location(ast.Expr(name), name)
        # Looking a function up again could run a property again, or find another function.
        if name in called:
            (lookup,) = _fill(f"{_CALLEES} += (...,)", name)
            lookup.value.elts = [name]
            evaluated[twins[name]] = _at(ast.parse(f"{_CALLEES}[{len(evaluated)}]", mode="eval").body, name)
        lookups.append(lookup)
    evaluated[value] = ast.Name(parts.VARIABLE, ast.Load())
    assignment = _around_loop(loop, replace(part, value=value).assignment(), twins, site)
    rest = rebuilt(written, lambda node, twin: evaluated.get(node, twin))
    return _fill(_PART, written, BODY=[*lookups, *assignment, rest])[0]


def _around_loop(loop: Loop, written: Any, twins: dict[ast.AST, ast.AST], site: str) -> list[ast.stmt]:
    kept = f"__fireworks_heads_{written.lineno}"
    heads = [f"{kept}[{number}]" for number in range(len(loop.heads))]
    forget = f"del {kept}" if heads else ""
    outputs = [
        f"if __fireworks_result[{at}]: {name}, = __fireworks_result[{at}]" for at, name in enumerate(loop.outputs, 2)
    ]
    # An asynchronous generator may only have a bare `return`, and a handler of an exception group none.
    values = [node.value for node in ast.walk(written) if isinstance(node, ast.Return)]
    text = _LOOP.format(
        site=site,
        imports="; ".join(f"{site!r}.imports[{imported_name(name)!r}] = {name}" for name in loop.imports),
        run="run_with_places" if loop.places else "run",
        arguments=", ".join([*loop.variables, *heads, *loop.roots]),
        outputs="\n    ".join([*outputs, forget]),
        finished=FINISHED,
        returned=RETURNED,
        leave="return __fireworks_result[1]" if any(values) else "return" if values else "pass",
    )
    before = []
    if heads:
        evaluated = {
            twins[head]: ast.parse(name, mode="eval").body for head, name in zip(loop.heads, heads, strict=True)
        }
        before = _fill(f"{kept} = ()", written)
        before[0].value.elts = list(evaluated)  # type: ignore[attr-defined]
        iterable = rebuilt(written.iter, lambda node, twin: _at(evaluated[node], node) if node in evaluated else twin)
        # The loop holds the only reference, as it does when written, so that leaving it closes a generator.
        released: Any = _at(ast.parse(f"(..., {kept} := None)[0]", mode="eval").body, written.iter)
        released.value.elts[0], written.iter = iterable, ast.copy_location(released, written.iter)
    watched = _fill(_WATCHED.format(site=site, forget=forget), written, BODY=[written])
    return before + _fill(text, written, WATCHED=watched, ELSE=getattr(written, "orelse", []))


def _fill(text: str, where: Any, **blocks: list[ast.stmt]) -> list[ast.stmt]:
    """Parse a template, and put it on the first line of `where`."""
    tree = _at(ast.parse(text), where)
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse"):
            match getattr(node, field, None):
                case [*first, ast.Expr(ast.Name(name))] if name in blocks:
                    setattr(node, field, first + blocks[name])
    return list(tree.body)


def _at(tree: Any, where: Any) -> Any:
    line, column = where.lineno, where.col_offset
    start = ast.Pass(lineno=line, end_lineno=line, col_offset=column, end_col_offset=column)
    for node in ast.walk(tree):
        ast.copy_location(node, start)
    return tree


def _key(code: CodeType) -> tuple[str, int]:
    return code.co_name, code.co_firstlineno


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _likeness(value: Any) -> Hashable:
    """Equal for constants that Python would merge, which 1 and 1.0, or 0.0 and -0.0, are not."""
    if isinstance(value, tuple | frozenset):
        return type(value)(map(_likeness, value))
    return id(value) if isinstance(value, CodeType) else marshal.dumps(value, 2)


def _finished(code: CodeType, own: dict[Hashable, object]) -> CodeType:
    def constant(value: object) -> object:
        return _finished(value, own) if isinstance(value, CodeType) else own.get(_likeness(value), value)

    return code.replace(co_consts=tuple(map(constant, code.co_consts)))
