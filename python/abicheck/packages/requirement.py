"""One line of a distribution's Requires-Dist."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from abicheck.packages.markers import Markers, holds
from abicheck.system.text import MOST_DIGITS, has_overlong_number, numbers

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


class Requirement:
    """A parsed requirement. Raises ValueError for a line that is none."""

    def __init__(self, line: str) -> None:
        from packaging import requirements  # It would add a sixth to the scan of a cache entry.

        # packaging converts a version's numbers only when it compares them, which is too late.
        if has_overlong_number(line):
            raise ValueError(f"it has a number of more than {MOST_DIGITS} digits")
        try:
            self.parsed = requirements.Requirement(line)
        except RecursionError:
            raise ValueError("its brackets are nested too deeply") from None

    def __str__(self) -> str:
        return f"{self.parsed.name}{self.parsed.specifier}"

    def applies(self, markers: Markers, extras: Collection[str] = ()) -> bool:
        """Return whether it binds on a machine with these markers, given these extras."""
        return not self.parsed.marker or holds(str(self.parsed.marker), markers, extras)

    def is_met_by(self, version: str) -> bool:
        """Return whether an installed version will do, by the standard or by its numbers."""
        with contextlib.suppress(ValueError):  # Some installed versions follow no standard.
            if self.parsed.specifier.contains(version, True):
                return True
        return self.admits(version)

    def admits(self, version: str) -> bool:
        """Return whether a version's numbers fit. A vendor's 2.5.0a0+nv counts as 2.5.0."""
        return self._without_builds.contains(".".join(map(str, numbers(version))) or "0")

    @cached_property
    def _without_builds(self) -> SpecifierSet:
        clauses = self.parsed.specifier
        return type(clauses)(",".join(str(clause).partition("+")[0] for clause in clauses))
