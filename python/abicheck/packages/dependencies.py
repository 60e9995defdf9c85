"""What the installed distributions require of each other, and which of that is unmet."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from abicheck.packages.distribution import Distribution, canonical
from abicheck.packages.requirement import Markers, Requirement, holds, named_in, parse

_EXTRAS_ASKED_FOR = r"[\w.-]+ *\[([^\]]*)\]"


class Unmet(NamedTuple):
    owner: Distribution
    name: str  # Of the package that it requires.
    requirement: Requirement
    found: Distribution | None  # The release of that which is installed.

    def __str__(self) -> str:
        instead = f"you have {self.found.version}" if self.found else "that is not installed"
        return f"{self.owner} requires {self.requirement}, and {instead}"


class Dependencies:
    def __init__(self, distributions: Mapping[str, Distribution], markers: Markers) -> None:
        """Take the copy of each distribution that Python imports, by its name."""
        self._distributions, self._markers = distributions, markers

    def unmet(self, owner: Distribution) -> list[Unmet]:
        """Return its requirements that do not hold, with those of extras that others ask for."""
        found, extras = [], self.extras_of(owner.name)
        for name, wanted, marker in self._lines(owner, extras):
            other = self._distributions.get(name)
            is_plainly_met = other and (wanted == name or wanted.endswith(f"=={other.version}"))
            if is_plainly_met or not holds(marker, self._markers, extras):
                continue
            requirement = parse(wanted)
            if requirement and not (other and requirement.is_met_by(other.version)):
                found.append(Unmet(owner, name, requirement, other))
        return found

    def extras_of(self, name: str) -> Collection[str]:
        """Return the extras of this package that other packages ask for."""
        return self._extras.get(name, ())

    def required_by(self, owner: Distribution) -> set[str]:
        """Return the names of the packages that it requires."""
        extras = self.extras_of(owner.name)
        lines = self._lines(owner, extras)
        return {name for name, _, marker in lines if holds(marker, self._markers, extras)}

    def users_of(self, names: Iterable[str]) -> set[str]:
        """Return the packages that name one of these, if only for an extra or through others."""
        found, waiting = set[str](), list(names)
        while waiting:
            name = waiting.pop()
            users = {n for n, each in self._distributions.items() if name in each.declared} - found
            found |= users
            waiting += users
        return found

    @cached_property
    def _extras(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        waiting = [each for each in self._distributions.values() if "[" in "".join(each.requires)]
        while waiting:
            owner = waiting.pop()
            extras = tuple(found.get(owner.name, ()))
            for name, wanted, marker in self._lines(owner, extras):
                listed = re.match(_EXTRAS_ASKED_FOR, wanted) if "[" in wanted else None
                asked = set(map(canonical, re.findall(r"[\w.-]+", listed[1]))) if listed else set()
                is_news = name in self._distributions and asked - found.get(name, set())
                if is_news and holds(marker, self._markers, extras):
                    found.setdefault(name, set()).update(asked)
                    waiting.append(self._distributions[name])
        return found

    def _lines(
        self, owner: Distribution, extras: Collection[str]
    ) -> Iterator[tuple[str, str, str]]:
        """Yield the name, the requirement and the marker of each line that may apply."""
        for name, lines in owner.declared.items():
            for line in lines:
                wanted, _, marker = line.partition(";")
                if "extra" not in marker or (extras and named_in(marker, extras)):
                    yield name, wanted.strip(), marker.strip()
