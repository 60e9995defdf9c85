"""cxx-runtime: libstdc++, or another of GCC's libraries, is older than the compiler."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck.binary.sections import compilers
from abicheck.diagnose import commands, remedies
from abicheck.diagnose.case import Case, how_found, names_of, needs
from abicheck.diagnose.copies import copies_of
from abicheck.findings import Evidence, Finding, Fix
from abicheck.findings.actions import Install
from abicheck.knowledge import gcc
from abicheck.knowledge.symbols import library_stem, origin_of
from abicheck.loader.process import Loaded, MissingSymbol, MissingVersion, Problem
from abicheck.system.paths import is_within
from abicheck.system.text import listed, numbers

RELINK = "relink it for this runtime (deleting the cache would rebuild the same file)"
_CONDA_PACKAGES = {
    "libstdc++": "libstdcxx-ng",
    "libgcc_s": "libgcc-ng",
    "libgfortran": "libgfortran5",
}


def diagnose(case: Case) -> Iterator[Finding]:
    stems = gcc.RUNTIME_LIBRARIES
    # A file may lack thousands of symbols, so they are gone through once and not for each stem.
    ours = case.claim(MissingSymbol, lambda p: _library_that_should_define(p, case) in stems)
    for stem in stems:
        problems = [p for p in ours if _library_that_should_define(p, case) == stem]
        yield from _for_library(case, stem, problems)


def _for_library(case: Case, stem: str, problems: list[MissingSymbol]) -> Iterator[Finding]:
    versions = case.claim(MissingVersion, lambda p: library_stem(p.library) == stem)
    if not versions and not problems:
        return
    provider = versions[0].provider if versions else case.library(stem)
    symbols = names_of(problems)
    if not versions and case.binary and provider not in case.resolution.closure:
        yield _not_linked(case, symbols)
        return
    wanted = [problem.version for problem in versions]
    library = versions[0].library if versions else problems[0].symbol.library or gcc.LIBSTDCXX
    releases = gcc.releases_of(provider.binary.versions) if provider else ()
    everything: list[MissingVersion | MissingSymbol] = [*versions, *problems]
    newer = _newer_copy(case, everything, library)
    evidence = [*needs(symbols), *case.needed_by(everything), *_built_by(everything[0].user)]
    conda = None
    if provider:
        records = case.scene.files.names_in(os.path.join(case.runtime.python.prefix, "conda-meta"))
        needed = (*wanted, *symbols)
        conda = conda_update(case.runtime, provider.path, stem, needed, releases, records)
        where = case.scene.files.real_path(provider.path)
        evidence.append(Evidence("loads", f"{where} ({_gcc_of(releases)}), {how_found(provider)}"))
    if newer:
        evidence.append(Evidence("would do", newer[0]))
    entry = case.target.entry
    relink = entry.rebuild_fix(case.scene, RELINK) if entry and not entry.foreign else None
    fix = remedies.first_of(
        relink,
        remedies.without_folder(case, everything, provider),
        conda,
        newer and Fix(f"start Python with that newer {stem}", (newer[1],)),
        None if relink else remedies.rebuild(case),
    )
    yield replace(too_old(library, wanted, symbols, releases, fix), evidence=tuple(evidence))


def too_old(
    library: str, versions: Sequence[str], symbols: tuple[str, ...], has: Sequence[int], fix: Fix
) -> Finding:
    """`has` are the releases of GCC that the loaded library may be from, where those are known."""
    stem, release = library_stem(library), _first_release_with_all((*versions, *symbols))
    needed = (listed(versions) if versions else f"a newer {stem}") + (
        f" (GCC {release})" if release else ""
    )
    return Finding(
        "cxx-runtime/version-too-old" if versions else "cxx-runtime/missing-symbol",
        f"needs {needed}, but the {stem} that loads here is {_gcc_of(has)}",
        library=library,
        symbols=symbols,
        fix=fix,
    )


def _first_release_with_all(names: Sequence[str]) -> str | None:
    return max(filter(None, map(gcc.first_release_with, names)), key=numbers, default=None)


def _library_that_should_define(problem: MissingSymbol, case: Case) -> str | None:
    name, _, library = problem.symbol
    if library:
        return None if library in case.missing_libraries else library_stem(library)
    if origin_of(name) != "cxx-runtime":
        return None
    # A library that is missing may be the one that instantiates a standard template.
    return "libstdc++" if not case.missing_libraries or gcc.first_release_with(name) else None


def _gcc_of(releases: Sequence[int]) -> str:
    return f"GCC {' or '.join(map(str, releases))}'s" if releases else "older"


def _built_by(user: Loaded) -> Iterator[Evidence]:
    """Name the newest compiler in the file, since the start-up files leave their own name too."""
    found = (re.match(r"GCC: \((.*)\) (\d[\d.]*)", entry) for entry in compilers(user.binary.path))
    newest = max(filter(None, found), key=lambda match: numbers(match[2]), default=None)
    if newest:
        yield Evidence("built by", f"GCC {newest[2]} ({newest[1]})")


def _newer_copy(case: Case, problems: Sequence[Problem], library: str) -> tuple[str, str] | None:
    """Return a copy that cures it, and the command that loads that copy ahead of the old one."""
    wanted = {problem.version for problem in problems if isinstance(problem, MissingVersion)}
    for path in copies_of(library, case):
        if wanted <= getattr(case.scene.files.read(path), "versions", set()):
            command = remedies.with_first(case, problems, "LD_PRELOAD", path)
            if " " in path:  # LD_PRELOAD splits at spaces
                folder = os.path.dirname(path)
                command = remedies.with_first(case, problems, "LD_LIBRARY_PATH", folder)
            if command:
                return path, command
    return None


def conda_update(
    where: commands.Where,
    loaded: str,
    stem: str,
    needed: Sequence[str],
    has: Sequence[int],
    records: Sequence[str] = (),
) -> Fix | None:
    """Update the library at the path `loaded`, if that is a conda environment's own.

    `records` are the names of the files in its conda-meta folder.
    """
    prefix, release = commands.conda_prefix(where), _first_release_with_all(needed)
    if not prefix or not is_within(os.path.normpath(loaded), prefix):
        return None
    floor = f">={release}" if release else f">{max(has)}.99" if has else ""
    wanted = _CONDA_PACKAGES.get(stem, stem) + floor
    update = commands.conda_install(where, wanted, channel="conda-forge")
    # The library has moved to a package without "-ng". Where both are installed, updating the
    # old one removes the link that they share, and only a reinstall brings it back.
    successor = _CONDA_PACKAGES.get(stem, stem).removesuffix("-ng")
    if "-ng" in wanted and any(re.match(rf"{successor}-\d", name) for name in records):
        update += commands.install(where, Install((successor,), "conda", "conda-forge", again=True))
    return Fix(f"update this environment's {stem}", update)


def _not_linked(case: Case, symbols: tuple[str, ...]) -> Finding:
    return Finding(
        "cxx-runtime/not-linked",
        "uses the C++ library without being linked to it, as when gcc links what g++ should",
        evidence=tuple(needs(symbols)),
        library=gcc.LIBSTDCXX,
        symbols=symbols,
        fix=remedies.rebuild(case),
    )
