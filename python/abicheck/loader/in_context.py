"""A binary's fate when it is loaded the way its package loads it, rather than alone."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from abicheck.binary.model import Binary
from abicheck.knowledge.cuda_libraries import cuda_library
from abicheck.knowledge.packages import SUPPLIED_GLOBALLY
from abicheck.knowledge.symbols import is_dll, is_torch_library, name_key
from abicheck.loader.process import MissingLibrary, MissingSymbol, Problem, Process, Resolution
from abicheck.machine.files import FileSystem
from abicheck.packages import source_hints, variants
from abicheck.packages.installed import Installed, Package
from abicheck.packages.modules import is_extension_module
from abicheck.system.memo import memo_on_first


class LoadResult(NamedTuple):
    resolution: Resolution
    how: str | None = None  # set where it differs from loading the file alone


class PackageLoader:
    """Resolutions against one process, each worked out once."""

    def __init__(
        self, process: Process, files: FileSystem, installed: Installed, *, is_what_if: bool = False
    ) -> None:
        self._is_what_if = is_what_if
        self._process = process
        self._files = files
        self._installed = installed
        self._direct: dict[str, LoadResult] = {}

    @memo_on_first
    def alone(self, path: str) -> Resolution:
        return self._process.resolve(path)

    def best(self, path: str, package: Package | None) -> LoadResult:
        if package is None or self.alone(path).loads:
            return LoadResult(self.alone(path))
        return self._best_of_all_ways(path, package)

    @memo_on_first
    def _best_of_all_ways(self, path: str, package: Package) -> LoadResult:
        results = [self._directly(path, package)]
        for user in () if results[0].resolution.loads else self.users_of(path, package):
            results.append(self._through(user, path, package))
            if results[-1].resolution.loads:
                break
        return min(results, key=lambda result: len(result.resolution.problems))

    def after_global(self, path: str, library: str) -> LoadResult:
        """Open it once `library` has been loaded, with its symbols offered to everything."""
        supplier = self.alone(library).binary
        if self.alone(path).loads or supplier is None:
            return LoadResult(self.alone(path))
        resolution = self._process.resolve(path, after=[library])
        kept = tuple(
            problem
            for problem in resolution.problems
            if not (
                isinstance(problem, MissingSymbol) and supplier.symbols.defines(*problem.symbol[:2])
            )
        )
        how = f"loads after {os.path.basename(library)}, which its owner loads first"
        return LoadResult(replace(resolution, problems=kept), how)

    def users_of(self, path: str, package: Package) -> list[str]:
        """Return the package's other binaries that bring this one in."""
        if self._is_what_if:
            return self._users_by_name(path, package)
        binary = self.alone(path).binary
        return self._users_in(package).get(binary, []) if binary else []

    @memo_on_first
    def _users_in(self, package: Package) -> dict[Binary, list[str]]:
        users = defaultdict(list)
        for sibling in package.binaries:
            for loaded in self._directly(sibling, package).resolution.closure[1:]:
                users[loaded.binary].append(sibling)
        return users

    def _users_by_name(self, path: str, package: Package) -> list[str]:
        """Find the users by opening only the binaries whose names lead to it, to try a fix fast."""
        binary, own = self.alone(path).binary, self._readable(package)
        reached: set[Binary | None] = {binary}
        names: set[str] = set()
        while (
            more := {
                name_key(name)
                for at, found in own.items()
                if found in reached
                for name in (os.path.basename(at), found.soname or "")
            }
            - names
        ):
            names |= more
            reached.update(b for b in own.values() if not names.isdisjoint(_keys_of(b.needed)))
        return [
            at
            for at, found in own.items()
            if found in reached
            and found is not binary
            and any(x.binary is binary for x in self._directly(at, package).resolution.closure)
        ]

    def _through(self, user: str, path: str, package: Package) -> LoadResult:
        alone = self.alone(path)
        own = {loaded.binary for loaded in alone.closure}
        whole = self._directly(user, package).resolution
        problems: list[Problem] = []
        # One library that is missing leaves each of its users with thousands of problems.
        for sufferer, its_own in groupby(whole.problems, attrgetter("user")):
            if sufferer and (
                sufferer.binary in own or any(up.binary is alone.binary for up in sufferer.chain())
            ):
                problems += its_own
        how = f"loads through {os.path.basename(user)}, which needs it"
        return LoadResult(replace(alone, problems=tuple(problems)), how)

    def _directly(self, path: str, package: Package) -> LoadResult:
        """Open it by its own path, after whatever the package's Python code loads first."""
        if path not in self._direct:
            resolution, first = self.alone(path), list[str]()
            tried = [first]
            while more := self._providers(resolution, package):
                # What a provider lacks must come before it, even if that is on the list already.
                if (order := list(dict.fromkeys(more + first))) in tried:
                    break
                tried.append(first := order)
                resolution = self._process.resolve(path, after=first)
            kept = resolution.problems
            # With a library missing it fails anyway, and asking would read the package's source.
            if not any(isinstance(problem, MissingLibrary) for problem in kept):
                kept = tuple(p for p in kept if not self._shared_globally(p, package))
            how = None
            if first:
                how = f"loads after {os.path.basename(first[-1])}, which its package loads first"
            elif kept != resolution.problems:
                how = "takes symbols from a library that its package loads globally"
            self._direct[path] = LoadResult(replace(resolution, problems=kept), how)
        return self._direct[path]

    def _providers(self, resolution: Resolution, package: Package) -> list[str]:
        """Return the files that answer to a missing name, where the source shows them loaded."""
        names = (p.name for p in resolution.problems if isinstance(p, MissingLibrary))
        found = []
        for name in dict.fromkeys(names) if package.is_python else ():
            if is_torch_library(name):
                continue
            siblings = self._by_soname(package).get(name_key(name))
            if siblings and is_dll(name) and source_hints.adds_dll_folders(package):
                found.append(siblings[0])  # as delvewheel's package.libs
                continue
            copies = siblings or self._installed.named(name)
            if len(copies) > 1:
                copies = variants.likeliest_first(copies, resolution.path, self._process.runtime)
            for path in copies:
                if self._loads_first(package, path):
                    found.append(path)
                    break
        return found

    def _loads_first(self, package: Package, library: str) -> bool:
        """Tell whether the package has this library loaded, as an unrelated one's never is."""
        owner = self._installed.package_of(library)
        is_related = owner is not package and (
            owner in self._installed.dependencies_of(package)
            or source_hints.mentions(package, f"import {os.path.basename(owner.folder)}")
        )
        if not (is_related or owner is package or cuda_library(os.path.basename(library))):
            return False
        if any(source_hints.names_library(one, library) for one in dict.fromkeys([package, owner])):
            return True
        # Importing the other package brings in the libraries of its own modules.
        users = self.users_of(library, owner) if is_related else ()
        return any(is_extension_module(user, self.alone(user).binary) for user in users)

    @memo_on_first
    def _by_soname(self, package: Package) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path, binary in self._readable(package).items():
            if binary.soname:
                found[name_key(binary.soname)].append(path)
        return found

    def _shared_globally(self, problem: Problem, package: Package) -> bool:
        if not isinstance(problem, MissingSymbol) or problem.user.binary.format == "pe":
            return False
        return self._is_supplied_globally(package, problem.symbol.name, problem.symbol.version)

    @memo_on_first  # Every binary above a library has its problems too.
    def _is_supplied_globally(self, package: Package, name: str, version: str | None) -> bool:
        own = self._readable(package).items()
        definers = [path for path, binary in own if binary.symbols.defines(name, version)]
        if any(source_hints.is_opened_by_native_code(package, path) for path in definers):
            return True
        if definers and source_hints.loads_globally(package):
            return True
        return any(
            any(binary.symbols.defines(name, version) for binary in binaries)
            and any(map(source_hints.loads_globally, loaders))
            for binaries, loaders in self._global_suppliers(name, package)
        )

    def _global_suppliers(
        self, symbol: str, package: Package
    ) -> Iterator[tuple[Iterable[Binary], list[Package]]]:
        """Yield others' libraries that may define it, and who may open them globally."""
        yield (loaded.binary for loaded in self._process.libraries), [package]
        known = (name for start, name in SUPPLIED_GLOBALLY.items() if symbol.startswith(start))
        others = [
            *self._installed.packages_called(known),
            *self._installed.dependencies_of(package),
        ]
        for other in others:
            if not other.named("libc10.so"):  # What torch makes global is in the model already.
                yield self._readable(other).values(), [package, other]

    @memo_on_first
    def _readable(self, package: Package) -> dict[str, Binary]:
        read = ((path, self._files.read(path)) for path in package.binaries)
        return {path: binary for path, binary in read if isinstance(binary, Binary)}


@lru_cache(maxsize=1024)
def _keys_of(needed: tuple[str, ...]) -> list[str]:
    return [name_key(name.rpartition("/")[2]) for name in needed]
