"""What a loader needs to know about one file."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

_Record = TypeVar("_Record", bound=tuple[Any, ...])
Defect = Literal[
    "absent",  # no such file, or a link that leads nowhere
    "unreadable",  # permissions, or an I/O error
    "special-file",  # a folder, FIFO, socket or device
    "empty",
    "truncated",
    "corrupt",
    "too-large",  # over one of the limits in docs/limits.md
    "linker-script",
    "lfs-pointer",
    "text",
    "mach-o",
    "pe",
    "not-a-binary",
]


class BadBinary(Exception):
    """A file cannot be read as a binary. `detail` completes the sentence "the file ..."."""

    def __init__(self, defect: Defect, detail: str) -> None:
        super().__init__(detail)
        self.defect: Defect = defect
        self.detail = detail


class BadPe(BadBinary):
    """A damaged Windows binary. To another system's loader it is just a Windows binary."""


class Import(NamedTuple):
    """A symbol that must be found for a binary to load. Weak references are left out."""

    name: str
    version: str | None = None
    library: str | None = None  # the library that the version record names; in PE, the DLL


class VersionNeed(NamedTuple):
    """A version that `library` must define. Weak requirements are left out."""

    library: str
    version: str


def as_records(kind: type[_Record], rows: Iterable[Iterable[object]]) -> Iterator[_Record]:
    """Turn plain tuples into named ones, several times as fast as `_make` does."""
    return map(tuple.__new__, itertools.repeat(kind), rows)


class SymbolTable(Protocol):
    """A binary's dynamic symbols, read on demand. Damage found late raises `BadBinary`."""

    def imports(self) -> Sequence[Import]:
        """Return the undefined symbols that a relocation refers to, in table order."""

    def defines(self, name: str, version: str | None = None) -> bool:
        """Return whether the loader would bind a reference to `name` here."""

    def names(self) -> bytes:
        """Return NUL-separated strings, among them the exported names."""

    def exports(self) -> list[str]:
        """Return every exported name. This is slow, so a scan calls `defines` instead."""

    def uses_static_tls(self) -> bool:
        """Return whether it finds its own thread-local data by a fixed offset (initial-exec)."""

    def release(self) -> None:
        """Give back memory. The table stays usable."""


@dataclass(frozen=True, eq=False)
class Binary:
    """One executable or shared library. Each file is read once, so it equals only itself."""

    path: str
    symbols: SymbolTable = field(repr=False)
    machine: str  # as `uname -m` spells it, which also tells the word size and byte order
    kind: Literal["library", "program", "object", "other"] = "library"
    format: Literal["elf", "pe"] = "elf"
    os_abi: str | None = None  # set where the header names a system other than Linux
    interpreter: str | None = None
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()  # empty where there is a RUNPATH, which replaces it
    runpath: tuple[str, ...] | None = None
    version_needs: tuple[VersionNeed, ...] = ()
    versions: frozenset[str] = frozenset()  # those it defines, the base entry included
    flags: frozenset[Literal["execstack", "noopen", "nodeflib"]] = frozenset()
    tls_size: int = 0
    max_page_size: int = 1 << 30  # the largest page at which its segments can be mapped
    isa_level: int = 0  # 2 to 4 where a note asks for x86-64-v2 to v4
    delay_loaded: tuple[str, ...] = ()  # DLLs that it loads at the first call into them
    linker: tuple[int, int] | None = None  # of a PE file: (14, 40) for MSVC 14.40
    copy: str | None = None  # where the host keeps it, if `path` is another machine's

    @property
    def file(self) -> str:
        """The path by which the host opens it."""
        return self.copy or self.path

    def mentions(self, part: bytes) -> bool:
        """Return whether `part` occurs in `symbols.names()`, without holding all of those."""
        search = getattr(self.symbols, "mentions", None)
        return bool(search(part)) if search else part in self.symbols.names()

    def refers_to(self, name: str) -> bool:
        """Return whether it imports or defines this symbol. Damaged tables hold no symbol."""
        ask = getattr(self.symbols, "refers_to", None)
        if ask and (answer := ask(name)) is not None:
            return bool(answer)
        try:
            is_imported = any(symbol.name == name for symbol in self.symbols.imports())
            return is_imported or self.symbols.defines(name)
        except BadBinary:
            return False

    def exports_containing(self, fragment: str) -> Iterator[str]:
        """Yield the exported names that hold `fragment`, without walking the symbol table."""
        names, wanted = self.symbols.names(), fragment.encode("utf-8", "surrogateescape")
        at = names.find(wanted)
        while at >= 0:
            end = names.find(b"\0", at)
            end = len(names) if end < 0 else end
            name = names[names.rfind(b"\0", 0, at) + 1 : end].decode("utf-8", "surrogateescape")
            if self.symbols.defines(name):
                yield name
            at = names.find(wanted, end + 1)
