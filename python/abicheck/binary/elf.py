"""The ELF inspector. Like the loader, it follows program headers and never section headers."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from elftools.elf import enums
from elftools.elf.structs import ELFStructs

from abicheck.binary import elf_spec as spec
from abicheck.binary import limits
from abicheck.binary.elf_facts import Facts, Segment
from abicheck.binary.elf_symbols import ElfSymbols, Versions
from abicheck.binary.image import Image, Strings
from abicheck.binary.model import BadBinary

_STRING_TAGS = (spec.DT_NEEDED, spec.DT_FILTER, spec.DT_SONAME, spec.DT_RPATH, spec.DT_RUNPATH)
_ADDRESS_TAGS = (
    spec.DT_STRTAB,
    spec.DT_SYMTAB,
    spec.DT_HASH,
    spec.DT_GNU_HASH,
    spec.DT_RELA,
    spec.DT_REL,
    spec.DT_JMPREL,
    spec.DT_VERSYM,
    spec.DT_VERDEF,
    spec.DT_VERNEED,
)
_OUTSIDE = -(1 << 65)  # an offset that no index brings back inside the file
_BITS = {1: 32, 2: 64}
_HEADER_SIZES = {32: 52, 64: 64}


def inspect(path: str, size: int) -> tuple[Facts, ElfSymbols]:
    """Read a file of this size that starts with the ELF magic number."""
    image = Image(path, size)
    ident = _leading(image, 0, 16)
    if ident[4] not in _BITS or ident[5] not in (1, 2) or ident[6] != 1 or any(ident[9:]):
        raise BadBinary("corrupt", "has an invalid ELF header")
    try:
        return _Inspector(image, _BITS[ident[4]], little_endian=ident[5] == 1).run(ident[7])
    finally:
        image.release()


def _leading(image: Image, offset: int, size: int) -> bytes:
    if offset + size > image.size:
        raise BadBinary("truncated", f"ends after {image.size:,} bytes, inside its ELF headers")
    return image.record(offset, size)


@functools.cache
def _structs(bits: int, *, little_endian: bool) -> Any:
    structs: Any = ELFStructs(little_endian=little_endian, elfclass=bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


def _number(names: Any, value: str | int) -> int:
    """Return the number behind a value that pyelftools may have replaced by its name."""
    return value if isinstance(value, int) else int(names[value])


class _Inspector:
    def __init__(self, image: Image, bits: int, *, little_endian: bool) -> None:
        self._image = image
        self._bits = bits
        self._little_endian = little_endian
        self._structs = _structs(bits, little_endian=little_endian)
        self._version_records = 0

    def run(self, os_abi: int) -> tuple[Facts, ElfSymbols]:
        header = self._structs.Elf_Ehdr.parse(_leading(self._image, 0, _HEADER_SIZES[self._bits]))
        facts = Facts(
            self._bits,
            self._little_endian,
            os_abi,
            _number(enums.ENUM_E_TYPE, header.e_type),
            _number(enums.ENUM_E_MACHINE, header.e_machine),
        )
        if facts.type not in (spec.ET_EXEC, spec.ET_DYN):
            return facts, ElfSymbols(self._image, facts, {}, {})
        if header.e_version != "EV_CURRENT":
            raise BadBinary("corrupt", "has an invalid ELF header")

        segments = self._segments(header)
        entries = self._dynamic(segments, required=facts.type == spec.ET_DYN)
        tags = dict(entries)
        for tag in tags.keys() & _ADDRESS_TAGS:
            tags[tag] = _offset(segments, tags[tag])
        strings = Strings(self._image, tags.get(spec.DT_STRTAB, _OUTSIDE))
        versions: Versions = {}
        facts = facts._replace(
            segments=segments,
            interpreter=self._interpreter(segments),
            notes=self._notes(segments),
            strings=[(tag, strings[value]) for tag, value in entries if tag in _STRING_TAGS],
            flags_1=tags.get(spec.DT_FLAGS_1, 0),
            version_needs=list(self._needs(tags.get(spec.DT_VERNEED), strings, versions)),
            versions=list(self._definitions(tags.get(spec.DT_VERDEF), strings, versions)),
        )
        return facts, ElfSymbols(self._image, facts, tags, versions)

    def _parse(self, layout: Any, offset: int) -> Any:
        return layout.parse(self._image.record(offset, layout.sizeof()))

    def _segments(self, header: Any) -> list[Segment]:
        size = self._structs.Elf_Phdr.sizeof()
        if header.e_phentsize != size:
            raise BadBinary("corrupt", "has program headers of the wrong size")
        limits.check(header.e_phnum, limits.PROGRAM_HEADERS, "program headers")
        segments = []
        for index in range(header.e_phnum):
            data = _leading(self._image, header.e_phoff + index * size, size)
            p = self._structs.Elf_Phdr.parse(data)
            kind = _number(enums.ENUM_P_TYPE_BASE, p.p_type)
            segments.append(
                Segment(kind, p.p_flags, p.p_offset, p.p_vaddr, p.p_filesz, p.p_memsz, p.p_align)
            )
        ends = [s.offset + s.file_size for s in segments if s.type == spec.PT_LOAD and s.file_size]
        if not ends:
            raise BadBinary("corrupt", "has no loadable segments")
        if max(ends) > self._image.size:
            raise BadBinary(
                "truncated", f"has {self._image.size:,} bytes, but its segments need {max(ends):,}"
            )
        return segments

    def _dynamic(self, segments: Sequence[Segment], *, required: bool) -> list[tuple[int, int]]:
        found = [s for s in segments if s.type == spec.PT_DYNAMIC and s.file_size]
        if not found:
            if required:
                raise BadBinary("corrupt", "has no dynamic section")
            return []
        start, size = _offset(segments, found[-1].address), self._bits // 4
        entries: list[tuple[int, int]] = []
        while True:
            entry = self._parse(self._structs.Elf_Dyn, start + len(entries) * size)
            tag = _number(enums.ENUM_D_TAG, entry.d_tag)
            if tag == spec.DT_NULL:
                break
            entries.append((tag, entry.d_val))
            limits.check(len(entries), limits.DYNAMIC_TAGS, "dynamic tags")
        if not {spec.DT_STRTAB, spec.DT_SYMTAB} <= dict(entries).keys():
            raise BadBinary("corrupt", "has a dynamic section without a symbol table")
        return entries

    def _interpreter(self, segments: Sequence[Segment]) -> str | None:
        for segment in segments:
            if segment.type == spec.PT_INTERP and segment.file_size:
                return Strings(self._image, segment.offset)[0]
        return None

    def _notes(self, segments: Sequence[Segment]) -> list[bytes]:
        return [
            self._image.record(s.offset, s.file_size)
            for s in segments
            if (s.type, s.alignment) == (spec.PT_NOTE, 8)
            and 0 < s.file_size <= limits.NOTE_BYTES
            and s.offset + s.file_size <= self._image.size
        ]

    def _linked(self, layout: Any, offset: int | None, link: str) -> Iterator[tuple[int, Any]]:
        """Follow the links between version records. Like the loader, ignore their stated count."""
        while offset is not None:
            self._version_records += 1
            limits.check(self._version_records, limits.VERSION_RECORDS, "version records")
            record = self._parse(layout, offset)
            yield offset, record
            offset = offset + record[link] if record[link] else None

    def _needs(
        self, start: int | None, strings: Strings, versions: Versions
    ) -> Iterator[tuple[str, str]]:
        for offset, need in self._linked(self._structs.Elf_Verneed, start, "vn_next"):
            if offset == start and need.vn_version != 1:
                raise BadBinary("corrupt", "has version records of an unknown format")
            for _, aux in self._linked(self._structs.Elf_Vernaux, offset + need.vn_aux, "vna_next"):
                library, version = strings[need.vn_file], strings[aux.vna_name]
                versions[aux.vna_other & spec.VERSYM_INDEX] = (version, library)
                if not aux.vna_flags & spec.VER_FLG_WEAK:
                    yield library, version

    def _definitions(
        self, start: int | None, strings: Strings, versions: Versions
    ) -> Iterator[str]:
        for offset, record in self._linked(self._structs.Elf_Verdef, start, "vd_next"):
            name = strings[self._parse(self._structs.Elf_Verdaux, offset + record.vd_aux).vda_name]
            if not record.vd_flags & spec.VER_FLG_BASE:
                versions[record.vd_ndx & spec.VERSYM_INDEX] = (name, None)
            yield name


def _offset(segments: Sequence[Segment], address: int) -> int:
    """Return the file offset of an address. A later segment is mapped over an earlier one."""
    for segment in reversed(segments):
        if segment.type == spec.PT_LOAD and 0 <= address - segment.address < segment.file_size:
            return segment.offset + address - segment.address
    return _OUTSIDE
