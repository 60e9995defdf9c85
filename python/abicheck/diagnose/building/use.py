"""The signs that a machine uses one of the compilers that build on first use."""

from __future__ import annotations

from typing import NamedTuple

from abicheck.findings import Evidence
from abicheck.packages.distribution import Distribution


class Use(NamedTuple):
    """How we know that a compiler is used."""

    provider: Distribution
    packages: tuple[str, ...]  # those that are installed, and always compile with it
    roots: tuple[str, ...]  # its caches that have entries

    @property
    def evidence(self) -> Evidence:
        if self.packages:
            return Evidence("used by", ", ".join(self.packages))
        return Evidence("its cache", self.roots[0])
