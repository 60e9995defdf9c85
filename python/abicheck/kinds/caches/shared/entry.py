"""The base of an entry whose owner builds again whatever it finds missing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from abicheck.binary.walk import Found
from abicheck.diagnose import caches
from abicheck.diagnose.caches import CacheEntry, Excuse
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.diagnose.verdict import Judge
from abicheck.findings import Evidence, Finding, Owner
from abicheck.findings.actions import Rebuild, Remedy, does
from abicheck.kinds.caches.shared.faults import private_cache
from abicheck.system.holders import is_flocked

_DRIVERS = ("libcuda.so.1", "nvcuda.dll")


class Damage(NamedTuple):
    """A file that is no library, and that stops the job which reads it."""

    path: str
    what: str  # This completes "the file ...".


class OwnedEntry(CacheEntry):
    owner: str
    variable: str  # It moves the cache.
    lock: str | None = None  # The owner holds this advisory lock while it builds the entry.
    damage: Sequence[Damage] = ()

    @property
    def root(self) -> str:
        """The folder that the advice names, so that one command repairs all of its entries."""
        return os.path.dirname(self.folder)

    def read_folder(self, scene: Scene) -> list[OwnedEntry]:
        """Read this entry afresh, with any others that share its folder."""
        binaries = list(filter(scene.files.exists, self.binaries))
        found = Found(binaries, [self.folder], [], [], [self.folder], [])
        entries = caches.kind(self.kind, scene).entries([self.folder], found, scene)
        return [entry for entry in entries if isinstance(entry, OwnedEntry)]

    def to_set_aside(self, scene: Scene) -> list[str]:
        """Return the names in its folder that must go for the owner to make it again."""
        return [os.path.basename(item.path) for item in self.damage]

    def note_damage(self, path: str, what: str | None) -> None:
        if what:
            self.damage = [*self.damage, Damage(path, what)]

    def is_being_built(self) -> bool:
        return self.lock is not None and is_flocked(self.lock, if_unknown=False)

    def findings(self, scene: Scene, binary: str | None = None) -> Iterator[Finding]:
        if self.damage and not self.is_being_built():
            yield self.damage_finding(self.damage[0], scene, is_listed=binary is not None)

    def damage_finding(self, damage: Damage, scene: Scene, *, is_listed: bool) -> Finding:
        return Finding(
            "jit-cache/damaged",
            f"a file in {self.owner}'s cache is damaged, and the job that uses it fails",
            evidence=(Evidence("file", f"{damage.path} {damage.what}"),),
            advice=(self.rebuilding(scene, f"set it aside, and {self.owner} makes it again"),),
            path=self.folder,
            owners=() if is_listed else (Owner("cache-entry", self.name),),
        )

    def excuse(self, binary: str, errors: Sequence[Finding], scene: Scene) -> Excuse | None:
        if all(error.library in _DRIVERS for error in errors) and not scene.has_driver:
            return Excuse("unused", "it needs NVIDIA's driver, and this machine has none")
        if self.is_being_built():
            return Excuse("unused", f"{self.owner} is building it now")
        return None

    def rebuilding(self, scene: Scene, summary: str) -> Remedy:
        if scene.files.is_read_only(self.folder):
            return private_cache(self.variable, scene)
        return Remedy(summary, (Rebuild(self.root),))

    def holds(self, name: str) -> bool:
        """Tell whether a file in its folder is this entry's."""
        return True

    def faults(self, scene: Scene, holds_lock: bool = False) -> list[Finding]:
        if holds_lock:
            self.lock = None  # The build that it would suggest is the job that is waiting for us.
        verdicts = (Judge(scene).verdict(Target(path, entry=self)) for path in self.binaries)
        found = [f for verdict in verdicts for f in verdict.findings] or self.findings(scene)
        return [finding for finding in found if finding.severity != "note"]

    def errors_of(self, path: str, scene: Scene, holds_lock: bool) -> list[Finding]:
        folder, name = os.path.split(path)
        if self.foreign or folder != self.folder or not self.holds(name):
            return []
        return [f for f in self.faults(scene, holds_lock) if f.severity == "error"]

    def causes(self, scene: Scene, holds_lock: bool = False) -> list[Finding]:
        """Return the findings that a repair would cure."""
        faults = self.faults(scene, holds_lock)
        return [fault for fault in faults if fault.advice and does(fault.advice[0], Rebuild)]


def is_damaged(causes: Iterable[Finding]) -> bool:
    """Tell whether the fault is in the bytes on the disk, rather than in how they were built."""
    return all(f.family == "wrong-platform" or f.code == "jit-cache/damaged" for f in causes)


def package_folder(name: str, scene: Scene) -> str | None:
    """Return the folder that `import name` would find."""
    folders = (os.path.join(entry, name) for entry in scene.runtime.python.path)
    found = next((f for f in folders if scene.files.is_file(os.path.join(f, "__init__.py"))), None)
    return found or next((f for f in scene.installed.roots() if os.path.basename(f) == name), None)
