"""What importing a package loads, worked out from its Python source without running it."""

from __future__ import annotations

import ast
import math
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from abicheck.knowledge.symbols import library_stem
from abicheck.packages import modules, source_hints
from abicheck.packages.installed import Package
from abicheck.packages.python_source import parse, parse_without_definitions
from abicheck.system.memo import memo_on_first
from abicheck.system.paths import folder_of

# "always": the import fails with it. "tried": the import may load it, and may carry on without.
# "not-on-import": if anything loads it, that is a later call, or a module that the user imports.
When = Literal["always", "tried", "not-on-import"]

_LOADING_CALLS = ("CDLL", "LoadLibrary", "__import__", "dlopen", "import_module", "load_library")
_SHORTEST_PREFIX = 8  # A shorter start of a name, such as "lib", would match by chance.
_STRING = r"""["']([\w./+-]{2,120})["'{]"""
# Searching all of a package's source costs about as much as parsing one file in this many.
_SEARCHES_PER_PARSE = 20


class _Effects(NamedTuple):
    """What one file does when it is imported, if that is itself certain."""

    imports: list[tuple[str, bool]]  # Each module, and whether the import fails without it.
    words: list[str]  # These are passed to loading calls that always run.


class Imports:
    """Follows the package's imports, the certain ones first, only as far as a question needs."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._sources = set(package.sources())
        # Modules go by their paths without a suffix. A possible one may also be certain.
        self._certain: dict[str, None] = dict.fromkeys(self.main_entries)
        self._possible: set[str] = set(self._certain)
        self._unread_certain = deque(self._certain)
        self._unread_possible: deque[str] = deque()
        self._certain_words: set[str] = set()  # These are passed to loading calls that always run.
        self._effects: dict[str, _Effects] = {}
        self._unsearched: list[str] = []  # These files were imported, and may hold more words.
        self._words: set[str] = set()  # These stand in strings anywhere in the imported files.

    def when(self, path: str) -> When:
        if self._follow_to(path):
            return "always"
        module, names = _module_of(path), _names_for(path)
        while module not in self._possible:
            while self._unsearched:
                text = source_hints.text_of(self._package, self._unsearched.pop())
                self._words.update(_words_in(re.findall(_STRING, text)))
            if not names.isdisjoint(self._words):
                break
            if not self._unread_possible:
                return "not-on-import"
            if (next_module := self._unread_possible.popleft()) not in self._certain:
                self._read(next_module)
        return "tried"

    def may_run(self, source: str) -> bool:
        """Return whether importing the package may import this one of its sources."""
        module = _module_of(source)
        while module not in self._possible and (self._unread_certain or self._unread_possible):
            self._read((self._unread_certain or self._unread_possible).popleft())
        return module in self._possible

    def always_loads(self, path: str) -> bool:
        """Return whether the import fails without this file. A search may spare following it."""
        if self._follow_to(path, most_files=len(self._sources) // _SEARCHES_PER_PARSE):
            return True
        is_open = bool(self._unread_certain) and self._is_demanded_anywhere(path)
        return is_open and self._follow_to(path)

    def _follow_to(self, path: str, most_files: float = math.inf) -> bool:
        """Follow the certain imports until one loads `path`, or `most_files` have been parsed."""
        module, names = _module_of(path), _names_for(path)
        while module not in self._certain and names.isdisjoint(self._certain_words):
            if not self._unread_certain or len(self._effects) >= most_files:
                return False
            self._read(self._unread_certain.popleft())
        return True

    def _is_demanded_anywhere(self, path: str) -> bool:
        """Return whether any file is certain to load it, be that file imported or not."""
        module, names = _module_of(path), _names_for(path)
        files = source_hints.sources_with(self._package, *{os.path.basename(module), *names})
        return any(
            (module, True) in imports or not names.isdisjoint(words)
            for imports, words in map(self._effects_of, files)
        )

    def always_called(self) -> Iterator[ast.FunctionDef]:
        """Yield the functions that the import is certain to call, matched by their bare names."""
        while self._unread_certain:
            self._read(self._unread_certain.popleft())
        files = filter(None, map(self._source_of, self._certain))
        pending = [parse(source_hints.text_of(self._package, file)) for file in files]
        functions = {n.name: n for body in pending for n in body if isinstance(n, ast.FunctionDef)}
        while pending:
            statements = (s for s, is_certain in statements_at_import(pending.pop()) if is_certain)
            for node in (node for statement in statements for node in ast.walk(statement)):
                if isinstance(node, ast.Call) and (found := functions.pop(_called(node), None)):
                    pending.append(found.body)
                    yield found

    @cached_property
    def entries(self) -> list[str]:
        """Return the outermost packages and modules, as paths without a suffix."""
        owner = self._package.distribution
        if not (owner and owner.binaries):
            return [self._package.folder]
        packages = {os.path.dirname(p) for p in self._sources if f"{os.sep}__init__." in p}
        loose = (p for p in (*self._sources, *owner.binaries) if folder_of(p) == owner.site)
        outermost = (folder for folder in packages if os.path.dirname(folder) not in packages)
        return sorted({*outermost, *(os.path.join(owner.site, modules.stem_of(p)) for p in loose)})

    @cached_property
    def main_entries(self) -> list[str]:
        """Return those that are named after the distribution, or all if none is."""
        owner = self._package.distribution
        if not (owner and owner.binaries):
            return self.entries
        wanted = owner.name.replace("-", "_") + "_"
        names = {
            e: os.path.relpath(e, owner.site).replace(os.sep, "_").lower() for e in self.entries
        }
        return [e for e, name in names.items() if wanted.startswith(name + "_")] or self.entries

    def _source_of(self, module: str) -> str | None:
        files = (f"{module}{os.sep}__init__.py", f"{module}.py")
        return next(filter(self._sources.__contains__, files), None)

    def _read(self, module: str) -> None:
        file = self._source_of(module)
        if file is None:
            return
        self._unsearched.append(file)
        imports, words = self._effects_of(file)
        is_reached = module in self._certain
        for imported, is_certain in imports:
            self._add(imported, is_certain and is_reached)
        if is_reached:
            self._certain_words.update(words)

    def _effects_of(self, file: str) -> _Effects:
        if file not in self._effects:
            imports, words = self._effects[file] = _Effects([], [])
            text = source_hints.text_of(self._package, file)
            may_load = any(name in text for name in _LOADING_CALLS)
            for statement, is_certain in statements_at_import(parse_without_definitions(text)):
                if isinstance(statement, (ast.Import, ast.ImportFrom)):
                    imports += ((found, is_certain) for found in self._targets_of(statement, file))
                elif is_certain and may_load:
                    words += _words_in(_strings_given_to_loaders(statement))
        return self._effects[file]

    def _add(self, module: str, is_certain: bool) -> None:
        if is_certain and module not in self._certain:
            self._certain[module] = None
            self._unread_certain.append(module)
        elif module not in self._possible:
            self._unread_possible.append(module)
        self._possible.add(module)

    def _targets_of(self, statement: ast.Import | ast.ImportFrom, file: str) -> Iterator[str]:
        """Yield each module that the statement may import, with the packages above it."""
        owner, start = self._package.distribution, ""
        base = owner.site if owner and owner.binaries else os.path.dirname(self._package.folder)
        if isinstance(statement, ast.ImportFrom):
            start = f"{statement.module}." if statement.module else ""
            if statement.level:
                base = os.path.normpath(os.path.join(file, *[os.pardir] * statement.level))
        for alias in statement.names:
            path = base
            for part in (start + alias.name).split("."):
                yield (path := f"{path}{os.sep}{part}")


@memo_on_first
def imports_of(package: Package) -> Imports:
    return Imports(package)


def statements_at_import(
    body: Sequence[ast.stmt], is_certain: bool = True
) -> Iterator[tuple[ast.stmt, bool]]:
    """Yield the simple statements outside functions, and whether a failure ends the import."""
    for node in body:
        if isinstance(node, ast.Try):
            is_passed_on = all(isinstance(h.body[-1], ast.Raise) for h in node.handlers)
            yield from statements_at_import(node.body, is_certain and is_passed_on)
            fallbacks = [statement for handler in node.handlers for statement in handler.body]
            yield from statements_at_import([*fallbacks, *node.orelse, *node.finalbody], False)
        elif isinstance(node, (ast.If, ast.For, ast.While)):
            if "TYPE_CHECKING" not in ast.dump(getattr(node, "test", ast.Pass())):
                yield from statements_at_import(node.body, False)
            # `if BUILDING: warn() / else: import core` has only one branch that does the work.
            may_be_usual = is_certain and isinstance(node, ast.If) and bool(node.orelse)
            is_usual = may_be_usual and "Import" not in "".join(map(ast.dump, node.body))
            yield from statements_at_import(node.orelse, is_usual)
        elif isinstance(node, ast.With):
            hides_errors = any("suppress" in ast.dump(item) for item in node.items)
            yield from statements_at_import(node.body, is_certain and not hides_errors)
        elif not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield node, is_certain


def loading_calls(statement: ast.stmt) -> Iterator[ast.Call]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Call) and _called(node) in _LOADING_CALLS:
            yield node


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _strings_given_to_loaders(statement: ast.stmt) -> Iterator[str]:
    nodes = (node for call in loading_calls(statement) for node in ast.walk(call))
    return (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))


def _module_of(path: str) -> str:
    folder, stem = os.path.dirname(path), modules.stem_of(path)
    return folder if stem == "__init__" else os.path.join(folder, stem)


def _names_for(path: str) -> set[str]:
    """Return a file's names in a string: whole, without "lib", or as the start of an f-string."""
    stem = library_stem(os.path.basename(path))
    start = stem.rstrip("0123456789")
    return {stem, stem.removeprefix("lib"), start if len(start) >= _SHORTEST_PREFIX else stem}


def _words_in(strings: Iterable[str]) -> list[str]:
    joined = "/".join(strings)
    return joined.replace(".", "/").split("/") if joined else []
