"""Packages whose own rule picks one of their binaries. That rule outranks the general ones."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.findings import BinaryReport, Finding
from abicheck.system.memo import memo_on_first


class Chooser:
    """One installed copy of such a package. This base leaves its files to the general rules."""

    def __init__(self, subject: str) -> None:
        self.subject = subject

    def governs(self, path: str) -> bool:  # noqa: ARG002
        """Tell whether this is one of the files that the package chooses among."""
        return False

    def why_unused(self, path: str) -> str | None:  # noqa: ARG002
        """Return why the package passes over a file, or None for the one that it picks."""
        return None

    def revised(self, target: Target, report: BinaryReport) -> BinaryReport:  # noqa: ARG002
        """Return the general verdict, with what only this package's rule can tell."""
        return report

    def findings(self) -> Iterable[Finding]:
        """Report what concerns no file, such as a pick that is absent."""
        return ()

    def not_checked(self) -> Iterable[str]:
        return [f"which library {self.subject} picks here"]


class PackageKind(Protocol):
    def chooser(self, folder: str, scene: Scene) -> Chooser | None:
        """Return the rule of the copy in this folder, or None if the folder holds no copy."""


def imported_folder(name: str, scene: Scene) -> str | None:
    """Return the folder of the copy of a package that `import` finds."""
    owner = scene.installed.distribution(name)
    sites = (*scene.runtime.python.path, *filter(None, [owner.editable_project if owner else None]))
    folders = (os.path.join(site, name) for site in sites)
    return next((f for f in folders if scene.files.is_file(os.path.join(f, "__init__.py"))), None)


class Choosers:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def of(self, target: Target) -> Chooser | None:
        chooser = self._in(os.path.dirname(target.path))
        return chooser if chooser and chooser.governs(target.path) else None

    def of_scan(self, targets: Sequence[Target], everything: bool) -> Iterator[Chooser]:
        """Yield those of the packages that are scanned whole, even if no binary is left."""
        folders = [os.path.dirname(target.path) for target in targets if not target.named]
        scene = self._scene
        owners = map(scene.installed.distribution, scene.kinds.packages) if everything else ()
        folders += [os.path.join(owner.site, owner.name) for owner in owners if owner]
        return filter(None, map(self._in, dict.fromkeys(folders)))

    @memo_on_first
    def _in(self, folder: str) -> Chooser | None:
        scene = self._scene
        load = scene.kinds.packages.get(os.path.basename(folder))
        if not (load and scene.files.is_folder(folder)) or scene.installed.shadowing(folder):
            return None
        kind: PackageKind = load()
        return kind.chooser(folder, scene)
