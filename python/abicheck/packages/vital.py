"""Whether a package fails without a file that it has lost. Its source is read, never run."""

import ast
import os
import re
from collections.abc import Iterable, Iterator

from abicheck.knowledge.installers import PRUNED_FOLDERS
from abicheck.knowledge.symbols import is_bundled_name, library_stem
from abicheck.packages import modules
from abicheck.packages.imports import imports_of, loading_calls, statements_at_import
from abicheck.packages.installed import Package
from abicheck.packages.python_source import parse, parse_without_definitions

# Cython compiles this message into a module that takes C functions or variables from another.
_CYTHON_IMPORT = b"does not export expected C "


def is_vital(path: str, package: Package, system_libraries: Iterable[str]) -> bool:
    if imports_of(package).always_loads(path):
        return True
    # Bundled libraries only serve the package's own binaries, and cannot stand in for one.
    others = [other for other in package.binaries if not is_bundled_name(os.path.basename(other))]
    if not package.files.is_folder(os.path.dirname(path)) and others:
        return False  # A whole part was removed, and the import does without it.
    if path.endswith(".py") or _is_imported_unguarded(path, package):
        return True
    if modules.is_extension_module(path, None):
        return _is_cimported(path, package)
    return not others and _depends_on_only_library(path, package, system_libraries)


def _is_cimported(path: str, package: Package) -> bool:
    """Return whether a Cython module that the import needs takes C functions from this one."""
    site = package.distribution.site if package.distribution else os.path.dirname(package.folder)
    parts = os.path.relpath(os.path.join(os.path.dirname(path), modules.stem_of(path)), site)
    marks = {_CYTHON_IMPORT, os.fsencode(parts.replace(os.sep, ".")) + b"\0"}
    return any(
        imports_of(package).always_loads(other)
        and package.files.strings_in(other, list(marks)) == marks
        for other in package.binaries
    )


def _sources_naming(word: str, package: Package) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each source that holds the word, apart from tests."""
    for path in package.sources():
        folders = os.path.relpath(path, package.folder).split(os.sep)
        if PRUNED_FOLDERS.isdisjoint(folders) and word in (text := package.files.text(path)):
            yield path, text


def _is_imported_unguarded(path: str, package: Package) -> bool:
    """Return whether a source needs it, except one that is only tried, like PyYAML's `cyaml`."""
    importers = (source for source, is_certain in _imports_of(path, package) if is_certain)
    return any(not _is_only_tried(importer, package) for importer in importers)


def _is_only_tried(path: str, package: Package) -> bool:
    is_tried = False
    for _, is_certain in _imports_of(path, package):
        if is_certain:
            return False
        is_tried = True
    return is_tried


def _imports_of(path: str, package: Package) -> Iterator[tuple[str, bool]]:
    """Yield each source that imports a module of this name, and whether it fails without it."""
    name = modules.module_name(path)
    for source, text in _sources_naming(name, package):
        body = parse_without_definitions(text)
        for statement, is_certain in statements_at_import(body):
            if _imports(statement, name):
                yield source, is_certain
        if any(isinstance(statement, ast.If) and _imports(statement, name) for statement in body):
            yield source, True


def _imports(statement: ast.stmt, name: str) -> bool:
    """Return whether it imports a module of this name. An `if` does when each branch does."""
    if isinstance(statement, ast.If):
        branches = (statement.body, statement.orelse)
        return all(any(_imports(inner, name) for inner in branch) for branch in branches)
    if not isinstance(statement, (ast.Import, ast.ImportFrom)):
        return False
    named = [getattr(statement, "module", None), *(alias.name for alias in statement.names)]
    return any(dotted and dotted.rpartition(".")[2] == name for dotted in named)


def _depends_on_only_library(path: str, package: Package, system_libraries: Iterable[str]) -> bool:
    """Return whether the wrapper of one library fails without it. Some are written to carry on."""
    # The source often adds the machine or the version to the name at run time.
    stem = library_stem(os.path.basename(path)).lstrip("_")
    name = re.sub(r"(?<!^lib)[-_\d].*", "", stem)
    texts = [text for _, text in _sources_naming(name, package)] if name != "lib" else []
    may_take_the_systems = any("find_library" in text for text in texts)
    if may_take_the_systems and name in map(library_stem, system_libraries):
        return False
    if _is_demanded(os.path.basename(path), package):
        return True
    everything = (parse(text) for _, text in _sources_naming("", package)) if texts else ()
    return any(_loads_unguarded(statement) for body in everything for statement in body)


def _is_demanded(name: str, package: Package) -> bool:
    """Return whether the import always calls a function that looks for this file, and may raise."""
    for function in imports_of(package).always_called():
        nodes = ast.walk(function)
        is_named = any(isinstance(node, ast.Constant) and node.value == name for node in nodes)
        if is_named and any(isinstance(s, ast.Raise) for s in _outside_try(function.body)):
            return True
    return False


def _outside_try(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If):
            yield from _outside_try([*statement.body, *statement.orelse])
        else:
            yield statement


def _loads_unguarded(node: ast.AST) -> bool:
    """Return whether it opens a library anywhere but in a `try` that swallows the failure."""
    if isinstance(node, ast.Try):
        handling = (inner for handler in node.handlers for inner in ast.walk(handler))
        is_passed_on = not node.handlers or any(isinstance(n, ast.Raise) for n in handling)
        return any(map(_loads_unguarded, [*(node.body if is_passed_on else ()), *node.handlers]))
    children = ast.iter_child_nodes(node)
    blocks = [child for child in children if isinstance(child, (ast.stmt, ast.ExceptHandler))]
    if blocks:
        return any(map(_loads_unguarded, blocks))
    return isinstance(node, ast.stmt) and any(loading_calls(node))
