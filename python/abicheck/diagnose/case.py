"""One binary's evidence, as each diagnosis sees it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

from abicheck.binary.demangle import demangle
from abicheck.binary.model import Binary
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Remedy
from abicheck.knowledge.symbols import library_stem
from abicheck.loader.process import Loaded, MissingLibrary, MissingSymbol, Problem, Resolution
from abicheck.system.text import count

_P = TypeVar("_P", bound=Problem)
EXAMPLES = 2  # three hundred missing symbols are a count and this many names


class Case:
    """Diagnoses claim the problems that they explain, so each is reported once."""

    def __init__(self, target: Target, resolution: Resolution, scene: Scene) -> None:
        self.target = target
        self.resolution = resolution
        self.scene = scene
        self.runtime = scene.runtime
        self._pending: dict[type, list[Any]] = {}  # A file may lack thousands of symbols.
        for kind, problems in groupby(resolution.problems, type):
            self._pending.setdefault(kind, []).extend(problems)

    @property
    def binary(self) -> Binary | None:
        return self.resolution.binary

    @property
    def diagnosis(self) -> PlatformDiagnosis:
        """That of the scene's platform, which must be one that has a model."""
        found: PlatformDiagnosis = self.scene.kinds.platform_diagnoses[self.runtime.platform.key]()
        return found

    @cached_property
    def missing_libraries(self) -> list[str]:
        return [p.name for p in self.resolution.problems if isinstance(p, MissingLibrary)]

    def claim(self, kind: type[_P], test: Callable[[_P], object] = bool) -> list[_P]:
        """Return the problems of a kind that pass the test, and hide them from later diagnoses."""
        claimed: list[_P] = list(filter(test, self._pending.get(kind, ())))
        if taken := set(map(id, claimed)):
            self._pending[kind] = [p for p in self._pending[kind] if id(p) not in taken]
        return claimed

    def library(self, name: str) -> Loaded | None:
        """Return the library of this stem that the binary gets, or that the process holds."""
        everything = (*self.resolution.closure, *self.scene.process.libraries)
        stem = library_stem(name)
        return next(
            (x for x in everything if library_stem(x.binary.soname or x.path) == stem), None
        )

    def is_cured_by(self, problems: Iterable[Problem], variable: str, value: str) -> bool:
        """Return whether this setting removes the problems, and brings none, for torch either."""
        return self.is_cured_in(self.scene.with_variable(variable, value), problems)

    def is_cured_in(self, other: Scene, problems: Iterable[Problem]) -> bool:
        if other.process.failure and not self.scene.process.failure:
            return False
        after = self.target.load_in(other).resolution.problems
        tolerated = set(map(_gist, self.resolution.problems)) - set(map(_gist, problems))
        return set(map(_gist, after)) <= tolerated

    def needed_by(self, problems: Iterable[Problem]) -> Iterator[Evidence]:
        """Yield the way down to each library at fault, where that is not the binary itself."""
        chains = dict.fromkeys(
            " → ".join(os.path.basename(link.path) for link in problem.user.chain())
            for problem in problems
            if problem.user and problem.user.binary is not self.binary
        )
        for chain in list(chains)[:EXAMPLES]:
            yield Evidence("needed by", chain)


def _gist(problem: Problem) -> tuple[object, ...]:
    return type(problem), problem[1], *(field for field in problem[2:] if isinstance(field, str))


def names_of(problems: Iterable[MissingSymbol]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(problem.symbol.name for problem in problems))


def needs(
    names: Sequence[str], offered: Mapping[str, list[str]] | None = None
) -> Iterator[Evidence]:
    """Yield the first few symbols, each with what torch has in its place, and count the rest."""
    for name in names[:EXAMPLES]:
        yield Evidence("needs", demangle(name))
        yield from (Evidence("torch has", other) for other in (offered or {}).get(name, [])[:1])
    if len(names) > EXAMPLES:
        yield Evidence("", f"and {count(len(names) - EXAMPLES, 'more symbol')}")


def loads(library: Loaded | None) -> tuple[Evidence, ...]:
    """Say which copy of a library the loader takes and why, if it takes any."""
    return (Evidence("loads", f"{library.path}, {how_found(library)}"),) if library else ()


def how_found(loaded: Loaded) -> str:
    first = f", first for {os.path.basename(loaded.parent.path)}" if loaded.parent else ""
    return f"found through {loaded.route}{first}"


class PlatformDiagnosis(ABC):
    """What only a platform can say of a binary that does not load there."""

    @abstractmethod
    def diagnose(self, case: Case) -> Iterator[Finding]:
        """Report the failures that only this platform has."""

    @abstractmethod
    def likely_copies(self, name: str, case: Case, packaged: Iterable[str]) -> Iterator[str]:
        """Yield the paths where a missing library may lie, the packages' own copies among them."""

    @abstractmethod
    def searching(
        self, case: Case, problems: Sequence[MissingLibrary], folders: Sequence[str]
    ) -> Remedy | None:
        """Return how to have these folders searched, if the model shows that this is a cure."""

    def annotated(self, finding: Finding, case: Case) -> Finding:  # noqa: ARG002
        """Add what the system itself would have said to the user."""
        return finding
