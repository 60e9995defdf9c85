"""A binary under test."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from abicheck.diagnose.caches import BuildFacts, CacheEntry
from abicheck.findings import Owner, needs
from abicheck.packages.distribution import Distribution
from abicheck.packages.installed import Package

if TYPE_CHECKING:
    from abicheck.diagnose.scene import Scene
    from abicheck.loader.in_context import LoadResult


class Target(NamedTuple):
    """A binary, with either the cache entry or the package that it is in."""

    path: str
    named: bool = False  # on the command line
    entry: CacheEntry | None = None
    package: Package | None = None

    @property
    def distribution(self) -> Distribution | None:
        return self.package.distribution if self.package else None

    @property
    def subject(self) -> needs.Package | None:
        """Its package, as a need names it."""
        return self.distribution.subject if self.distribution else None

    @property
    def owner(self) -> Owner | None:
        if self.entry:
            return Owner("cache-entry", self.entry.name)
        return self.distribution.as_owner if self.distribution else None

    def load_in(self, scene: Scene) -> LoadResult:
        """Open it as its package or its cache's owner does."""
        if self.entry and self.entry.supplier:
            return scene.loading.after_global(self.path, self.entry.supplier)
        return scene.loading.best(self.path, self.package)

    @property
    def build(self) -> BuildFacts:
        return self.entry.facts if self.entry else BuildFacts()
