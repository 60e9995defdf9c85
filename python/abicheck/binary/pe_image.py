"""A PE file's headers and version resource, through pefile, and its bytes by address."""

import contextlib
import mmap
from collections.abc import Iterator
from typing import Any, NamedTuple

import pefile

from abicheck.binary import limits
from abicheck.binary.model import BadBinary, BadPe
from abicheck.system.files import open_regular

EXPORTS, IMPORTS, RESOURCES, DELAY_IMPORTS = 0, 1, 2, 13  # indexes of the data directories
_MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64", 0x14C: "i686", 0x1C4: "armv7l", 0x200: "ia64"}
_DOS_HEADER_BYTES = 64
_USUAL_HEADER_BYTES = 1024
_IS_DLL = 0x2000
_PE32_PLUS = 0x20B


class Section(NamedTuple):
    name: str
    address: int
    offset: int
    size: int  # of the part that is both in the file and mapped


class Layout(NamedTuple):
    machine: str
    is_dll: bool
    is_64_bit: bool
    linker: tuple[int, int]
    sections: tuple[Section, ...]
    directories: tuple[tuple[int, int], ...]  # address and size

    def directory(self, index: int) -> tuple[int, int]:
        return self.directories[index] if index < len(self.directories) else (0, 0)


class Image:
    """The file's bytes, by the addresses that its tables use."""

    def __init__(self, data: mmap.mmap, layout: Layout) -> None:
        self._data = data
        self.layout = layout
        self._string_bytes = 0

    def _span(self, address: int, what: str) -> tuple[int, int]:
        for _, start, offset, size in self.layout.sections:
            if start <= address < start + size:
                return offset + address - start, offset + size
        raise BadPe("corrupt", f"has {what} outside its sections")

    def read(self, address: int, size: int, what: str) -> bytes:
        if size == 0:
            return b""
        at, end = self._span(address, what)
        if at + size > min(end, len(self._data)):
            raise BadPe("corrupt", f"has {what} that reaches past its section")
        return self._data[at : at + size]

    def string(self, address: int, what: str) -> str:
        at, end = self._span(address, what)
        stop = self._data.find(b"\0", at, min(end, at + limits.NAME_BYTES))
        if stop < 0:
            raise BadPe("corrupt", f"has {what} with no end")
        self._string_bytes += stop - at
        limits.check(self._string_bytes, limits.STRING_BYTES, "bytes of names")
        return self._data[at:stop].decode("utf-8", "surrogateescape")


@contextlib.contextmanager
def mapped(path: str) -> Iterator[mmap.mmap]:
    """Map the file. Keep the mapping briefly, as Windows does not let a mapped file be replaced."""
    try:
        with open_regular(path) as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError) as error:
        raise BadBinary("unreadable", f"cannot be read: {error}") from error
    with data:
        yield data


def _parse(data: mmap.mmap) -> Any:
    try:
        return pefile.PE(data=data, fast_load=True)
    except Exception as error:  # on damaged input pefile raises more than its own error
        signature_at = int.from_bytes(data[0x3C:_DOS_HEADER_BYTES], "little")
        if len(data) < _USUAL_HEADER_BYTES and signature_at < _USUAL_HEADER_BYTES:
            raise BadPe("truncated", "ends inside its PE headers") from error
        raise BadPe(
            "corrupt", "starts like a Windows binary, but has no valid PE headers"
        ) from error


def read_layout(data: mmap.mmap) -> Layout:
    pe = _parse(data)
    header, optional = pe.FILE_HEADER, pe.OPTIONAL_HEADER
    stored = [section for section in pe.sections if section.SizeOfRawData]
    ends = (section.PointerToRawData + section.SizeOfRawData for section in stored)
    if (size := max([optional.SizeOfHeaders, *ends])) > len(data):
        raise BadPe("truncated", f"is cut short: it has {len(data):,} of {size:,} bytes")
    if len(pe.sections) != header.NumberOfSections:  # pefile stops at a section that it rejects
        raise BadPe("corrupt", "has a damaged section table")
    limits.check(len(pe.sections), limits.PE_SECTIONS, "sections")
    return Layout(
        machine=_MACHINES.get(header.Machine, f"machine {header.Machine:#x}"),
        is_dll=bool(header.Characteristics & _IS_DLL),
        is_64_bit=optional.Magic == _PE32_PLUS,
        linker=(optional.MajorLinkerVersion, optional.MinorLinkerVersion),
        sections=tuple(map(_section, stored)),
        directories=tuple((d.VirtualAddress, d.Size) for d in optional.DATA_DIRECTORY),
    )


def _section(entry: Any) -> Section:
    name = entry.Name.rstrip(b"\0").decode("utf-8", "replace")
    size = min(entry.SizeOfRawData, entry.Misc_VirtualSize or entry.SizeOfRawData)
    return Section(name, entry.VirtualAddress, entry.PointerToRawData, size)


def file_version(path: str) -> tuple[int, ...] | None:
    """Read the version resource. The loader never reads it, so damage there just gives None."""
    try:
        with mapped(path) as data:
            pe = _parse(data)
            pe.parse_data_directories([RESOURCES])
            info = pe.VS_FIXEDFILEINFO[0]
            return (*divmod(info.FileVersionMS, 1 << 16), *divmod(info.FileVersionLS, 1 << 16))
    except Exception:  # noqa: BLE001 - as in `_parse`; without the resource, AttributeError
        return None
