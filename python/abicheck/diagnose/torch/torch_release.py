"""Which torch releases a binary can have been built for, going by its own contents."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from abicheck.binary import limits
from abicheck.binary.model import Binary
from abicheck.binary.sections import section_ranges
from abicheck.knowledge.symbols import is_dll, is_torch_library, origin_of
from abicheck.knowledge.torch_index import Release, TorchIndex, assert_index, header_key, index_for
from abicheck.knowledge.torch_wheels import is_stable_symbol
from abicheck.system.files import chunks
from abicheck.system.memo import memo_on_first
from abicheck.system.text import numbers

if TYPE_CHECKING:
    from abicheck.machine.files import FileSystem

_STRING_MARKS = ("Ss", "__cxx11", "B5cxx11")
# PyPI changed its string ABI at 2.7; PyTorch's own 2.6+cu126 had the new one already.
WITH_BOTH_STRINGS, FIRST_WITH_NEW_STRINGS = "2.6", "2.7"
_ASSERTION = rb' INTERNAL ASSERT FAILED at "?([^"\0]{1,1000}\.h)"?:(\d{1,6}),'
_OVERLAP = 1100  # This is longer than any match.


def index_of(binary: Binary) -> TorchIndex | None:
    return index_for("win32" if binary.format == "pe" else "linux", binary.machine)


def torch_imports(binary: Binary, beside: Sequence[Binary] = ()) -> list[str]:
    """Return what a binary asks of torch, without what the libraries `beside` it define."""
    others = [b for b in beside if b is not binary and not is_torch_library(b.path)]
    return [
        name
        for name, is_indexed in _in_torchs_namespaces(binary)
        if is_indexed or not any(b.symbols.defines(name) for b in others)
    ]


@memo_on_first  # Each of a package's binaries that fails asks about all of them.
def _in_torchs_namespaces(binary: Binary) -> list[tuple[str, bool]]:
    index = index_of(binary)
    return [
        (name, bool(index and index.set_of(name)))
        for name, _, library in binary.symbols.imports()
        if (
            is_torch_library(library) if library and is_dll(library) else origin_of(name) == "torch"
        )
    ]


def users_of_torch(files: FileSystem, paths: Iterable[str]) -> list[Binary]:
    read = (found for found in map(files.read, paths) if isinstance(found, Binary))
    return [binary for binary in read if any(map(is_torch_library, binary.needed))]


def uses_cxx_abi(names: Iterable[str]) -> bool:
    """Return whether any of these symbols of torch lies outside its stable ABI."""
    return not all(map(is_stable_symbol, names))


def by_contents(binary: Binary, names: Sequence[str]) -> tuple[str, ...] | None:
    """Return the releases that can have built a binary, or None if nothing tells.

    `names` are what it asks of torch. If they are all stable, it fits each of those releases.
    """
    found = with_its_symbols(binary, names)
    if len(found or ()) == 1 or not uses_cxx_abi(names):
        return found
    return tuple(m for m in by_assertions(binary) if not found or m in found) or found


def with_its_symbols(binary: Binary, names: Sequence[str]) -> tuple[str, ...] | None:
    index = index_of(binary)
    return can_be_built_for(names, index) if index and names else None


def fitted_by_all(binaries: Sequence[Binary], releases: Sequence[Release]) -> list[Release]:
    """Return those of `releases` that none of these binaries rules out by its contents."""
    index = index_of(binaries[0]) if binaries else None
    if index is None:
        return list(releases)
    asked = {binary: torch_imports(binary, binaries) for binary in binaries}
    fitting = index.exporting(name for names in asked.values() for name in names)
    built = list(filter(None, (by_contents(binary, names) for binary, names in asked.items())))
    return [r for r in releases if r in fitting and all(r.minor in found for found in built)]


def releases_with(names: Sequence[str], index: TorchIndex) -> list[Release]:
    if found := index.exporting(names):
        return found
    return with_other_strings(names, index) if _without_strings(names) else []


def with_other_strings(names: Sequence[str], index: TorchIndex) -> list[Release]:
    """Return the releases that would have these symbols if built with the other string ABI.

    Each release is indexed with PyPI's, but was built elsewhere with the other.
    """
    is_cxx11 = any("cxx11" in name for name in names)
    return [r for r in index.exporting(_without_strings(names)) if r.cxx11abi is (not is_cxx11)]


def can_be_built_for(names: Sequence[str], index: TorchIndex) -> tuple[str, ...]:
    """Return the minor releases that have these symbols in some build.

    conda's builds had the new strings long before PyPI's, so a name that the index first has in
    that release may be older.
    """
    found = minors(releases_with(names, index))
    if found[:1] == (FIRST_WITH_NEW_STRINGS,) and any("cxx11" in name for name in names):
        return (*minors(with_other_strings(names, index)), *found)
    return found


def _without_strings(names: Sequence[str]) -> list[str]:
    return [name for name in names if not any(mark in name for mark in _STRING_MARKS)]


def minors(releases: Iterable[Release]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(release.minor for release in releases))


def named(releases: Sequence[str]) -> str:
    """Name minor releases briefly, as in "2.5", "2.1 or 2.2", "2.4 to 2.9" or "2.13 or later"."""
    known = sorted({*assert_index().minors, *releases}, key=numbers)
    names = [minor for minor in known if minor in releases]
    start = known.index(names[0])
    if len(names) < 3 or names != known[start : start + len(names)]:
        return " or ".join(names)
    return f"{names[0]} or later" if names[-1] == known[-1] else f"{names[0]} to {names[-1]}"


@memo_on_first
def by_assertions(binary: Binary) -> tuple[str, ...]:
    """Return the minor releases whose headers assert at every place that the binary names.

    Each `TORCH_INTERNAL_ASSERT` in torch's inline code leaves its header and line in the binary's
    read-only data, and those lines move from one release to the next. The result is empty if it
    names none, or if its headers were no release's, as a nightly's are.
    """
    index = assert_index()
    places = {place for place in _places_in(binary.file) if header_key(place[0]) in index.headers}
    common = -1 if places else 0
    for header, line in places:
        # torch adds a line to each header as it installs it, so its source tree's lines differ.
        is_installed = re.search(r"\binclude[/\\]", header)
        common &= index.lines_of(header_key(header)).get(line, 0) if is_installed else 0
    return index.minors_in(common)


def _places_in(path: str) -> Iterator[tuple[str, int]]:
    sections = section_ranges(path)
    start, size = sections.get(".rodata") or sections.get(".rdata") or (0, 0)
    for chunk in chunks(path, start, min(size, limits.SEARCH_BYTES), _OVERLAP):
        for header, line in re.findall(_ASSERTION, chunk):
            yield header.decode("utf-8", "replace"), int(line)
