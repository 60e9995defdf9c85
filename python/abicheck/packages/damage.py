"""Where the disk departs from the installers' records, in ways that no packager intends."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck.binary.model import Binary
from abicheck.binary.sections import section_ranges
from abicheck.knowledge.installers import PRUNED_FOLDERS, STORES
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Python
from abicheck.packages import modules
from abicheck.packages.distribution import Distribution, canonical
from abicheck.packages.installed import Installed
from abicheck.packages.inventory import Inventory, inventories
from abicheck.packages.records import has_other_bytes, holders
from abicheck.system.paths import ancestors, is_within

_INIT = "__init__.py"


class Clash(NamedTuple):
    """Packages that own the same files, with different contents."""

    owners: list[Inventory]
    on_disk: dict[str, list[Inventory]]  # For each such file, the owners whose copy is there.

    def overwritten(self, owner: Inventory) -> list[str]:
        """Return the files of this owner in whose place another's copy lies."""
        theirs = (path for path, held in self.on_disk.items() if held and owner not in held)
        return [path for path in theirs if any(owner.recorded(path))]


class Harm(NamedTuple):
    owner: Inventory
    missing: list[str]
    changed: list[str]


def _contested_folders(owners: Sequence[Inventory]) -> set[str]:
    """Return the top-level packages that bear one distribution's name, and that another lists."""
    found = [each.distribution for each in owners if each.distribution]
    names = {each.name for each in found}
    return {
        os.path.join(each.site, package)
        for each in found
        for package in each.packages()
        if canonical(package) != each.name and canonical(package) in names
    }


