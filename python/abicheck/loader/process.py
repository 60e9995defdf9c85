"""What a loader answers, and the bookkeeping that every model of a loader shares."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Literal, NamedTuple, TypeVar

from abicheck.binary.model import Binary, Defect, Import
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime

_Process = TypeVar("_Process", bound="Process")
Refusal = Literal[
    "other-machine",
    "other-system",
    "not-a-library",
    "noopen",
    "execstack",
    "static-tls",
    "page-size",
    "isa-level",
    "old-vc-runtime",
]


# It is never changed. It is not frozen only because that triples the cost of making one.
@dataclass(eq=False, slots=True)
class Loaded:
    """A binary in a process, and how it got there."""

    binary: Binary = field(repr=False)
    path: str  # as the loader spelt it, which is what $ORIGIN is taken from
    route: str  # "LD_LIBRARY_PATH", "the RPATH of python3.11", ...
    parent: Loaded | None = field(default=None, repr=False)

    def chain(self) -> list[Loaded]:
        """Return the libraries that led here, from the file that was opened down to this one."""
        links = [self]
        while links[-1].parent is not None:
            links.append(links[-1].parent)
        return links[::-1]


class Attempt(NamedTuple):
    path: str
    route: str
    skipped_because: str | None = None  # None: there is no such file


class MissingLibrary(NamedTuple):
    user: Loaded
    name: str
    tried: tuple[Attempt, ...] = ()


class MissingVersion(NamedTuple):
    user: Loaded
    library: str
    version: str
    provider: Loaded | None


class MissingSymbol(NamedTuple):
    user: Loaded
    symbol: Import


class Rejected(NamedTuple):
    """The loader will not map this file. `user` is None where it is the file being opened."""

    user: Loaded | None
    path: str
    reason: Defect | Refusal
    detail: str  # completes "the file ..."


Problem = MissingLibrary | MissingVersion | MissingSymbol | Rejected
Links = tuple[list[Loaded], list[Problem]]  # the libraries that one library needs, and its problems


def sorted_out(found: Sequence[Loaded | Problem]) -> Links:
    return (
        [item for item in found if isinstance(item, Loaded)],
        [item for item in found if not isinstance(item, Loaded)],
    )


@dataclass(frozen=True)
class Resolution:
    """The outcome of opening one file, with every problem rather than the first."""

    path: str
    closure: tuple[Loaded, ...] = ()  # the file, then what it needs, breadth first
    problems: tuple[Problem, ...] = ()
    deferred: tuple[Problem, ...] = ()  # of delay-loaded DLLs: they show only at a call

    @property
    def loads(self) -> bool:
        return not self.problems

    @property
    def binary(self) -> Binary | None:
        return self.closure[0].binary if self.closure else None


class Process(ABC):
    """The libraries that an interpreter holds. `open` changes it, and `resolve` only asks."""

    def __init__(self, runtime: Runtime, files: FileSystem) -> None:
        self.runtime, self._files = runtime, files
        # This is what stops `import torch`. The model goes on as if it had loaded.
        self.failure: Resolution | None = None
        self._loaded: dict[Binary, Loaded] = {}
        self._by_name: dict[str, Loaded | None] = {}  # None is a library taken as present.
        self._needs: dict[Loaded, list[Loaded]] = {}
        self._faults: dict[Loaded, list[Problem]] = {}

    @abstractmethod
    def open(self, path: str) -> Resolution:
        """Load a file. One that fails stays too, with its problems, so later layers show."""

    @property
    def libraries(self) -> Sequence[Loaded]:
        """Everything in the process, in the order of loading."""
        return list(self._loaded.values())

    def resolve(self, path: str, after: Sequence[str] = ()) -> Resolution:
        """Open `path`, once the files in `after` were opened. The process is left as it was."""
        return self.fork(after).open(path)

    def fork(self: _Process, opening: Sequence[str] = ()) -> _Process:
        """Return a copy of this process, in which the files in `opening` have been opened too."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._loaded, twin._by_name = dict(self._loaded), dict(self._by_name)
        twin._needs, twin._faults = dict(self._needs), dict(self._faults)
        for path in opening:
            twin.open(path)
        return twin

    def _walk(self, roots: Sequence[Loaded], link: Callable[[Loaded], Links]) -> list[Loaded]:
        """Return `roots` and all that they need, breadth first.

        `link` is called once for each library that is new to the process.
        """
        closure, level = dict.fromkeys(roots), list(dict.fromkeys(roots))
        while level:
            needed: list[Loaded] = []
            for loaded in level:
                if loaded not in self._needs:
                    self._needs[loaded], self._faults[loaded] = link(loaded)
                needed += self._needs[loaded]
            known = len(closure)
            closure.update(dict.fromkeys(needed))
            level = list(islice(closure, known, None))
        return list(closure)

    def _resolution(self, path: str, closure: Sequence[Loaded]) -> Resolution:
        problems = tuple(chain.from_iterable(map(self._faults.__getitem__, closure)))
        return Resolution(path, tuple(closure), problems)
