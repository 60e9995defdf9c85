"""One line of a distribution's Requires-Dist."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from abicheck.packages.markers import Markers, compare, holds, is_plain
from abicheck.system.text import MOST_DIGITS, has_overlong_number, numbers

if TYPE_CHECKING:
    from packaging import requirements
    from packaging.specifiers import SpecifierSet

_NUMBERS = r"[0-9]{1,9}(?:\.[0-9]{1,9})*"
_CLAUSE = (
    rf"([=!<>]=|[<>]|~=(?= ?[0-9]+\.)) ?({_NUMBERS})(\.\*|(?:a|b|rc|\.?dev|\.post)[0-9]{{1,9}})?"
)
_WORD = r"[A-Za-z0-9]+(?:[-_.][A-Za-z0-9]+)*"
# A name, perhaps with extras, and bounds that start with plain numbers.
_SIMPLE = (
    rf"{_WORD}(?:\[{_WORD}(?:, ?{_WORD})*\])? ?(?P<bracket>\()?"
    rf"(?P<bounds>{_CLAUSE}(?:, ?{_CLAUSE})*)?(?(bracket)\)) ?"
)


class Requirement:
    """Raises ValueError for a line that is not a requirement.

    Importing `packaging` takes a quarter as long as a small scan, so the simplest lines, which are
    most of them, are judged without it.
    """

    def __init__(self, line: str) -> None:
        self._line = line
        wanted, has_marker, marker = line.partition(";")
        self._marker, simple = marker.strip(), re.fullmatch(_SIMPLE, wanted)
        clauses = re.findall(_CLAUSE, simple["bounds"] or "") if simple else []
        is_simple = simple and all(op in ("==", "!=") for op, _, end in clauses if end == ".*")
        if (
            not is_simple
            or has_overlong_number(line)
            or (has_marker and not is_plain(self._marker))
        ):
            self.parsed = _parse(line)
            self._marker = str(self.parsed.marker or "")
        self._clauses = clauses if is_simple else None

    @cached_property
    def parsed(self) -> requirements.Requirement:
        return _parse(self._line)

    def __str__(self) -> str:
        return f"{self.parsed.name}{self.parsed.specifier}"

    def applies(self, markers: Markers, extras: Collection[str] = ()) -> bool:
        """Return whether it binds on a machine with these markers, given these extras."""
        return not self._marker or holds(self._marker, markers, extras)

    def is_met_by(self, version: str) -> bool:
        """Return whether an installed version will do, by its numbers or by the standard."""
        try:
            return self.admits(version) or self.parsed.specifier.contains(version, True)
        except ValueError:  # Some installed versions follow no standard.
            return False

    def admits(self, version: str) -> bool:
        """By release numbers alone, so a vendor's 2.5.0a0+nv counts as 2.5.0, and +cu121 as any."""
        # What follows a bound's numbers, as in 2.0rc1, matters only for a version with the same.
        if self._clauses is not None and not any(
            end[1:] not in ("", "*") and compare(version, "==", to) for _, to, end in self._clauses
        ):
            return all(_is_within(version, *clause) for clause in self._clauses)
        return self._plain.contains(".".join(map(str, numbers(version))) or "0")

    @cached_property
    def _plain(self) -> SpecifierSet:
        from packaging.specifiers import SpecifierSet

        return SpecifierSet(",".join(str(s).partition("+")[0] for s in self.parsed.specifier))


def _parse(line: str) -> requirements.Requirement:
    from packaging import requirements

    # packaging converts a version's numbers only when it compares them, which is too late.
    if has_overlong_number(line):
        raise ValueError(f"it has a number of more than {MOST_DIGITS} digits")
    try:
        return requirements.Requirement(line)
    except RecursionError:
        raise ValueError("its brackets are nested too deeply") from None


def _is_within(version: str, operation: str, bound: str, end: str) -> bool:
    if end != ".*" and operation != "~=":
        return compare(version, operation, bound)
    series = numbers(bound)[: None if end == ".*" else -1]
    is_in_series = (*numbers(version), *[0] * len(series))[: len(series)] == series
    if end == ".*":
        return is_in_series == (operation == "==")
    return is_in_series and compare(version, ">=", bound)
