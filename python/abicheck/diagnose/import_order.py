"""Faults that depend on which package is imported first.

The loader takes the first library of a name for all that ask for that name later. A scan assumes
that torch comes first, so this tries the other orders, wherever there are two unlike copies.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from abicheck.binary.model import BadBinary, Binary
from abicheck.diagnose.case import Case
from abicheck.diagnose.scene import Scene
from abicheck.findings import BinaryReport, Evidence, Finding, Owner
from abicheck.findings.actions import Remedy, SetVariable, ways
from abicheck.knowledge import gcc
from abicheck.knowledge.symbols import is_bundled_name, library_stem
from abicheck.loader.process import (
    Loaded,
    MissingLibrary,
    MissingSymbol,
    MissingVersion,
    Problem,
    Process,
    Rejected,
    Resolution,
)
from abicheck.packages import modules
from abicheck.system.memo import memo_on_first
from abicheck.system.text import minor_release

_CODE = "packaging/import-order"
_SMALL_TLS = 128  # Blocks of up to this many bytes do not fill the room for them.


class Links(NamedTuple):
    """The little of a binary that shows whether an order can matter to it."""

    path: str
    soname: str | None
    needed: tuple[str, ...]
    has_large_tls: bool = False
    may_come_first: bool = False  # It may be a module that can be imported before torch.

    @property
    def name(self) -> str:
        return self.soname or self.path


def links_of(path: str, scene: Scene) -> Links:
    """A forked copy returns this with its verdict, so that the file is not read a second time."""
    if not isinstance(binary := scene.files.read(path), Binary):
        return Links(path, None, ())
    with contextlib.suppress(BadBinary):
        is_large = binary.tls_size > _SMALL_TLS and binary.symbols.uses_static_tls()
        is_apart = path.endswith(".so") and not modules.links_torch(binary)
        # The name is asked first, as that is cheaper than looking for the entry point.
        is_apart = is_apart and any(modules.is_extension_module(path, b) for b in (None, binary))
        return Links(binary.path, binary.soname, tuple(binary.needed), is_large, is_apart)
    return Links(path, None, ())


class _Importer(NamedTuple):
    owner: Owner
    path: str | None  # The module that is opened. With none, it is `import torch`.
    library: Loaded  # Its own copy of the library in question.


def only_after_torch(findings: list[Finding], case: Case) -> list[Finding]:
    """Return a failing binary's findings with the order that works, if it loads before torch."""
    owner, problems, scene = case.target.distribution, case.resolution.problems, case.scene
    is_so = (
        owner
        and problems
        and case.runtime.torch
        and scene.platform.binary_format == "elf"
        and not modules.links_torch(case.binary)
        and not any(isinstance(problem, MissingLibrary) for problem in problems)
        and scene.before_torch().loading.alone(case.target.path).loads
        and not _failure(scene, case.target.path, None)
    )
    if not (owner and is_so):
        return findings
    remedy = Remedy(f"import the part of {owner.name} that holds this file before torch")
    only_if = ". That is so only if torch is imported first, which brings that copy in"
    return [
        replace(f, message=f.message + only_if, advice=(*f.advice[:-1], remedy, *f.advice[-1:]))
        if f.severity == "error"
        else f
        for f in findings
    ]


def diagnose(
    scene: Scene, judged: Sequence[tuple[BinaryReport, Links]], is_whole: bool
) -> Iterator[Finding]:
    """`is_whole` says that the scan is of the whole environment."""
    if scene.platform.binary_format != "elf" or scene.process.failure:
        return
    yield from _of_the_standard_library(scene) if is_whole else ()
    sound = [
        (report, links)
        for report, links in judged
        if report.status == "ok" and report.owner and report.owner.kind == "distribution"
    ]
    binaries = [links for _, links in sound]
    groups = [*_with_unlike_copies(binaries, scene), _with_static_tls(binaries)]
    told, users = set(), _users_by_name(binaries, scene) if any(groups) else {}
    first_ones = {links.path: report for report, links in sound if links.may_come_first}
    for group in filter(None, groups):
        near = [first_ones[path] for path in sorted(_reaching(group, users) & first_ones.keys())]
        harmless = set()  # Most packages share one copy, so each copy is tried once on a module.
        for first, second in permutations(_importers(group, near, scene), 2):
            pair = frozenset((first.owner, second.owner))
            if first.path is None or pair in told or not _may_harm(first, second, scene):
                continue
            if (trial := (first.library.binary, second.path)) in harmless:
                continue
            if failure := _failure(scene, first.path, second.path):
                told.add(pair)
                yield _finding(first, second, failure.problems[0], scene)
            else:
                harmless.add(trial)


