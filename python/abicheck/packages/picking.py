"""How a package's Python picks among its builds for several torch releases. It is never run."""

from __future__ import annotations

import ast
import os
import re

from abicheck.packages import source_hints
from abicheck.packages.imports import imports_of, loading_calls, statements_at_import
from abicheck.packages.installed import Package
from abicheck.packages.python_source import parse
from abicheck.system.paths import is_within

_VERSION_OF_TORCH = (
    "torch.__version__",
    "torch.version",
    "torch import __version__",
    "torch_version",
)
_PLACEHOLDER = r"""(?:\{|%[sd(]|["']\s*\+)"""


def asks_for_torchs_version(package: Package) -> bool:
    return source_hints.mentions(package, *_VERSION_OF_TORCH, "version('torch", 'version("torch')


def spells_out_the_release(package: Package, path: str, mark: str) -> bool:
    """Return whether it writes the release into the file's name, so that no other will do."""
    number = re.sub(r"^\D+", "", mark)
    before = os.path.relpath(path, package.folder).rpartition(number)[0]
    word = re.split(r"[/\\]", before)[-1][-len("torch-") :]
    template = (re.escape(word) or "[\"'/]") + _PLACEHOLDER
    sources = source_hints.sources_with(package, word)
    return any(re.search(template, source_hints.text_of(package, source)) for source in sources)


def loads_only_for_some_torches(package: Package) -> bool:
    """Return whether each function that loads a library may first return because of torch.

    A package that adds what older releases lack does this, and needs no build for a new one.
    """
    sources = (s for s in source_hints.loading_sources(package) if is_within(s, package.folder))
    statements = (s for source in sources for s in parse(source_hints.text_of(package, source)))
    functions = (n for s in statements for n in ast.walk(s) if isinstance(n, ast.FunctionDef))
    loaders = [function for function in functions if any(loading_calls(function))]
    return bool(loaders) and all(map(_may_return_first, loaders))


def _may_return_first(function: ast.FunctionDef) -> bool:
    for statement in function.body:
        if any(loading_calls(statement)):
            break
        if isinstance(statement, ast.If) and isinstance(last := statement.body[-1], ast.Return):
            gives_nothing = last.value is None or isinstance(last.value, ast.Constant)
            if gives_nothing and "torch" in ast.dump(statement.test):
                return True
    return False


def import_needs_a_library(package: Package) -> bool:
    """Return whether its import calls a function that has to load one, by whatever name."""
    bodies = (function.body for function in imports_of(package).always_called())
    statements = (pair for body in bodies for pair in statements_at_import(body))
    return any(is_certain and any(loading_calls(found)) for found, is_certain in statements)
