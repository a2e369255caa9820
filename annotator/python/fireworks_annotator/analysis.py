"""Decides from source alone which functions are candidates for compiling, and why the others are not.

This is a filter and a report. Exactness does not rest on it: the compiler checks the real objects again.
"""

import ast
import builtins
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from . import obstacles, syntax, vocabulary
from .files import OwnFiles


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

    def reachable(self) -> list["Finding"]:
        """The functions that it calls, directly or not. That includes itself only if it is recursive."""
        found = list(dict.fromkeys(callee for callee, _ in self.calls))
        for finding in found:
            found.extend(dict.fromkeys(callee for callee, _ in finding.calls if callee not in found))
        return found

    def repeats(self) -> bool:
        return self.has_loop or any(other.has_loop or other in other.reachable() for other in self.reachable())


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
        self._scan(tree, "", None)
        self.packages = _imported(tree)
        # What may be given to Numba keeps Numba's semantics, and is compiled by it.
        self.given_to_numba = _handed_over(tree) if "numba" in self.packages else set()

    def _scan(self, parent: ast.AST, prefix: str, obstacle: str | None) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, syntax.Function):
                finding = Finding(self, node, prefix + node.name, (obstacle, node.lineno) if obstacle else None)
                self.findings.append(finding)
                if not prefix:
                    self.functions[node.name] = finding
                self._scan(node, f"{finding.name}.", "is defined inside another function")
            elif isinstance(node, ast.ClassDef):
                self._scan(node, f"{prefix}{node.name}.", "is a method")
            elif not isinstance(node, ast.expr):
                if not prefix:
                    self._bind(node)
                self._scan(node, prefix, obstacle)

    def _bind(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                self.imports[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (f"{node.module}." if node.module else "")
            for alias in node.names:
                if alias.name == "*":
                    self.stars.append(origin)
                else:
                    self.imports[alias.asname or alias.name] = origin + alias.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            self.variables |= syntax.stored(node)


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

    def describe(self, finding: Finding) -> dict[str, Any]:
        reason = blocker(finding)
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
        function, module = finding.node, finding.module
        if isinstance(function, ast.AsyncFunctionDef):
            yield "is a coroutine", function.lineno
        if function.name in module.given_to_numba:
            yield "is left to the action's own use of Numba", function.lineno
        if "signal" in module.packages:
            yield "is in a file that uses signals, whose handlers would wait for it", module.packages["signal"]
        if function.args.vararg or function.args.kwarg:
            yield "takes *args or **kwargs", function.lineno
        loops = ast.For | ast.While | ast.comprehension
        finding.has_loop = any(isinstance(node, loops) for node in syntax.body_nodes(function))
        scope = obstacles.Scope(syntax.local_names(function), module.imports, partial(self._callee, finding))
        yield from obstacles.find(function.body, scope)

    def _callee(self, finding: Finding, names: list[str], line: int) -> syntax.Function | str:
        found = self._resolve(finding.module, names)
        if isinstance(found, str):
            return found
        finding.calls.append((found, line))
        return found.node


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
    return [project.describe(finding) for module in modules for finding in module.findings]