class Damage:
    """Compares the files under `roots`, or with none all files, with their records."""

    def __init__(
        self, installed: Installed, python: Python, files: FileSystem, roots: Sequence[str] = ()
    ) -> None:
        self._python, self._files, self._roots = python, files, roots
        self._claims: dict[str, list[Inventory]] = {}
        owners = inventories(installed, python)
        native = self._folders_that_matter(owners)
        self._sources = {owner: owner.sources_in(native) for owner in owners}
        for lists in ({owner: owner.binaries for owner in owners}, self._sources):
            for owner, paths in lists.items():
                for path in paths:
                    self._claims.setdefault(path, []).append(owner)

    def _folders_that_matter(self, owners: Sequence[Inventory]) -> set[str]:
        """Return the folders above a binary, and those of a package that two wheels bring.

        Unrelated wheels often ship the same stray `tests` or `build_backend.py`, to no effect.
        """
        sites = self._python.path
        folders = {os.path.dirname(path) for owner in owners for path in owner.binaries}
        above = {place for folder in folders for place in (folder, *ancestors(folder))}
        native = {f for f in above if any(f != site and is_within(f, site) for site in sites)}
        return native | _contested_folders(owners)

    def _wanted(self, path: str) -> bool:
        return not self._roots or any(is_within(path, root) for root in self._roots)

    def clashes(self) -> list[Clash]:
        """Return the groups of packages that clash with one another. One cure serves each group."""
        groups: list[Clash] = []
        for path, owners in self._claims.items():
            if len(owners) < 2 or not self._matters(path) or not self._files.is_file(path):
                continue
            claims = {o: o.recorded(path) for o in owners if not self._is_namespace(path, o)}
            if not any(a.differs_from(b) for a in claims.values() for b in claims.values()):
                continue
            group = Clash(list(claims), {path: holders(path, claims, self._files)})
            for other in [g for g in groups if not claims.keys().isdisjoint(g.owners)]:
                groups.remove(other)
                members = list(dict.fromkeys(other.owners + group.owners))
                group = Clash(members, other.on_disk | group.on_disk)
            groups.append(group)
        return groups

    def harmed(self) -> list[Harm]:
        """Return the packages with files that are gone or changed."""
        checked = (Harm(o, self._missing(o), self._changed(o)) for o in self._sources)
        return [harm for harm in checked if harm.missing or harm.changed]

    def by_hashes(self, distribution: Distribution) -> Harm | None:
        """Read every file of one package, and return those that are gone or changed, if any."""
        owner = next((each for each in self._sources if each.distribution is distribution), None)
        if owner is None:
            return None
        records = {
            path: recorded
            for path, recorded in owner.all_recorded().items()
            if recorded.sha256 and not path.endswith(".pyc") and self._matters(path)
            if f"{os.sep}__pycache__{os.sep}" not in path and "-info" + os.sep not in path
        }
        missing = [path for path in records if not self._files.exists(path)]
        changed = [
            path
            for path, recorded in records.items()
            if has_other_bytes(path, recorded, self._files) and not self._is_tidied(path)
            if not any(other.lists(path) for other in self._sources if other is not owner)
        ]
        return Harm(owner, missing, changed) if missing or changed else None

    def _missing(self, owner: Inventory) -> list[str]:
        """Return its binaries that are gone, then the `__init__.py` files above them that are."""
        programs = [p for p in owner.known_needs() if p not in owner.binaries and owner.lists(p)]
        wanted = filter(self._wanted, (*owner.binaries, *programs))
        gone = [path for path in wanted if self._is_lost(path) and self._matters(path)]
        return gone + list(self._missing_inits(owner)) if owner.binaries else []

    def _is_lost(self, path: str) -> bool:
        if self._files.size_of(path) is not None or not modules.is_importable(path, self._python):
            return False
        stem = os.path.join(os.path.dirname(path), modules.stem_of(path))
        builds = (stem + suffix for suffix in self._python.extension_suffixes)
        is_module = modules.is_extension_module(path, None)
        return not (is_module and any(map(self._files.is_file, builds)))

    def _missing_inits(self, owner: Inventory) -> Iterator[str]:
        for path in self._sources[owner]:
            if not path.endswith(os.sep + _INIT) or not self._matters(path):
                continue
            is_there = self._files.is_file(path) or self._files.is_file(path + "c")
            if not is_there and owner.recorded(path).size and not self._is_namespace(path, owner):
                yield path

    def _is_namespace(self, path: str, owner: Inventory) -> bool:
        """Return whether it is the `__init__.py` of a folder where its owner has only folders."""
        folder, name = os.path.split(path)
        own = (*self._sources[owner], *owner.binaries)
        return name == _INIT and not any(p != path and os.path.dirname(p) == folder for p in own)

    def _changed(self, owner: Inventory) -> list[str]:
        """Return its binaries that have a size which no record gives, and no tool explains."""
        return [
            path
            for path in filter(self._wanted, owner.binaries)
            if self._has_another_size(path) and self._matters(path) and not self._is_tidied(path)
        ]

    def _has_another_size(self, path: str) -> bool:
        size = self._files.size_of(path)
        return size is not None and all(
            owner.recorded(path).size not in (size, None) for owner in self._claims[path]
        )

    def _is_tidied(self, path: str) -> bool:
        """Return whether it was stripped, patched for Nix, or replaced on purpose by a link."""
        files, (folder, name) = self._files, os.path.split(path)
        binary, status = files.read(path), files.status(path)
        if not isinstance(binary, Binary) or binary.format != "elf" or status is None:
            return False
        if files.real_path(path) != os.path.join(files.real_path(folder), name):
            return True
        if any(entry.startswith(STORES) for entry in (*binary.rpath, *(binary.runpath or ()))):
            return True
        largest = max(owner.recorded(path).size or 0 for owner in self._claims[path])
        # A file that was cut short has lost its table of sections, which comes last.
        sections = section_ranges(binary.file) if (status.size or 0) < largest else {}
        return bool(sections) and ".symtab" not in sections

    def _matters(self, path: str) -> bool:
        homes = (*self._python.path, self._python.prefix)
        roots = (root for root in homes if is_within(path, root))
        inside = path.removeprefix(max(roots, key=len, default=os.path.dirname(path)))
        return self._wanted(path) and PRUNED_FOLDERS.isdisjoint(inside.split(os.sep))
