"""Packages whose own rule picks one of their binaries. That rule outranks the general ones."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.findings import BinaryReport, Finding
from abicheck.packages import WITH_OWN_RULES, own_module


class Chooser(Protocol):
    """What `chooser(folder, scene)` in a package's own `chooser.py` returns."""

    def governs(self, path: str) -> bool:
        """Whether this is one of the files that the package chooses among."""

    def why_unused(self, path: str) -> str | None:
        """None for the file that it picks."""

    def revised(self, target: Target, report: BinaryReport) -> BinaryReport:
        """The general verdict, with what only this package's rule can tell."""

    def findings(self) -> Iterable[Finding]:
        """Those that concern no file, such as a pick that is absent."""

    def not_checked(self) -> Iterable[str]: ...


class Choosers:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._by_folder: dict[str, Chooser | None] = {}

    def of(self, target: Target) -> Chooser | None:
        chooser = self._in(os.path.dirname(target.path))
        return chooser if chooser and chooser.governs(target.path) else None

    def of_scan(self, targets: Sequence[Target], everything: bool) -> Iterator[Chooser]:
        """Of the packages scanned as a whole. An installed one counts even with no binary left."""
        folders = [os.path.dirname(target.path) for target in targets if not target.named]
        owners = map(self._scene.installed.distribution, WITH_OWN_RULES) if everything else ()
        folders += [os.path.join(owner.site, owner.name) for owner in owners if owner]
        return filter(None, map(self._in, dict.fromkeys(folders)))

    def _in(self, folder: str) -> Chooser | None:
        name = os.path.basename(folder)
        if name in WITH_OWN_RULES and folder not in self._by_folder:
            reachable = self._scene.files.is_folder(folder) and not self._scene.installed.shadowing(
                folder
            )
            found = own_module(name, "chooser").chooser(folder, self._scene) if reachable else None
            self._by_folder[folder] = found
        return self._by_folder.get(folder)
