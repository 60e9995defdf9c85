"""A PE file's import and export tables (Microsoft's "PE Format", .idata and .edata).

They are read directly. pefile builds several objects for each entry, which for torch_cpu.dll takes
most of a scan's time. With its default limits it cuts that file's tables short without an error,
and even with them raised it drops damaged entries in silence. The tests check that both readers
agree on undamaged files.
"""

import itertools
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck.binary import limits
from abicheck.binary.model import BadPe, Import
from abicheck.binary.pe_image import DELAY_IMPORTS, EXPORTS, IMPORTS, Image, Layout, mapped

_IMPORT = struct.Struct("<I8xII")  # lookup table, name, address table
_DELAY_IMPORT = struct.Struct("<II8xI12x")  # attributes, name, lookup table
# First ordinal, counts of addresses and of names, then the tables of addresses, names and indexes.
_EXPORT = struct.Struct("<16xIIIIII")


class Dependency(NamedTuple):
    name: str
    table: int  # the address of its lookup table


class _Exports(NamedTuple):
    first_ordinal: int
    addresses: Sequence[int]
    indexes: dict[str, int]  # by name, into `addresses`
    forwarders: dict[int, str]  # by index: "dll.name" or "dll.#12"


def dependencies(image: Image, directory: int) -> tuple[Dependency, ...]:
    """Return the DLLs that a directory lists. `directory` is IMPORTS or DELAY_IMPORTS."""
    start, _ = image.layout.directory(directory)
    record = _IMPORT if directory == IMPORTS else _DELAY_IMPORT
    found: list[Dependency] = []
    for at in itertools.count(start, record.size) if start else ():
        first, name, last = record.unpack(image.read(at, record.size, "an import table"))
        if not name or not last:
            break
        table = first or last
        if directory == DELAY_IMPORTS:
            if not first & 1:
                break  # Visual C++ 6 wrote absolute addresses; the loader reads none of this
            table = last
        found.append(Dependency(image.string(name, "the name of a DLL"), table))
        limits.check(len(found), limits.PE_DLLS, "imported DLLs")
    return tuple(found)


class PeSymbols:
    """The `SymbolTable` of a PE file. An import by ordinal has a name like "#12"."""

    def __init__(
        self, path: str, layout: Layout, needed: Sequence[Dependency], delayed: Sequence[Dependency]
    ) -> None:
        self._path = path
        self._layout = layout
        self._needed = needed
        self._delayed = delayed

    def imports(self) -> Sequence[Import]:
        return self._imports

    def delay_imports(self) -> Sequence[Import]:
        return self._read_imports(self._delayed)

    def exports(self) -> list[str]:
        return list(self._exports.indexes)

    def defines(self, name: str, version: str | None = None) -> bool:  # noqa: ARG002 - ELF only
        return self._index(name) is not None

    def forwarded(self, name: str) -> Import | None:
        """Return the export of another DLL to which this export is forwarded, if it is."""
        index = self._index(name)
        if index is None or index not in self._exports.forwarders:
            return None
        library, _, target = self._exports.forwarders[index].rpartition(".")
        return Import(target, None, library if "." in library else f"{library}.dll")

    def names(self) -> bytes:
        return self._names

    def uses_static_tls(self) -> bool:
        return False

    def release(self) -> None:
        for table in ("_imports", "_exports", "_names"):
            vars(self).pop(table, None)

    def _index(self, name: str) -> int | None:
        first, addresses, indexes, _ = self._exports
        index = indexes.get(name)
        if index is None and name[:1] == "#" and name[1:].isdecimal() and len(name) < 8:
            index = int(name[1:]) - first
        is_there = index is not None and 0 <= index < len(addresses) and addresses[index]
        return index if is_there else None

    @cached_property
    def _names(self) -> bytes:
        names = ["", *self._exports.indexes, *(symbol.name for symbol in self._imports), ""]
        return "\0".join(names).encode("utf-8", "surrogateescape")

    @cached_property
    def _imports(self) -> list[Import]:
        return self._read_imports(self._needed)

    def _read_imports(self, dlls: Sequence[Dependency]) -> list[Import]:
        found = []
        with mapped(self._path) as data:
            image = Image(data, self._layout)
            for dll in dlls:
                for name in _imported_names(image, dll.table):
                    found.append(Import(name, None, dll.name))
                    limits.check(len(found), limits.IMPORTS, "imports")
        return found

    @cached_property
    def _exports(self) -> _Exports:
        start, size = self._layout.directory(EXPORTS)
        if not start:
            return _Exports(0, (), {}, {})
        with mapped(self._path) as data:
            return _read_exports(Image(data, self._layout), start, size)


def _imported_names(image: Image, table: int) -> Iterator[str]:
    width = 8 if image.layout.is_64_bit else 4
    for at in itertools.count(table, width):
        entry = int.from_bytes(image.read(at, width, "an import table"), "little")
        if not entry:
            return
        by_ordinal = entry >> (8 * width - 1)
        yield f"#{entry & 0xFFFF}" if by_ordinal else image.string(entry + 2, "an imported name")


def _read_exports(image: Image, start: int, size: int) -> _Exports:
    def array(address: int, count: int, code: str) -> tuple[int, ...]:
        limits.check(count, limits.PE_EXPORTS, "exports")
        layout = struct.Struct(f"<{count}{code}")
        return layout.unpack(image.read(address, layout.size, "an export table"))

    head = _EXPORT.unpack(image.read(start, _EXPORT.size, "an export table"))
    first, count, named, addresses_at, names_at, indexes_at = head
    addresses, indexes = array(addresses_at, count, "I"), array(indexes_at, named, "H")
    if max(indexes, default=-1) >= count:
        raise BadPe("corrupt", "has an exported name that stands for no address")
    names = (image.string(at, "an exported name") for at in array(names_at, named, "I"))
    forwarders = {
        index: image.string(at, "a forwarded export")
        for index, at in enumerate(addresses)
        if start <= at < start + size
    }
    return _Exports(first, addresses, dict(zip(names, indexes, strict=True)), forwarders)
