"""Compiles a function for one signature. The code generator is not in place yet, so every function is refused."""

from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from .. import syntax
from .kinds import Unsupported

Native = Any


@dataclass
class Source:
    name: str
    function: FunctionType
    node: syntax.Function
    codes: list[CodeType]


def data_globals(source: Source, sources: dict[FunctionType, Source]) -> dict[str, object]:
    return {}


def compile_function(*arguments: object) -> Callable[..., Any]:
    raise Unsupported("there is no code generator yet")