def _of_the_standard_library(scene: Scene) -> Iterator[Finding]:
    """Try conda's own modules after torch. They need conda's libraries, and torch takes others."""
    python, torch = scene.runtime.python, scene.installed.distribution("torch")
    if not (torch and scene.has_condas_python):
        return
    stdlib = os.path.join(python.base_prefix, "lib", f"python{minor_release(python.version)}")
    for name in scene.files.names_in(folder := os.path.join(stdlib, "lib-dynload")):
        problem = next(iter(scene.loading.alone(path := os.path.join(folder, name)).problems), None)
        if not (isinstance(problem, MissingVersion) and problem.provider):
            continue
        own = scene.before_torch().loading.alone(path)
        copy = next((x for x in own.closure if x.binary.soname == problem.library), None)
        if own.loads and copy:
            module = Owner("distribution", name.partition(".")[0].lstrip("_"))
            first, second = (
                _Importer(torch.as_owner, None, problem.provider),
                _Importer(module, path, copy),
            )
            yield replace(_finding(first, second, problem, scene), owners=(torch.as_owner,))


def _with_unlike_copies(binaries: Sequence[Links], scene: Scene) -> Iterator[set[str]]:
    """Yield each name that several files answer to, if one of them may not do for another."""
    runtime, copies = scene.runtime, defaultdict[str, set[str]](set)
    resident = [links_of(loaded.path, scene) for loaded in scene.process.libraries]
    for binary in (*binaries, *resident):
        if binary.soname and not is_bundled_name(binary.soname):
            copies[binary.soname].add(binary.path)
    needed = {name for binary in binaries for name in binary.needed}
    for name in sorted(needed & copies.keys()):
        of_conda = [os.path.join(runtime.python.prefix, "lib", name)] * runtime.python.is_conda
        paths = {*copies[name], *runtime.search.cache.get(name, ()), *of_conda}
        if len(set(map(scene.files.size_of, paths)) - {None}) < 2:
            continue
        if library_stem(name) in gcc.RUNTIME_LIBRARIES:  # Their versions tell what they have.
            common = frozenset.intersection(*(copy.versions for copy in _read(paths, scene)))
            users = _read((u.path for u in (*binaries, *resident) if name in u.needed), scene)
            needs = (need for user in users for need in user.version_needs)
            if all(need.library != name or need.version in common for need in needs):
                continue
        yield {name}


def _read(paths: Iterable[str], scene: Scene) -> Iterator[Binary]:
    return (found for found in map(scene.files.read, paths) if isinstance(found, Binary))


def _with_static_tls(binaries: Sequence[Links]) -> set[str]:
    large = [binary.name for binary in binaries if binary.has_large_tls]
    return set(large) if len(large) > 1 else set()


def _name_of(binary: Binary) -> str:
    return binary.soname or binary.path


def _users_by_name(binaries: Sequence[Links], scene: Scene) -> dict[str, list[Links]]:
    """Return the binaries, and the system's libraries that they use, under each name they need."""
    users, pending = defaultdict[str, list[Links]](list), list(binaries)
    for binary in pending:
        for name in binary.needed:
            if name not in users:
                systems = scene.runtime.search.cache.get(name, ())
                pending += (links_of(path, scene) for path in systems)
            users[name].append(binary)
        users[binary.path].append(binary)
    return users


