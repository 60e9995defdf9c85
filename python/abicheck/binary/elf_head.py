"""Makes a small stand-in for a library from its first bytes alone.

Linkers put the symbols, their names and versions, and the relocations at the start of a file. The
dynamic section, which says where each is, lies near the end, and a compressed file can be read
only from its start. So each table is recognised by its shape, and a new dynamic section is written
for them. Where anything is in doubt there is no stand-in, and the caller reads the whole file.
"""

import contextlib
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from abicheck.binary import elf_spec as spec
from abicheck.binary import limits
from abicheck.binary.elf_facts import Segment

MOST_BYTES = 1 << 28  # The tables of libtorch_cpu.so take about a tenth of this.
_IDENT = spec.MAGIC + b"\2\1\1"  # It has 64 bits and is little-endian.
_HEADER_SIZE = 64
_SEGMENT = struct.Struct("<IIQQ8xQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QII8x")
_DT_SYMENT, _DT_RELAENT = 11, 9
# These are the types of the relocations in a library. The first of each is the one for a call.
_RELOCATION_TYPES = {
    spec.EM_X86_64: (7, 1, 2, 6, 8, 10, 16, 17, 18, 32, 33, 36, 37),
    spec.EM_AARCH64: (1026, 257, 1025, 1027, 1028, 1029, 1030, 1031, 1032),
}
_MOST_PADDING = 4096  # CMake blanks the build's search path, which leaves zeros between tables.
_LIBRARY_NAME = rb"[^:$]+\.so(\.[\w.]+)?"


class _Doubt(Exception):
    """The bytes are not surely what they were taken for."""


def stand_in(blocks: Iterable[bytes], name: str) -> bytes | None:
    """Return a library with the same imports, exports, versions and needs, and with no code.

    `blocks` are the bytes of the file called `name`, and no more of them are taken than needed.
    Whether a search path was an RPATH or a RUNPATH cannot be seen, so it becomes an RPATH.
    """
    try:
        head = _Head(iter(blocks))
        head.find_tables()
        return head.rebuilt(name.encode("utf-8", "surrogateescape"))
    except _Doubt:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise _Doubt


