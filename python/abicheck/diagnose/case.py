"""One binary's evidence, as each diagnosis sees it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

from abicheck.binary.demangle import demangle
from abicheck.binary.model import Binary
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.findings import Evidence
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

    @cached_property
    def missing_libraries(self) -> list[str]:
        return [p.name for p in self.resolution.problems if isinstance(p, MissingLibrary)]

    def claim(self, kind: type[_P], test: Callable[[_P], object] = bool) -> list[_P]:
        claimed: list[_P] = list(filter(test, self._pending.get(kind, ())))
        if taken := set(map(id, claimed)):
            self._pending[kind] = [p for p in self._pending[kind] if id(p) not in taken]
        return claimed

    def library(self, name: str) -> Loaded | None:
        """The library of this stem that the binary gets, or else that the process holds."""
        everything = (*self.resolution.closure, *self.scene.process.libraries)
        stem = library_stem(name)
        return next(
            (x for x in everything if library_stem(x.binary.soname or x.path) == stem), None
        )

    def is_cured_by(self, problems: Iterable[Problem], variable: str, value: str) -> bool:
        """Whether this setting removes the problems, and brings none, for torch either."""
        return self.is_cured_in(self.scene.with_variable(variable, value), problems)

    def is_cured_in(self, other: Scene, problems: Iterable[Problem]) -> bool:
        if other.process.failure and not self.scene.process.failure:
            return False
        after = self.target.load_in(other).resolution.problems
        tolerated = set(map(_gist, self.resolution.problems)) - set(map(_gist, problems))
        return set(map(_gist, after)) <= tolerated

    def needed_by(self, problems: Iterable[Problem]) -> Iterator[Evidence]:
        """The way down to the library at fault, where that is not the binary itself."""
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


def needs(names: tuple[str, ...]) -> Iterator[Evidence]:
    for name in names[:EXAMPLES]:
        yield Evidence("needs", demangle(name))
    if len(names) > EXAMPLES:
        yield Evidence("", f"and {count(len(names) - EXAMPLES, 'more symbol')}")


def how_found(loaded: Loaded) -> str:
    first = f", first for {os.path.basename(loaded.parent.path)}" if loaded.parent else ""
    return f"found through {loaded.route}{first}"
