"""An estimate of the time that compiled code has saved, so that code which is slower than CPython can be given up.

Arithmetic gains by far more than copying numbers costs. Strings, dicts and sets are dearer to copy, and CPython's own
library does most of the work on them either way. So code that handles them keeps a balance: what it runs earns what the
interpreter would have taken, and what it copies is charged. Nothing is timed, so every machine gives one verdict.

Amounts are about nanoseconds on a 2 GHz processor.
"""

import ast

from .ir import Builder

# The loss at which compiled code is given up.
LIMIT = 300_000
TEXT_IN, TEXT_OUT, TEXT_KEPT, ENTRY, DELEGATION = 110, 50, 30, 35, 30
# For each slot of a set that is searched, or from which another is built. CPython does both in C, and is the faster.
SLOT = {"search": 2, "build": 8}
TURN = 12
_EARNINGS = {ast.BinOp: 18, ast.AugAssign: 18, ast.Compare: 12, ast.Subscript: 15, ast.Call: 20, ast.Tuple: 15}


def _add(b: Builder, amount: str) -> None:
    place = f"ptr @balance, {b.module.region('balance')}"
    b.do(f"store i64 {b.op('add i64 ' + b.op(f'load i64, {place}') + f', {amount}')}, {place}")


def charge(b: Builder, amount: int, times: str = "1") -> None:
    b.module.changed |= not b.module.keeps_balance
    b.module.keeps_balance = True
    _add(b, b.op(f"mul i64 {times}, {-amount}"))


def charge_characters(b: Builder, count: str) -> None:
    """Here a character takes four bytes, and in CPython mostly one."""
    charge(b, 1, b.op(f"lshr i64 {count}, 3"))


def earn(b: Builder, *nodes: ast.AST, extra: int = 0) -> None:
    """For one evaluation of `nodes`, without the statements and the turns of comprehensions that are inside them."""
    if b.module.keeps_balance:
        _add(b, str(extra + sum(map(_earnings, nodes))))


def _earnings(node: ast.AST) -> int:
    if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp | ast.Lambda):
        return _EARNINGS[ast.Call]
    inner = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return _EARNINGS.get(type(node), 2) + sum(map(_earnings, inner))


def is_overdrawn(b: Builder) -> str:
    return b.op(f"icmp slt i64 {b.op('load i64, ptr @balance')}, {-LIMIT}")
