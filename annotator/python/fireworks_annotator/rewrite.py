"""Rewrites one file: marks the functions with something to compile, and appends the three steps to the entry file."""

import ast
import io
import keyword
import os
import tokenize
from dataclasses import dataclass, field
from importlib.util import decode_source
from types import CodeType
from typing import Any

from . import syntax
from .analysis import Finding, Project, blocker

MARKER = "__fireworks_jit"
# Inside a class, Python would rename the other.
METHOD_MARKER = f"{MARKER}__"

# Without `pass`, a stray decorator on the file's last line would be no syntax error.
_STEPS = """

pass  # Added by Fireworks: compile, ask for the snapshot, then fetch parameters and call the entry point.
def __fireworks_main({platform}):
    {platform}.jit()
    {platform}.snapshot()
    for {activation} in {platform}.activations():
        {platform}.call({entry}, {activation})
"""

# What the marker needs to know about a function, by the file, name and first line of its code object. The launcher
# annotates the entry file without a Jit at hand, so this cannot belong to one.
marked: dict[tuple[str, str, int], Finding] = {}
# The verdicts on the functions of each file that has been marked.
described: dict[str, list[dict[str, Any]]] = {}


@dataclass(frozen=True)
class Annotation:
    source: str
    code: CodeType
    functions: list[dict[str, Any]] = field(default_factory=list)


def annotate(
    source: bytes, filename: str, entry: str | None, *, jit: bool, project: Project | None = None
) -> Annotation:
    """Rewrite `source` without running any of it. Raises the SyntaxError that Python would."""
    try:
        text = _decoded(source, filename)
        if text.endswith(("\\", "\\\n")):
            # The appended lines would give a stray backslash something to continue with.
            with syntax.quietly():
                compile(source, filename, "exec", dont_inherit=True)
        text += ("" if text.endswith("\n") else "\n") + (_steps(entry) if entry is not None else "")
        plain = Annotation(text, compile(text, filename, "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        # The appended lines would move an error at the end of the file, so the user's bytes get to raise it.
        try:
            compile(source, filename, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise error from None
        raise
    if not jit:
        return plain
    try:
        with syntax.quietly():
            return _mark(text, filename, entry is not None, project or Project(os.path.dirname(filename)))
    except Exception:
        # Compiling is only ever an optimisation.
        return plain


def _decoded(source: bytes, filename: str) -> str:
    try:
        return decode_source(source)
    except (SyntaxError, UnicodeDecodeError):
        # Python imports a file whose undecodable bytes are all in comments.
        with syntax.quietly():
            compile(source, filename, "exec", dont_inherit=True)
        encoding, _ = tokenize.detect_encoding(io.BytesIO(source.decode(errors="replace").encode()).readline)
        return io.TextIOWrapper(io.BytesIO(source), encoding, errors="replace").read()


def _steps(entry: str) -> str:
    spelled = entry if entry.isidentifier() and not keyword.iskeyword(entry) else f"globals()[{entry!r}]"
    names = {name: name + "_" * (name == entry) for name in ("platform", "activation")}
    return _STEPS.format(entry=spelled, **names)


def _mark(text: str, filename: str, has_steps: bool, project: Project) -> Annotation:
    tree = ast.parse(text, filename)
    module = project.add(filename, ast.Module(tree.body[:-2], []) if has_steps else tree)
    lines = text.split("\n")
    # The hooks of a function inside another come with the outer one's code.
    chosen = [one for one in module.findings if not one.holder and not all(map(blocker, (one, *one.loops)))]
    for finding in chosen:
        node, marker = finding.node, METHOD_MARKER if finding.classes else MARKER
        marked[filename, node.name, syntax.first_line(node)] = finding
        # In the tree the marker shares the line of its `def`, so tracebacks keep the user's numbers.
        node.decorator_list.append(ast.copy_location(ast.Name(marker, ast.Load()), node))
        line = lines[node.lineno - 1]
        lines[node.lineno - 1] = f"{line[: node.col_offset]}@{marker}\n{line}"
    code = compile(tree, filename, "exec", dont_inherit=True)
    for finding in chosen:
        # A file that is examined later must not take the marker for one of the user's decorators.
        finding.node.decorator_list.pop()
    described[filename] = project.describe(module)
    return Annotation("\n".join(lines), code, described[filename])
