"""Names the cause when source is in an encoding that Python cannot read, or has lost letters on its way here."""

import warnings
from pathlib import Path

from . import logs

_LOST = "\ufffd"
_MAX_GUESSED_BYTES = 256 << 10


def _is_wide(start: bytes) -> bool:
    """UTF-16 without a byte-order mark, or with one that wsk has turned into six bytes."""
    return b"\0" in start[:8]


def _wide(path: Path) -> str:
    return f"the source is UTF-16 or not text ({path}, line 1). Save it as UTF-8."


def fault_of_entry(path: Path, source: bytes, *, single: bool, lossy: bool) -> str | None:
    """Why the entry file must not run. `lossy` says that each U+FFFD in it stands for a byte that was not UTF-8."""
    if _is_wide(source):
        return _wide(path)
    if not single or _LOST.encode() not in source:
        return None
    text = source.decode("utf-8-sig", "surrogateescape")
    # Behind a stock controller, nothing tells a dropped letter from a U+FFFD that is meant. With any other letter
    # beyond ASCII, the file was UTF-8.
    likely = len(source) <= _MAX_GUESSED_BYTES and text.replace(_LOST, "").isascii()
    if not (line := (lossy or likely) and _line_of_loss(text)):
        return None
    place = f"({path}, line {line})"
    if lossy:
        advice = "Save it as UTF-8, and upload it again."
        return f"the source was not UTF-8, so wsk dropped letters from it {place}. {advice}"
    logs.warn(
        f"fireworks: the source holds U+FFFD, which wsk puts for letters that are not UTF-8 {place}. "
        "If so, save it as UTF-8."
    )
    return None


def _line_of_loss(text: str) -> int | None:
    """The line of the first U+FFFD that is in neither a comment nor a docstring."""
    import ast

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError) as error:
        return error.lineno if isinstance(error, SyntaxError) and _LOST in (error.text or "") else None
    unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    damaged = (
        number
        for node in nodes
        if isinstance(node, ast.Constant) and node not in unused and isinstance(node.value, str) and _LOST in node.value
        for number in range(node.lineno, (node.end_lineno or node.lineno) + 1)
        if _LOST in lines[number - 1]
    )
    return min(damaged, default=None)


def explain(error: BaseException, root: Path) -> str | None:
    """Plainer words for Python's refusal of a file under `root`, if its encoding is the cause."""
    if not isinstance(error, (SyntaxError, ValueError)):
        return None
    text = logs.message(error)
    # Python does not say which file has them.
    if "null bytes" in text:
        files = (path for path in sorted(root.rglob("[!.]*.py")) if path.is_file())
        return next((_wide(path) for path in files if _is_wide(path.read_bytes())), None)
    if isinstance(error, SyntaxError) and ("'utf-8' codec" in text or "Non-UTF-8" in text):
        return f"{logs.describe(error)}. The source is not UTF-8. Save it as UTF-8."
    return None
