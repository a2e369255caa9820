"""Decides from source alone which functions and loops are candidates for compiling, and why the others are not.

This is a filter and a report. Exactness does not rest on it: the compiler checks the real objects again.
"""

import ast
import builtins
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from . import loops, obstacles, parts, syntax, variables, vocabulary
from .compiler import imported_name
from .compiler.scopes import is_generator
from .files import OwnFiles
from .variables import Variables

# These would show the variables in which the hooks keep what the interpreter has evaluated ahead.
_INSPECTORS = frozenset({"dir", "eval", "exec", "locals", "vars"})


@dataclass(eq=False)
class Finding:
    """What is known about one function."""

    module: "Module"
    node: syntax.Function
    name: str
    # Why it cannot be compiled at all, and on which line.
    obstacle: tuple[str, int] | None = None
    calls: list[tuple["Finding", int]] = field(default_factory=list)
    has_loop: bool = False
    # The classes around it, outermost first, and the outermost function around it, if any.
    classes: tuple[ast.ClassDef, ...] = ()
    holder: "Finding | None" = None
    variables: Variables = field(default_factory=Variables)
    # Its loops, each before those inside it. A holder also has those of the functions inside it.
    loops: list["LoopFinding"] = field(default_factory=list)

    @cached_property
    def inspects_itself(self) -> bool:
        return not _INSPECTORS.isdisjoint(variables.mentioned(self.node))

    def reachable(self) -> list["Finding"]:
        """The functions that it calls, directly or not. That includes itself only if it is recursive."""
        found = list(dict.fromkeys(callee for callee, _ in self.calls))
        for finding in found:
            found.extend(dict.fromkeys(callee for callee, _ in finding.calls if callee not in found))
        return found

    def repeats(self) -> bool:
        return self.has_loop or any(other.has_loop or other in other.reachable() for other in self.reachable())


@dataclass(eq=False, kw_only=True)
class LoopFinding(Finding):
    """What is known about one loop. `node` is the function that is made of it."""

    loop: loops.Loop
    # The function or loop that it is directly in.
    parent: Finding
    # Set if it is only a part of a statement.
    part: parts.Part | None = None

    def around(self) -> list[Finding]:
        outer = self.parent.around() if isinstance(self.parent, LoopFinding) else filter(None, [self.parent.holder])
        return [self.parent, *outer]


class Module:
    """One parsed file: its functions, and what its global names stand for."""

    def __init__(self, path: str, tree: ast.Module) -> None:
        self.path = path
        self.findings: list[Finding] = []
        self.functions: dict[str, Finding] = {}
        # A name's dotted origin, with a leading dot for each level of a relative import.
        self.imports: dict[str, str] = {}
        self.stars: list[str] = []
        self.variables: set[str] = set()
        self._scan(tree, "", None, Variables(), (), None)
        self.packages = _imported(tree)
        # What may be given to Numba keeps Numba's semantics, and is compiled by it.
        self.given_to_numba = _handed_over(tree) if "numba" in self.packages else set()

    def _scan(
        self,
        parent: ast.AST,
        prefix: str,
        obstacle: str | None,
        seen: Variables,
        classes: tuple[ast.ClassDef, ...],
        holder: Finding | None,
    ) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, syntax.Function):
                finding = Finding(self, node, prefix + node.name, (obstacle, node.lineno) if obstacle else None)
                finding.classes, finding.holder = classes, holder
                if any(isinstance(part, ast.For | ast.While | ast.comprehension) for part in ast.walk(node)):
                    finding.variables = seen.inside(node, _class_name(finding))
                self.findings.append(finding)
                if not prefix:
                    self.functions[node.name] = finding
                reason = "is defined inside another function"
                self._scan(node, f"{finding.name}.", reason, finding.variables, classes, holder or finding)
            elif isinstance(node, ast.ClassDef):
                self.variables.update([] if prefix else [node.name])
                inner = replace(seen, since=seen.since | dict.fromkeys(variables.type_parameters(node), 0))
                self._scan(node, f"{prefix}{node.name}.", "is a method", inner, (*classes, node), holder)
            elif not isinstance(node, ast.expr):
                if not prefix:
                    self._bind(node)
                self._scan(node, prefix, obstacle, seen, classes, holder)

    def _bind(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, origin in variables.origins(node):
                if name == "*":
                    self.stars.append(origin.removesuffix("*"))
                else:
                    self.imports[name] = origin
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            self.variables |= syntax.stored(node)


def _body_line(statement: ast.stmt) -> float:
    """The first line that is past a `for` loop's iterable."""
    return (statement.iter.end_lineno or 0) + 1 if isinstance(statement, ast.For) else float("inf")


def _class_name(finding: Finding) -> str:
    return finding.classes[-1].name if finding.classes else ""


def _imported(tree: ast.Module) -> dict[str, int]:
    """The packages that a file imports anywhere, each with a line on which it does."""
    lines: dict[str, int] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            lines.update({name.partition(".")[0]: node.lineno for name in names})
    return lines


def _handed_over(tree: ast.Module) -> set[str]:
    """The names that a file decorates, or passes to a call."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            names.update(name for argument in node.args for name in syntax.dotted(argument)[-1:])
        elif isinstance(node, ast.FunctionDef) and node.decorator_list:
            names.add(node.name)
    return names


class Project:
    """An action's own files, each parsed and examined when first needed."""

    def __init__(self, root: str) -> None:
        self.files = OwnFiles(root)
        self._modules: dict[str, Module | None] = {}

    def add(self, path: str, tree: ast.Module) -> Module:
        module = self._modules[os.path.abspath(path)] = Module(os.path.abspath(path), tree)
        for finding in module.findings:
            finding.obstacle = finding.obstacle or next(self._obstacles(finding), None)
            self._find_loops(finding, finding, finding.node)
        return module

    def load(self, path: str) -> Module | None:
        if path not in self._modules:
            try:
                with syntax.quietly():
                    self.add(path, ast.parse(Path(path).read_bytes(), path))
            except (OSError, SyntaxError, ValueError, RecursionError):
                # Python reports a broken file if and when the action imports it.
                self._modules[path] = None
        return self._modules[path]

    def describe(self, module: Module) -> list[dict[str, Any]]:
        """A row for each function, and for each loop that is in no candidate."""
        rows = []
        for finding in module.findings:
            left = [loop for loop in finding.loops if all(map(blocker, loop.around()))]
            rows += [self._row(one) for one in (finding, *left) if one is finding or not finding.holder]
        return sorted(rows, key=lambda row: row["line"])

    def _row(self, finding: Finding) -> dict[str, Any]:
        if finding.holder and not blocker(finding.holder):
            # It is compiled with the function around it.
            return self._row(finding.holder) | {"name": finding.name, "line": finding.node.lineno}
        reason = blocker(finding)
        if reason is None and is_generator(finding.node) and not self._is_helper(finding):
            reason = "is a generator that no candidate loops over", finding.node.lineno
        if reason is None and not finding.repeats() and not self._is_helper(finding):
            reason = "has no loop and no candidate calls it, so it would not be faster", finding.node.lineno
        return {
            "file": self.files.relative(finding.module.path),
            "name": finding.name,
            "line": finding.node.lineno,
            "candidate": reason is None,
            "reason": reason[0] if reason else "",
            "reasonLine": reason[1] if reason else 0,
        }

    def _is_helper(self, finding: Finding) -> bool:
        callers = (other for module in self._modules.values() if module for other in module.findings)
        callers = (one for other in callers for one in (other, *other.loops))
        return any(finding in other.reachable() and other.repeats() and not blocker(other) for other in callers)

    def _resolve(self, module: Module, names: list[str], hops: int = 8) -> Finding | str:
        """The action's function that a dotted name stands for, or else the name's full spelling."""
        head, *rest = names
        if not rest and head in module.functions:
            return module.functions[head]
        if head in module.imports and hops:
            return self._follow(module, ".".join([module.imports[head], *rest]), hops - 1)
        if not rest and head not in module.variables and hops:
            for origin in reversed(module.stars):
                found = self._follow(module, origin + head, min(hops - 1, 2))
                if isinstance(found, Finding) or found in vocabulary.FUNCTIONS:
                    return found
            if hasattr(builtins, head):
                return f"builtins.{head}"
        return ".".join(names)

    def _follow(self, importer: Module, origin: str, hops: int) -> Finding | str:
        *packages, name = origin.lstrip(".").split(".")
        level = len(origin) - len(origin.lstrip("."))
        base = os.path.join(importer.path, *[".."] * level) if level else self.files.root
        stem = os.path.abspath(os.path.join(base, *packages))
        for path in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
            if os.path.isfile(path) and path in self.files and (module := self.load(path)):
                return self._resolve(module, [name], hops)
        return origin

    def _obstacles(self, finding: Finding) -> Iterator[tuple[str, int]]:
        function = finding.node
        if isinstance(function, ast.AsyncFunctionDef):
            yield "is a coroutine", function.lineno
        yield from _obstacles_of_file(finding)
        if function.args.vararg or function.args.kwarg:
            yield "takes *args or **kwargs", function.lineno
        if (generic := variables.type_parameters(function)) and any(
            variables.reads(statement).intersection(generic) for statement in function.body
        ):
            yield "uses a type parameter", function.lineno
        repeats = ast.For | ast.While | ast.comprehension
        finding.has_loop = any(isinstance(node, repeats) for node in syntax.body_nodes(function))
        scope = obstacles.Scope(
            syntax.local_names(function), finding.module.imports, partial(self._callee, finding, {})
        )
        yield from obstacles.find(function.body, scope)

    def _find_loops(self, function: Finding, parent: Finding, node: ast.AST) -> None:
        for statement in loops.nested(node):
            for found in self._choices(function, parent, statement):
                # No other choice gets past an obstacle in a loop's body.
                if not (reason := blocker(found)) or reason[1] >= _body_line(statement):
                    break
            (function.holder or function).loops.append(found)
            self._find_loops(function, found, statement)

    def _choices(self, function: Finding, parent: Finding, statement: ast.stmt) -> Iterator[LoopFinding]:
        """The ways to compile a loop, the best first."""
        # Such a statement often makes the attribute, so it could not be a place.
        is_store = isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Attribute)
        if is_store:
            yield from self._parts(function, parent, statement)
        for heads in loops.head_choices(statement):
            if not heads or not function.inspects_itself:
                yield self._outline(function, parent, statement, heads)
        if not is_store:
            yield from self._parts(function, parent, statement)

    def _parts(self, function: Finding, parent: Finding, statement: ast.stmt) -> Iterator[LoopFinding]:
        if function.inspects_itself:
            return
        for part in parts.find(statement, function.variables, function.module.imports):
            found = self._outline(function, parent, part.assignment(), [])
            found.part = part
            yield found

    def _outline(self, function: Finding, parent: Finding, statement: ast.stmt, heads: list[ast.expr]) -> LoopFinding:
        module = function.module
        loop = loops.outline(statement, heads, function.variables, _class_name(function), module.variables)
        name = f"{function.name}:{statement.lineno}"
        found = LoopFinding(module, loop.function, name, has_loop=True, loop=loop, parent=parent)
        imports = {imported_name(name): origin for name, origin in loop.imports.items()}
        # A global list is copied in and written back like any other.
        local = syntax.local_names(loop.function) | (module.variables - module.functions.keys() - module.imports.keys())
        scope = obstacles.Scope(local, module.imports | imports, partial(self._callee, found, imports))
        reasons = _obstacles_of_file(function), loops.unmovable(statement), obstacles.find(loop.function.body, scope)
        found.obstacle = next(chain(*reasons), None)
        return found

    def _callee(self, finding: Finding, imports: dict[str, str], names: list[str], line: int) -> syntax.Function | str:
        if names[0] in imports:
            found = self._follow(finding.module, ".".join([imports[names[0]], *names[1:]]), 8)
        else:
            found = self._resolve(finding.module, names)
        if isinstance(found, str):
            return found
        finding.calls.append((found, line))
        return found.node


def _obstacles_of_file(function: Finding) -> Iterator[tuple[str, int]]:
    module = function.module
    if any(one.node.name in module.given_to_numba for one in (function, function.holder or function)):
        yield "is left to the action's own use of Numba", function.node.lineno
    if "signal" in module.packages:
        yield "is in a file that uses signals, whose handlers would wait for it", module.packages["signal"]


def blocker(finding: Finding) -> tuple[str, int] | None:
    """Why the function cannot be compiled, counting the functions that it calls."""
    if finding.obstacle:
        return finding.obstacle
    for callee, line in finding.calls:
        if any(other.obstacle for other in (callee, *callee.reachable())):
            return f"calls {callee.name}, which is not a candidate", line
    return None


def report(root: str) -> list[dict[str, Any]]:
    """Say of every function in the action's own files whether it is a candidate, and if not, why."""
    project = Project(root)
    modules = [module for path in project.files if (module := project.load(path))]
    return [row for module in modules for row in project.describe(module)]
