"""What the user reads: standard output and error, and tracebacks without the platform's frames."""

import io
import os
import sys
import traceback
from pathlib import Path
from typing import NoReturn

_STREAMS = (sys.stdout, sys.stderr)
_OUR_FILES = (
    os.path.dirname(__file__) + os.sep,
    str(Path(__file__).parents[3] / "annotator" / "python" / "fireworks_annotator") + os.sep,
    "<frozen importlib.",
)


def set_up() -> None:
    for stream in _STREAMS:
        assert isinstance(stream, io.TextIOWrapper)
        # Whole lines go out at once, so that they survive an action that is killed for its time or memory.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)


def flush(*, replacements: bool = True) -> None:
    """Flush the process's streams, and with `replacements` any that the action has put in their place."""
    for stream in (sys.stdout, sys.stderr, *_STREAMS) if replacements else _STREAMS:
        try:
            stream.flush()
        except Exception:
            # The action closed the stream, or replaced it with something that cannot flush.
            continue


def warn(text: str) -> None:
    try:
        _STREAMS[1].write(text + "\n")
    except (OSError, ValueError):
        # The action closed standard error.
        return


def is_ours(file: str) -> bool:
    return file.startswith(_OUR_FILES)


def print_traceback(error: BaseException) -> None:
    summary = traceback.TracebackException.from_exception(error)
    pending = [summary]
    while pending:
        link = pending.pop()
        link.stack[:] = [frame for frame in link.stack if not is_ours(frame.filename)]
        linked = (link.__cause__, link.__context__, *(getattr(link, "exceptions", None) or ()))
        pending += [other for other in linked if other is not None]
    warn("".join(summary.format()).rstrip("\n"))


def message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return f"<unprintable {type(error).__name__}>"


def describe(error: BaseException) -> str:
    """One line that names an exception."""
    if isinstance(error, SystemExit):
        return f"the action called sys.exit({error.code!r})"
    if isinstance(error, SyntaxError) and error.filename:
        line = f", line {error.lineno}" if error.lineno else ""
        return f"{type(error).__name__}: {error.msg} ({error.filename}{line})"
    return f"{type(error).__name__}: {message(error)}".removesuffix(": ")


def exit_for(error: BaseException) -> NoReturn:
    """End the process as an uncaught `error` would, but without waiting for the action's threads."""
    status = 1
    if not isinstance(error, SystemExit):
        print_traceback(error)
    elif error.code is None or isinstance(error.code, int):
        status = (error.code or 0) & 0xFF
    else:
        warn(str(error.code))
    flush()
    os._exit(status)
