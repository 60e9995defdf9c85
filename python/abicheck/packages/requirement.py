"""One line of a distribution's Requires-Dist."""

from __future__ import annotations

import operator
import re
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from abicheck.system.text import MOST_DIGITS, has_overlong_number, numbers

if TYPE_CHECKING:
    from packaging import requirements
    from packaging.specifiers import SpecifierSet

Markers = Mapping[str, str]  # As `Runtime.markers` gives them.

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_CLAUSE = r"([=!<>]=|[<>]) ?([0-9]{1,9}(?:\.[0-9]{1,9})*)"
_CONDITION = (
    r'''(?:python_version|sys_platform|platform_(?:system|machine)) ?(?:[=!<>]=|[<>]) ?"[\w.]+"'''
)
# A name, bounds that are plain numbers, and perhaps the extra that it belongs to. Unless an extra
# is asked for, it does not matter what other conditions go with one.
_SIMPLE = (
    r"(?a)[A-Za-z0-9]+(?:[-_.][A-Za-z0-9]+)* ?(?P<bracket>\()?"
    rf"(?P<bounds>{_CLAUSE}(?:, ?{_CLAUSE})*)?(?(bracket)\))"
    rf"""(?P<extra> ?; ?(?:{_CONDITION} and )*"""
    r"""extra ?== ?(?P<quote>["'])[A-Za-z0-9][\w.-]*(?P=quote))?"""
)


class Requirement:
    """Raises ValueError for a line that is not a requirement.

    Importing `packaging` takes a quarter as long as a small scan, so the simplest lines, which are
    most of them, are judged without it.
    """

    def __init__(self, line: str) -> None:
        self._line = line
        self._simple = re.fullmatch(_SIMPLE, line)
        if not self._simple or has_overlong_number(line):
            self.parsed = _parse(line)

    @cached_property
    def parsed(self) -> requirements.Requirement:
        return _parse(self._line)

    def __str__(self) -> str:
        return f"{self.parsed.name}{self.parsed.specifier}"

    def applies(self, markers: Markers, extras: Collection[str] = ()) -> bool:
        """Return whether it binds on a machine with these markers, given these extras."""
        if self._simple and not (extras and self._simple["extra"]):
            return not self._simple["extra"]
        return self.parsed.marker is None or holds(str(self.parsed.marker), markers, extras)

    def is_met_by(self, version: str) -> bool:
        """Return whether an installed version will do, by its numbers or by the standard."""
        try:
            return self.admits(version) or self.parsed.specifier.contains(version, True)
        except ValueError:  # Some installed versions follow no standard.
            return False

    def admits(self, version: str) -> bool:
        """By release numbers alone, so a vendor's 2.5.0a0+nv counts as 2.5.0, and +cu121 as any."""
        if self._simple:
            clauses = re.findall(_CLAUSE, self._simple["bounds"] or "")
            return all(_COMPARISONS[op](_release(version), _release(to)) for op, to in clauses)
        return self._plain.contains(".".join(map(str, numbers(version))) or "0")

    @cached_property
    def _plain(self) -> SpecifierSet:
        from packaging.specifiers import SpecifierSet

        return SpecifierSet(",".join(str(s).partition("+")[0] for s in self.parsed.specifier))


def holds(marker: str, markers: Markers, extras: Collection[str] = ()) -> bool:
    """Return whether a marker is true with no extra, or with one of these.

    A marker that cannot be evaluated is false, as an installer passes over its line too.
    """
    facts = tuple(markers.items())
    return any(_evaluate(marker, (*facts, ("extra", extra))) for extra in ("", *extras))


@lru_cache(maxsize=1024)  # Packages share a few markers.
def _evaluate(marker: str, facts: tuple[tuple[str, str], ...]) -> bool:
    from packaging.markers import Marker

    try:
        return not has_overlong_number(marker) and Marker(marker).evaluate(dict(facts))
    except (KeyError, RecursionError, ValueError):
        return False


def _parse(line: str) -> requirements.Requirement:
    from packaging import requirements

    # packaging converts a version's numbers only when it compares them, which is too late.
    if has_overlong_number(line):
        raise ValueError(f"it has a number of more than {MOST_DIGITS} digits")
    try:
        return requirements.Requirement(line)
    except RecursionError:
        raise ValueError("its brackets are nested too deeply") from None


def _release(version: str) -> list[int]:
    """Return its numbers without the zeros at the end, since 2.1 is 2.1.0."""
    found = list(numbers(version))
    while found and not found[-1]:
        found.pop()
    return found
