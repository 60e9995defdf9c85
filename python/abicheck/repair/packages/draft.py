"""A plan while it is being made: the changes so far, and the packages as they would leave them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from abicheck.repair.packages.declared import Declared, Packages
from abicheck.repair.packages.model import Change


class Draft(NamedTuple):
    packages: Packages
    changes: Mapping[str, Change] = {}
    folders: Mapping[str, str] = {}  # Each new wheel, unpacked for the loader model.

    @property
    def is_fetched(self) -> bool:
        """A dry run leaves large wheels on the index, and knows only their symbol tables."""
        return all(c.file for c in self.changes.values() if c.kind == "wheel" and c.new)

    def without(self, name: str, why: str) -> Draft:
        """Return the draft with this package removed."""
        change = Change(name, self.packages[name].version, None, "wheel", why)
        packages = {other: package for other, package in self.packages.items() if other != name}
        return Draft(packages, {**self.changes, name: change}, self.folders)

    def with_change(self, change: Change, declared: Declared | None, folder: str | None) -> Draft:
        """A conda package and a build that has not run yet have no folder to judge."""
        return Draft(
            {**self.packages, change.name: declared} if declared else self.packages,
            {**self.changes, change.name: change},
            {**self.folders, change.name: folder} if folder else self.folders,
        )