class _Head:
    """Each recogniser takes an offset, and returns where its table ends or raises `_Doubt`."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._data = blocks, bytearray()
        self._tags: dict[int, int] = {}
        self._symbols: list[tuple[int, ...]] = []
        self._hashed: list[int] = []  # The number of symbols according to each hash table.
        self._version_names: set[int] = set()  # These three hold offsets into the string table.
        self._versioned_needs: set[int] = set()
        self._soname: int | None = None
        self._limit = MOST_BYTES
        ident, kind, machine, start, size, count = self._unpack("<7s9xHH12xQ14xHH", 0)
        _require((ident, kind, start, size) == (_IDENT, spec.ET_DYN, _HEADER_SIZE, _SEGMENT.size))
        _require(machine in _RELOCATION_TYPES and count <= limits.PROGRAM_HEADERS)
        self._types = _RELOCATION_TYPES[machine]
        rows = _SEGMENT.iter_unpack(self._bytes(start, count * size))
        self._segments = [Segment(*row) for row in rows]
        self._loads = [segment for segment in self._segments if segment.type == spec.PT_LOAD]
        _require(self._loads and self._loads[0].offset == self._loads[0].address == 0)
        _require(all(segment.type != spec.PT_INTERP for segment in self._segments))
        # A linker ends with zero-filled data. After it, patchelf adds a segment for changed tables.
        _require(self._loads[-1].memory_size > self._loads[-1].file_size)
        self._limit = min(self._loads[0].file_size, MOST_BYTES)
        self._top = self._loads[-1].address + self._loads[-1].memory_size
        self._end = start + count * size
        for note in sorted(s for s in self._segments if s.type == spec.PT_NOTE):
            if note.offset < self._end + _MOST_PADDING:
                self._end = max(self._end, note.offset + note.file_size)

    def find_tables(self) -> None:
        """Walk from table to table. GNU ld, gold and lld each have an order of their own."""
        recognisers = {
            spec.DT_GNU_HASH: (8, self._gnu_hash),
            spec.DT_HASH: (4, self._sysv_hash),
            spec.DT_SYMTAB: (8, self._symbol_table),
            spec.DT_STRTAB: (1, self._string_table),
            spec.DT_VERSYM: (2, self._versions),
            spec.DT_RELA: (8, self._relocations),
        }
        while spec.DT_RELA not in self._tags:
            self._next_table({tag: r for tag, r in recognisers.items() if tag not in self._tags})
        _require(self._hashed and set(self._hashed) <= {0, len(self._symbols)})

    def _next_table(self, recognisers: dict[int, tuple[int, Callable[[int], int]]]) -> None:
        for at in range(self._end, self._end + _MOST_PADDING):
            for tag, (alignment, recognise) in recognisers.items():
                if at % alignment == 0:
                    with contextlib.suppress(_Doubt):
                        self._end = recognise(at)
                        self._tags[tag] = at
                        return
            _require(self._bytes(at, 1) == b"\0")
        raise _Doubt

    def _bytes(self, at: int, size: int) -> bytes:
        _require(at + size <= self._limit)
        while len(self._data) < at + size:
            _require(block := next(self._blocks, b""))
            self._data += block
        return bytes(self._data[at : at + size])

    def _unpack(self, layout: str, at: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self._bytes(at, struct.calcsize(layout)))

    def _rows(self, layout: struct.Struct, at: int) -> Iterator[tuple[int, ...]]:
        while count := min((self._limit - at) // layout.size, 256):
            yield from layout.iter_unpack(self._bytes(at, count * layout.size))
            at += count * layout.size

    def _gnu_hash(self, at: int) -> int:
        buckets, bias, words, shift = self._unpack("<4I", at)
        _require(0 < buckets <= limits.REFERENCES and 0 < bias <= limits.REFERENCES and shift < 32)
        _require(0 < words <= limits.REFERENCES and not words & (words - 1))
        _require(words <= 64 * buckets)
        at += 16 + 8 * words
        firsts = list(filter(None, self._unpack(f"<{buckets}I", at)))
        at += 4 * buckets
        _require(firsts and firsts[0] == bias and firsts == sorted(set(firsts)))
        last = firsts[-1]
        while not self._unpack("<I", at + 4 * (last - bias))[0] & 1:
            last += 1
        self._hashed.append(last + 1)
        return int(at + 4 * (last + 1 - bias))

    def _sysv_hash(self, at: int) -> int:
        buckets, count = self._unpack("<II", at)
        _require(0 < buckets <= 4 * count and count <= limits.REFERENCES)
        _require(not self._symbols or count == len(self._symbols))
        _require(max(self._unpack(f"<{min(buckets + count, 64)}I", at + 8)) < count)
        linked = list(filter(None, self._unpack(f"<{buckets + count}I", at + 8)))
        _require(linked and max(linked) < count and len(set(linked)) == len(linked))
        self._hashed.append(count)
        return int(at + 8 + 4 * (buckets + count))

    def _symbol_table(self, at: int) -> int:
        _require(not any(self._bytes(at, _SYMBOL.size)))
        symbols: list[tuple[int, ...]] = [(0,) * 6]
        for row in self._rows(_SYMBOL, at + _SYMBOL.size):
            name, info, other, section, value, size = row
            is_known = info >> 4 in (0, 1, 2, 10) and info & 15 <= 10 and not other & 0x7C
            is_placed = max(value, size) <= self._top or (section == spec.SHN_ABS and not size)
            if not (is_known and is_placed and name < MOST_BYTES and (name or section)):
                break
            symbols.append(row)
        _require(len(symbols) > 1)
        self._symbols = symbols
        return at + len(symbols) * _SYMBOL.size

    def _string_table(self, at: int) -> int:
        _require(self._symbols and re.fullmatch(rb"\0[!-~]", self._bytes(at, 2)))
        size = max(symbol[0] for symbol in self._symbols)
        _require(not re.search(rb"[\x01-\x1f]", self._bytes(at, size)))
        rest = self._bytes(at + size, min(1 << 16, self._limit - at - size))
        # After the last symbol's name come those of libraries and versions. A shorter run of
        # letters is the start of the next table.
        last = re.match(rb"[^\0-\x1f]+\0(?:\0*[ -~]{4,}\0)*", rest)
        if last is None:
            raise _Doubt
        self._tags[spec.DT_STRSZ] = size + last.end()
        return at + size + last.end()

    def _versions(self, at: int) -> int:
        """Recognise each symbol's version number, and the definitions and needs that follow."""
        _require(self._symbols and not any(self._bytes(at, 2)))
        end = at + 2 * len(self._symbols)
        _require(any(self._bytes(end - 2, 2)))  # If it is zero, the table may start later.
        tags: dict[int, int] = {}
        defined: dict[int, int] = {}  # These two map a version's number to its name.
        needed: dict[int, int] = {}
        libraries: set[int] = set()
        if self._unpack("<HHH", start := self._past_padding(end)) == (1, spec.VER_FLG_BASE, 1):
            tags[spec.DT_VERDEF] = start
            for record, (_, _, number, count, _, first, _) in self._chain("<4H3I", start):
                defined[number] = self._unpack("<I", record + first)[0]
                end = max(end, record + first + 8 * count)
        with contextlib.suppress(_Doubt):
            start = self._past_padding(end)
            needed, libraries, end = self._needs(start)
            tags[spec.DT_VERNEED] = start
        _require(tags)
        numbers = self._unpack(f"<{len(self._symbols)}H", at)
        for number, (_, info, _, section, _, _) in zip(numbers, self._symbols, strict=True):
            is_bare = number == 1 or (number == 0 and not (section and info >> 4))
            _require(is_bare or number & spec.VERSYM_INDEX in (defined if section else needed))
        self._soname = defined.get(1)  # The first definition is named after the library itself.
        self._version_names = {*defined.values(), *needed.values()}
        self._versioned_needs = libraries
        self._tags |= tags
        return end

    def _needs(self, start: int) -> tuple[dict[int, int], set[int], int]:
        needed: dict[int, int] = {}
        libraries, end = set(), start
        for record, (form, count, library, first, _) in self._chain("<HHIII", start):
            _require(form == 1 and count and first % 16 == 0 < first <= 16 * limits.VERSION_RECORDS)
            versions = list(self._chain("<IHHII", record + first))
            _require(len(versions) == count)
            needed |= {number & spec.VERSYM_INDEX: name for _, (_, _, number, name, _) in versions}
            libraries.add(library)
            end = max(end, versions[-1][0] + 16)
        return needed, libraries, end

    def _past_padding(self, at: int) -> int:
        padding = next((n for n, byte in enumerate(self._bytes(at, 8)) if byte), 0)
        _require((at + padding) % 4 == 0)
        return at + padding

    def _chain(self, layout: str, at: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Yield records whose last field is the distance to the next one."""
        for _ in range(limits.VERSION_RECORDS):
            yield at, (record := self._unpack(layout, at))
            if not record[-1]:
                return
            _require(record[-1] <= 16 * limits.VERSION_RECORDS)
            at += record[-1]
        raise _Doubt

    def _relocations(self, at: int) -> int:
        """Recognise the relocations for data and for calls, which adjoin, as one table."""
        _require(spec.DT_STRTAB in self._tags)
        count, used, kinds = 0, set(), set()
        for place, kind, symbol in self._rows(_RELOCATION, at):
            is_real = kind in self._types and place < self._top and symbol < len(self._symbols)
            if not is_real and (place or kind or symbol or not count):  # A spare row is all zeros.
                break
            count += 1
            used.add(symbol)
            kinds.add(kind)
        end = at + count * _RELOCATION.size
        imports = (
            number
            for number, (_, info, _, section, _, _) in enumerate(self._symbols)
            if section == spec.SHN_UNDEF and info >> 4 == spec.STB_GLOBAL
        )
        # Those for calls come last. Without them, the table may go on beyond something else.
        _require(count and (self._types[0] in kinds or end == self._limit or used >= {*imports}))
        self._tags[spec.DT_RELASZ] = end - at
        return end

    def _string_tags(self, own_name: bytes) -> list[tuple[int, int]]:
        """Return the dynamic tags for the strings that no symbol or version uses."""
        table = self._bytes(self._tags[spec.DT_STRTAB], self._tags[spec.DT_STRSZ])
        taken = {symbol[0] for symbol in self._symbols} | self._version_names
        _require(max(taken | self._versioned_needs) < len(table))
        strings = re.finditer(rb"[^\0]+", table)
        left = {found.start(): found[0] for found in strings if found.start() not in taken}
        plain = [at for at, text in left.items() if re.fullmatch(_LIBRARY_NAME, text)]
        libraries = sorted({*plain, *self._versioned_needs})  # NVIDIA's versions have such names.
        paths = [at for at in left if at not in libraries]
        _require(len(paths) <= 1 and all(re.search(rb"[/$]", left[at]) for at in paths))
        unversioned = [at for at in libraries if at not in self._versioned_needs]
        stem = own_name.partition(b".so")[0]
        alike = [at for at in unversioned if left[at].partition(b".so")[0] == stem]
        own = [self._soname] if self._soname else alike
        _require(len(own) <= 1)
        if not own and libraries and libraries[-1] in unversioned:
            # A file's own name follows those that it needs, so the last could be either. It is
            # taken for a need only in a Python module that has no C library to end its list.
            is_module = not own_name.startswith(b"lib") and left[libraries[-1]].startswith(b"lib")
            _require(is_module and not self._versioned_needs)
        tags = [(spec.DT_NEEDED, at) for at in libraries if at not in own]
        tags += [(spec.DT_SONAME, at) for at in own]
        return tags + [(spec.DT_RPATH, at) for at in paths]

    def rebuilt(self, name: bytes) -> bytes:
        """Return the head as it is, followed by new dynamic tags and new program headers."""
        tags = [*self._string_tags(name), *self._tags.items()]
        tags += [(_DT_SYMENT, _SYMBOL.size), (_DT_RELAENT, _RELOCATION.size), (spec.DT_NULL, 0)]
        dynamic = b"".join(struct.pack("<QQ", *tag) for tag in tags)
        start = self._end
        kept = [
            segment
            for segment in self._segments
            if segment.type in (spec.PT_TLS, spec.PT_GNU_STACK)
            or (segment.type == spec.PT_NOTE and segment.offset + segment.file_size <= start)
        ]
        size = start + len(dynamic) + (len(kept) + 2) * _SEGMENT.size
        segments = [
            self._loads[0]._replace(file_size=size, memory_size=size),
            Segment(spec.PT_DYNAMIC, 4, start, start, len(dynamic), len(dynamic), 8),
            *kept,
        ]
        image = self._data[:start] + dynamic + b"".join(_SEGMENT.pack(*s) for s in segments)
        struct.pack_into("<QQ", image, 32, start + len(dynamic), 0)  # There are no sections.
        struct.pack_into("<4H", image, 56, len(segments), 0, 0, 0)
        return bytes(image)
