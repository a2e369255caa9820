"""One call of the entry point: its parameters from JSON, and its result or error to JSON."""

import json
import os
import sys
from collections.abc import Callable
from time import monotonic_ns
from typing import Any, TypeVar

from . import logs
from .channel import Header
from .interpreter import PYPY

Entry = Callable[[Any], Any]
_T = TypeVar("_T")

# `decode` would take a clone through the engine for regular expressions, to skip spaces that the host does not send.
_decode: Callable[[str], tuple[Any, int]] = json.JSONDecoder().raw_decode
if PYPY:
    # There only `loads` is native code.
    _loads = json.loads

    def _decode(text: str) -> tuple[Any, int]:
        return _loads(text), len(text)


class BadResult(Exception):
    """The entry point returned what OpenWhisk does not take. Its text is the developer error."""


def run(entry: Entry, request: bytes, dumps: Callable[[Any], str] | None = None) -> tuple[int, Header, bytes]:
    """Return the time of entry, the header and the body of the `result` frame."""
    try:
        parsed, _ = _with_long_integers(_decode, request.decode(errors="replace"))
        # `update` would first ask abstract classes what kind of thing it is given.
        env = parsed.get("env") or {}
        for name in env:
            os.environ[name] = env[name]
    except (ValueError, RecursionError) as error:
        return 0, {"error": f"The action's parameters could not be read: {logs.describe(error)}"}, b""
    value = parsed.get("value")
    entered = monotonic_ns()
    result = call(entry, {} if value is None else value)
    try:
        return entered, {}, encode(result, dumps)
    except BadResult as error:
        return entered, {"error": str(error)}, b""


def call(entry: Entry, value: Any) -> Any:
    try:
        return entry(value)
    except Exception as error:
        logs.print_traceback(error)
        return {"error": logs.message(error)}


def encode(result: Any, dumps: Callable[[Any], str] | None = None) -> bytes:
    # A tuple is an array on stock OpenWhisk too.
    if not isinstance(result, (dict, list, tuple)):
        raise BadResult("The action did not return a dictionary or array.")
    try:
        text = _with_long_integers(dumps or _dumps, result)
    except Exception as error:
        raise BadResult(
            f"The action did not produce a valid JSON or JSON Array response: {logs.message(error)}"
        ) from None
    # A lone surrogate has no UTF-8 form, and Python's escape for it is also JSON's.
    return text.encode(errors="backslashreplace")


def _dumps(result: Any) -> str:
    # Looked up on each call: actions patch `json` to make their own types serialisable.
    return json.dumps(result, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _with_long_integers(convert: Callable[[Any], _T], subject: Any) -> _T:
    """Python limits the digits of an integer in text. That guards the action's own parsing, and JSON has no limit."""
    try:
        return convert(subject)
    except ValueError as error:
        if "for integer string conversion" not in str(error):
            raise
    limit = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        return convert(subject)
    finally:
        sys.set_int_max_str_digits(limit)
