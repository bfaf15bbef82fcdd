"""Finds the TensorFlow names that source files use, through the aliases that imports and assignments make.

Each scope is followed in the order of its lines, and a function's body after the scope around it.
"""

from __future__ import annotations

import ast
import os
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tensormill.commands.source_files import Place, SourceFile

# What each name stands for, such as "tf.contrib.slim"; or None for anything else, which hides an outer alias.
Aliases = ChainMap[str, str | None]

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_CAUGHT_LACKS = {"AttributeError", "ImportError", "ModuleNotFoundError"}


@dataclass(frozen=True)
class Use:
    place: Place
    name: str
    has_fallback: bool  # The program catches the error, or asks first.


def _in_tensorflow(module: str) -> str | None:
    first, dot, rest = module.partition(".")
    return f"tf{dot}{rest}" if first in ("tensorflow", "tensormill") else None


def _is_fallback(handler: ast.ExceptHandler, body: list[ast.stmt]) -> bool:
    """One that catches everything counts only around a single simple statement."""
    types = ast.walk(handler.type or ast.Name("Exception"))
    caught = {each.id for each in types if isinstance(each, ast.Name)}
    is_brief = len(body) == 1 and not hasattr(body[0], "body")
    recovers = not isinstance(handler.body[-1], ast.Raise)
    return recovers and (bool(caught & _CAUGHT_LACKS) or ("Exception" in caught and is_brief))


class SourceTree:
    """`public_names` gives what `from MODULE import *` would, for a module of TensorFlow."""

    def __init__(self, paths: Iterable[Path], public_names: Callable[[str], list[str]]) -> None:
        self.public_names = public_names
        self.paths = {Path(os.path.abspath(path)): path for path in paths}
        self.uses: list[Use] = []
        self.assigned: set[str] = set()  # The names that the program itself adds to TensorFlow.
        self.faults: dict[Place, str] = {}
        self._aliases: dict[Path, Aliases] = {}
        for path in self.paths:
            self._scan(path)

    def _scan(self, path: Path) -> Aliases:
        if path not in self._aliases:
            scanner = _Scanner(self, path)
            self._aliases[path] = scanner.aliases
            source = SourceFile(self.paths[path])
            self.faults |= source.faults
            try:
                scanner.scan(source)
            except RecursionError:
                self.faults[scanner.place] = "It is nested too deeply"
        return self._aliases[path]

    def aliases_of(self, importer: Path, statement: ast.ImportFrom) -> Aliases:
        """Those of the tree's own module that a statement imports from. It may lie beside any folder above."""
        folders = list(importer.parents)
        for folder in folders[statement.level - 1 : statement.level] if statement.level else folders:
            stem = folder.joinpath(*(statement.module or "").split("."))
            for path in Path(f"{stem}.py"), stem / "__init__.py":
                if path in self.paths:
                    return self._scan(path)
        return ChainMap()


class _Scanner(ast.NodeVisitor):
    def __init__(self, tree: SourceTree, path: Path) -> None:
        self.aliases: Aliases = ChainMap()
        self.place = Place(str(path))
        self._tree = tree
        self._path = path
        self._outside_classes: Aliases | None = None  # In a class, what its methods see.
        self._has_fallback = False
        self._asked: set[str] = set()
        self._functions: list[tuple[Place, Aliases, _Function]] = []

    def scan(self, source: SourceFile) -> None:
        for place, module in source.trees.items():
            self.place = place
            self.visit(module)
        for place, outer, function in self._functions:  # Which grows meanwhile.
            parameters = (node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg))
            self.place, self.aliases = place, outer.new_child(dict.fromkeys(parameters))
            self._visit_all(function.body if isinstance(function.body, list) else [function.body])

    def _visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self.visit(node)

    def _use(self, node: ast.expr | ast.alias | ast.stmt, name: str) -> None:
        was_asked = any(f"{name}.".startswith(f"{asked}.") for asked in self._asked)
        place = Place(self.place.file, self.place.cell, node.lineno)
        self._tree.uses.append(Use(place, name, self._has_fallback or was_asked))

    def _name_of(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Attribute):
            return (owner := self._name_of(node.value)) and f"{owner}.{node.attr}"
        return self.aliases.get(node.id) if isinstance(node, ast.Name) else None

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            if name := _in_tensorflow(alias.name):
                self._use(alias, name)
            first = alias.name.partition(".")[0]
            self.aliases[alias.asname or first] = name if alias.asname else _in_tensorflow(first)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = None if node.level else _in_tensorflow(node.module or "")
        for alias in node.names:
            if module and alias.name == "*":
                self._use(alias, module)
                self.aliases.update({name: f"{module}.{name}" for name in self._tree.public_names(module)})
            elif module:
                self._use(alias, name := f"{module}.{alias.name}")
                self.aliases[alias.asname or alias.name] = name
            elif alias.name == "*":
                self.aliases.update(dict(self._tree.aliases_of(self._path, node)))
            else:
                self.aliases[alias.asname or alias.name] = self._tree.aliases_of(self._path, node).get(alias.name)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self.aliases[node.id] = None

    def visit_Attribute(self, node: ast.Attribute) -> None:
        name = self._name_of(node)
        if name and isinstance(node.ctx, ast.Load):
            return self._use(node, name)
        if name:
            self._tree.assigned.add(name)
        self.visit(node.value)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        self._visit_all([node.value, getattr(node, "annotation", None)])
        for whole in node.targets if isinstance(node, ast.Assign) else [node.target]:
            for target, name in list(self._bindings(whole, node.value)):
                self.visit(target)
                if name and isinstance(target, ast.Name):
                    self.aliases[target.id] = name

    visit_AnnAssign = visit_Assign

    def _bindings(self, target: ast.expr, value: ast.expr | None) -> Iterator[tuple[ast.expr, str | None]]:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
            for pair in zip(target.elts, value.elts, strict=True):
                yield from self._bindings(*pair)
        elif value is None or (isinstance(value, ast.Constant) and value.value is None):
            yield target, self._name_of(target)  # As in `except ImportError: tf = None`.
        else:
            yield target, self._name_of(value)

    def visit_Call(self, node: ast.Call) -> None:
        match node:
            case ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(attribute))]) if name := self._name_of(owner):
                self._asked.add(f"{name}.{attribute}")
        self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> None:
        outer = self._has_fallback
        self._has_fallback |= any(_is_fallback(handler, node.body) for handler in node.handlers)
        self._visit_all(node.body)
        self._has_fallback = outer
        self._visit_all([*node.handlers, *node.orelse, *node.finalbody])

    def visit_FunctionDef(self, node: _Function) -> None:
        self._visit_all([*getattr(node, "decorator_list", ()), node.args, getattr(node, "returns", None)])
        if not isinstance(node, ast.Lambda):
            self.aliases[node.name] = None
        seen = self.aliases if self._outside_classes is None else self._outside_classes
        self._functions.append((self.place, seen, node))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all([*node.decorator_list, *node.bases, *node.keywords])
        outer = self.aliases, self._outside_classes
        if self._outside_classes is None:
            self._outside_classes = self.aliases
        self.aliases = self.aliases.new_child()
        self._visit_all(node.body)
        self.aliases, self._outside_classes = outer
        self.aliases[node.name] = None

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> None:
        self.aliases = self.aliases.new_child()
        for loop in node.generators:
            self._visit_all([loop.iter, loop.target, *loop.ifs])
        self._visit_all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        self.aliases = self.aliases.parents

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp
