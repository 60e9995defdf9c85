"""Repairing the entries of one folder together, so that one undo brings them all back."""

import os
import tempfile
from collections.abc import Sequence
from typing import Any, NamedTuple

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Fix, Report
from abicheck.kinds.caches.shared.entry import OwnedEntry
from abicheck.kinds.caches.shared.faults import private_cache
from abicheck.repair.caches import journal, obstacles, verify
from abicheck.repair.caches.folder_repair import FolderRepair
from abicheck.repair.caches.kinds import CacheRepair
from abicheck.repair.caches.options import Options, Outcome
from abicheck.repair.caches.workspace import work_folder
from abicheck.system.paths import names_in
from abicheck.system.text import listed


class Mending(NamedTuple):
    """How an entry is to be repaired."""

    action: str
    set_aside: Sequence[str] = ()  # These are names in the entry's folder.
    library: str | None = None  # This one is made again, by `SetAside.build`.


class SetAside(CacheRepair):
    """Has the owner make a broken entry again. A subclass builds what would come back broken."""

    def is_needed(self, entry: OwnedEntry, report: Report, scene: Scene, options: Options) -> bool:
        return bool(entry.causes(scene))

    def run(self, entry: OwnedEntry, scene: Scene, options: Options) -> Outcome:
        return _OwnedFolder(self, entry, scene, options).run()

    def mending(
        self, entry: Any, causes: Sequence[Finding], scene: Scene, options: Options
    ) -> Mending:
        """Return the smallest repair that lasts."""
        return Mending("clear", entry.to_set_aside(scene))

    def build(
        self, entry: Any, work: str, scene: Scene, options: Options
    ) -> tuple[str, ...] | None:
        """Make the library in `work` and return the commands, or None if they cannot be told."""
        return None


class _OwnedFolder(FolderRepair):
    def __init__(self, how: SetAside, entry: OwnedEntry, scene: Scene, options: Options) -> None:
        super().__init__(entry.folder, scene, options)
        self._how, self._entry = how, entry
        self._files: dict[str, str | None] = {}
        self._notes: list[tuple[str, str, tuple[str, ...]]] = []

    def _repair(self) -> None:
        self._before = self._fingerprints()
        # Read under the lock: whoever held it before us has probably done the work.
        only, holds_lock = self._options.only, self._options.holds_owners_lock
        entries = self._entry.read_folder(self._scene)
        own = (entry for entry in entries if not entry.foreign and (not only or entry.holds(only)))
        self._broken = {e: causes for e in own if (causes := e.causes(self._scene, holds_lock))}
        if not self._broken:
            return
        if self._options.dry_run:
            self._prepare(None)
        else:
            with work_folder(self._folder) as work:
                self._prepare(work)
                self._install(self._files)
        for action, detail, commands in self._notes:
            self._action = action
            self._note(detail, commands)

    def _prepare(self, work: str | None) -> None:
        for entry, causes in self._broken.items():
            mending = self._how.mending(entry, causes, self._scene, self._options)
            self._action = mending.action
            if work:
                where = f"in {entry.owner}'s cache {entry.root}"
                self._options.say(
                    f"repairing {entry.name} {where} ({self._action}): {_gist(causes[0])}"
                )
            if mending.library is None:
                self._set_aside(entry, mending.set_aside)
            else:
                self._rebuild(entry, mending.library, causes, work)

    def _set_aside(self, entry: OwnedEntry, names: Sequence[str]) -> None:
        self._action = "clear"
        self._files.update(dict.fromkeys(names))
        self._notes.append(
            ("clear", f"{listed(names)}; {entry.owner} makes it again on next use", ())
        )

    def _rebuild(
        self,
        entry: OwnedEntry,
        library: str,
        causes: Sequence[Finding],
        work: str | None,
    ) -> None:
        obstacles.require_trust(
            self._folder, [entry.root], private_cache(entry.variable, self._scene)
        )
        commands: tuple[str, ...] | None = ()
        if work:
            own = tempfile.mkdtemp(dir=work)
            commands = self._how.build(entry, own, self._scene, self._options)
            if commands is not None:
                self._files[library] = built = os.path.join(own, library)
                verify.require_sound(built, self._scene, entry)
        if commands is None:
            self._set_aside(entry, [library])
            self._outcome.findings.append(_may_come_back(entry))
        else:
            self._notes.append((self._action, causes[0].message, commands))

    def _describe_runtime(self) -> dict[str, Any]:
        """Record only torch, since a repair here suits the oldest machine that needed it."""
        return {"torch": journal.describe_torch(self._runtime)}

    def _recheck(self) -> None:
        now = self._fingerprints()
        has_changed = any(now.get(name) != self._before.get(name) for name in self._files)
        if has_changed or any(entry.is_being_built() for entry in self._broken):
            raise obstacles.busy()

    def _fingerprints(self) -> dict[str, object]:
        paths = {name: os.path.join(self._folder, name) for name in names_in(self._folder)}
        return {name: self._scene.files.status(path) for name, path in paths.items()}


def _gist(cause: Finding) -> str:
    is_about_a_file = cause.code == "jit-cache/damaged"
    return cause.evidence[0].text.rpartition(os.sep)[2] if is_about_a_file else cause.message


def _may_come_back(entry: OwnedEntry) -> Finding:
    message = (
        "it was only set aside, because no compiler and settings in reach give its key. "
        "A job that still uses those would build the same broken file"
    )
    fix = Fix("if one does, start that job with `abicheck run --`, which repairs it as it is built")
    return Finding("jit-cache/set-aside", message, "warning", fix=fix, path=entry.folder)
