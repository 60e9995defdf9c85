"""Files of which a package picks one: per CUDA release, torch, Python, CPU or FFmpeg.

Their names tell what each is for. The package's Python, which is never run, tells how it picks.
"""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from abicheck.machine.runtime import Runtime
from abicheck.packages import source_hints
from abicheck.packages.imports import imports_of, loading_calls, statements_at_import
from abicheck.packages.installed import Package
from abicheck.packages.modules import dotted_variant
from abicheck.packages.python_source import parse
from abicheck.system.paths import is_within
from abicheck.system.text import numbers

_TORCH_WORDS = ("libtorch", "pytorch", "torch", "pt")
_MORE_NUMBERS = r"(?:[._]\d+(?![\da-z])){0,2}"
_MARKS = (
    rf"(?:cuda|cu|rocm|hip|xpu|{'|'.join(_TORCH_WORDS)}|py|cp|cpython|sm)[-_]?\d+{_MORE_NUMBERS}[a-z]?"
    r"|cuda|rocm|hip|xpu|hpu|npu|gpu|cpu|nocublaslt|musl|gnu|linux|cxx11|cxx98"
    r"|x86_64|x86|x64|amd64|i[36]86|aarch64|arm64|armv\d\w*|ppc64le|s390x|avx\d*|sse\d*"
)
_MARK = rf"(?:^|(?<=[-_./]))({_MARKS})(?=[-_./]|$)"
_NUMBER = r"\d+(?:[-._]\d+)*"
_TORCH_RELEASE = r"(?:1[-._]?(?:[4-9]|1[0-3])|2[-._]?[1-3]?\d)(?:[-._]\d)?"
_VERSION_OF_TORCH = (
    "torch.__version__",
    "torch.version",
    "torch import __version__",
    "torch_version",
)
_PLACEHOLDER = r"""(?:\{|%[sd(]|["']\s*\+)"""


def marks_in(relative_path: str) -> list[str]:
    return re.findall(_MARK, relative_path.replace(os.sep, "/"))


def families(paths: Iterable[str], root: str, *, by_number: bool) -> dict[str, list[str]]:
    """Map each path to those whose names differ from it only in marks, or only in numbers."""
    groups = defaultdict(list)
    for path in paths:
        folder, name = os.path.split(path)
        relative = _relative_prefix(folder, root) + name
        if not by_number and (variant := dotted_variant(path)):
            relative = relative.replace(f".{variant}.", ".")
        plain = re.sub(r"\d+" if by_number else _MARK, "", relative)
        groups[re.sub(r"[-_./]+", " ", plain).strip()].append(path)
    return {path: group for group in groups.values() if len(group) > 1 for path in group}


@lru_cache(maxsize=256)  # `relpath` is slow, and a package's binaries share a few folders.
def _relative_prefix(folder: str, root: str) -> str:
    return f"{os.path.relpath(folder, root).replace(os.sep, '/')}/".removeprefix("./")


def torch_mark(marks: Iterable[str]) -> str | None:
    return next((mark for mark in marks if mark.startswith(_TORCH_WORDS)), None)


def implied_torch_marks(family: Sequence[str], root: str) -> dict[str, str]:
    """Return a mark for each file, if the numbers that tell them apart read as torch's releases."""
    names = (os.path.relpath(path, root).partition(".so.")[0] for path in family)
    for column in zip(*(re.findall(_NUMBER, name) for name in names), strict=False):
        if len(set(column)) > 1 and all(re.fullmatch(_TORCH_RELEASE, text) for text in column):
            return {path: f"torch{text}" for path, text in zip(family, column, strict=True)}
    return {}


def release_in(mark: str) -> tuple[int, ...]:
    """Return the release in a mark of torch's: (2, 13) for "torch213" and "torch-2.13.1"."""
    first, *rest = re.findall(r"\d+", mark)
    parts = [first[0], first[1:]] if first[1:] else [first, *rest[:1]]
    return tuple(map(int, parts))


def suits(mark: str, runtime: Runtime, has_driver: bool) -> bool | None:
    """Return whether a mark stands for this runtime, or None if it does not say."""
    torch = runtime.torch
    kind, digits = re.sub(r"[-_]?\d.*", "", mark), "".join(re.findall(r"\d+", mark)[:2])
    if torch is None:
        return None
    if kind in _TORCH_WORDS:
        release, ours = release_in(mark), numbers(torch.version)
        return release == ours[: len(release)] or digits == "".join(map(str, ours[:3]))
    if kind in ("cuda", "cu", "gpu"):
        cuda = numbers(torch.cuda or "")
        if not cuda or not has_driver:
            return False
        return digits in ("", str(cuda[0]), "".join(map(str, cuda[:2])))
    if kind in ("rocm", "hip"):
        return bool(torch.hip) and digits in ("", "".join(map(str, numbers(torch.hip or "")[:2])))
    if kind == "xpu":
        return None if torch.is_xpu else False
    if kind == "cpu":
        return None if torch.hip or (torch.cuda and has_driver) else True
    return None


def likeliest_first(copies: Sequence[str], user: str, runtime: Runtime) -> list[str]:
    """Order the copies of one library: those for this torch first, then those nearest to `user`."""
    root = os.path.commonpath(copies) if copies else ""
    implied = implied_torch_marks(copies, root)

    def distance(path: str) -> tuple[bool, int]:
        mark = torch_mark(marks_in(os.path.relpath(path, root))) or implied.get(path)
        is_for_another = mark is not None and suits(mark, runtime, has_driver=False) is False
        return is_for_another, -len(os.path.commonprefix([path, user]))  # noqa: RUF071 - a length

    return sorted(copies, key=distance)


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