def _reaching(names: set[str], users: Mapping[str, list[Links]]) -> set[str]:
    """Return all that may bring in one of these libraries. It is far cheaper than loading each."""
    found, pending = set[str](), list(names)
    for name in pending:
        for user in users.get(name, ()):
            if user.path not in found:
                found.add(user.path)
                pending += {user.name, user.path.rpartition(os.sep)[2]}
    return found


def _importers(names: set[str], sound: Sequence[BinaryReport], scene: Scene) -> list[_Importer]:
    """Return, for each package, a module that brings in one of these libraries."""

    def among(libraries: Sequence[Loaded]) -> Loaded | None:
        return next((each for each in libraries if _name_of(each.binary) in names), None)

    torch, found = scene.installed.distribution("torch"), dict[Owner, _Importer]()
    if torch and (library := among(scene.process.libraries)):
        found[torch.as_owner] = _Importer(torch.as_owner, None, library)
    if len({*found, *(report.owner for report in sound)}) < 2:  # It takes two.
        return []
    for report in (report for report in sound if report.owner not in found):
        library = among(_brought_without_torch(scene, report.path))
        if report.owner and library:
            found[report.owner] = _Importer(report.owner, report.path, library)
    return list(found.values())


@memo_on_first
def _brought_without_torch(scene: Scene, path: str) -> Sequence[Loaded]:
    if not modules.is_extension_module(path, next(_read([path], scene), None)):
        return ()
    own = scene.before_torch().loading.alone(path)
    return own.closure if own.loads else ()


def _may_harm(first: _Importer, second: _Importer, scene: Scene) -> bool:
    ours, theirs = first.library, second.library
    if ours.binary.soname != theirs.binary.soname or not ours.binary.soname:
        return ours.binary is not theirs.binary
    if library_stem(ours.path) in gcc.RUNTIME_LIBRARIES:
        return not theirs.binary.versions <= ours.binary.versions
    return scene.files.size_of(ours.path) != scene.files.size_of(theirs.path)


def _failure(scene: Scene, first: str | None, second: str | None) -> Resolution | None:
    """Return how opening a module fails once another has been opened. None stands for torch."""
    if second is None:
        runtime = replace(scene.runtime, loaded=(*scene.runtime.loaded, first or ""))
        return scene.platform.start(runtime, scene.files).failure
    process = _after(scene, first) if first else scene.process
    return None if (opened := process.resolve(second)).loads else opened


@memo_on_first
def _after(scene: Scene, module: str) -> Process:
    return scene.before_torch().process.fork([module])


def _finding(first: _Importer, second: _Importer, problem: Problem, scene: Scene) -> Finding:
    early, late, name = first.owner.name, second.owner.name, os.path.basename(first.library.path)
    why = f"which brings a {name} that {late} cannot use"
    if isinstance(problem, Rejected):
        why = "as there is no room for the static thread-local storage of both"
    evidence = [
        Evidence("first", first.path or "import torch"),
        Evidence("loads", first.library.path),
    ]
    if isinstance(problem, (MissingSymbol, MissingVersion)):
        lacked = problem.symbol.name if isinstance(problem, MissingSymbol) else problem.version
        evidence.append(Evidence("lacks", lacked))
    works = not _failure(scene, second.path, first.path)
    preload = SetVariable("LD_PRELOAD", second.library.path, in_front=True)
    other = scene.with_variable("LD_PRELOAD", second.library.path)
    helps = " " not in second.library.path and not _failure(other, first.path, second.path)
    return Finding(
        _CODE,
        f"{late} fails if {early} is imported first, {why}"
        + ("" if works else ". The other order fails too"),
        "warning",
        tuple(evidence),
        library=name,
        owners=(second.owner, first.owner),
        advice=ways(
            Remedy(f"import {late} before {early}") if works else None,
            Remedy(f"start Python with {late}'s library", (preload,)) if helps else None,
            None if works or helps else Remedy("use the two in separate processes"),
        ),
    )
