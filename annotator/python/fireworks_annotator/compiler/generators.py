"""Generators, which are compiled into the loop that consumes them.

The body is written where the loop asks for its next item. A `yield` notes where to resume and jumps to the loop's body.
"""

from collections.abc import Callable
from dataclasses import replace

from .. import syntax
from . import scopes
from .frame import Cursor, Frame, Scope
from .ir import Merge, Value
from .kinds import Unsupported
from .names import Source

# No less than the recursion depth that CPython's C code adds between a consumer and a generator, or a caller and a key.
INDIRECT_DEPTH = 4

Give = Callable[[Value], None]


def coroutine(f: Frame, body: Callable[[Give], None]) -> Cursor:
    """A cursor over what `body` gives. It runs in the scope that is in force now."""
    state, place = f.alloca("i32", "0"), (f.scope, f.context, f.node)

    def advance(done: str) -> Value:
        switch, resumes, merge, live, outer = f.label(), [f.label()], Merge(f), f.reachable, f.yields

        def give(value: Value) -> None:
            reached = f.reachable
            f.do(f"store i32 {len(resumes)}, ptr {state}")
            merge.add(value)
            resumes.append(f.label())
            f.resume(resumes[-1], live=reached)
            f.yields = (f.yields or 0) + 1

        f.jump(switch)
        f.resume(resumes[0], live=live)
        f.yields = 0
        try:
            with f.placed(*place), f.maybe():
                body(give)
        finally:
            f.yields = outer
        f.jump(done)
        f.start(switch)
        cases = " ".join(f"i32 {number}, label %{label}" for number, label in enumerate(resumes) if number)
        f.end(f"switch i32 {f.op(f'load i32, ptr {state}')}, label %{resumes[0]} [{cases}]")
        return merge.result()

    return Cursor(advance)


def inline(
    f: Frame,
    node: syntax.Function,
    source: Source | None,
    given: dict[str, Value | Cursor],
    closure: Value | None = None,
) -> Cursor:
    """A cursor over a call to a generator function."""
    if node in f.scope.generators:
        raise Unsupported(f"has a generator that calls itself, {node.name}")
    with f.within("generator"):
        scope = Scope(
            source,
            f.enter(node, {name: value for name, value in given.items() if isinstance(value, Value)}, closure),
            f.scope.depth + INDIRECT_DEPTH + 1 + scopes.stack_cost(node),
            (*f.scope.generators, node),
            {name: value for name, value in given.items() if isinstance(value, Cursor)},
        )

        def body(give: Give) -> None:
            line, finish = f.unit.line, f.label()
            f.scope = replace(scope, give=give, finish=finish)
            if source:
                f.guard(f.op(f"icmp slt i64 {f.room()}, 0"), "recursion")
            f.block(node.body)
            f.start(finish)
            f.unit.line = line

        return coroutine(f, body)
