"""Dynamic symbols, looked up as glibc does it. csrc/core/ has the same in C++.

These tables are read with `struct`: pyelftools takes 2 s to walk the symbols of
libtorch_cpu.so, and six times as long as this for a hash look-up.
"""

import array
import functools
import itertools
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence

from abicheck.binary import elf_spec as spec
from abicheck.binary import limits
from abicheck.binary.elf_facts import Facts
from abicheck.binary.image import Image, Strings
from abicheck.binary.model import BadBinary, Import

# A version index to its name and, for a required version, the library that should define it.
Versions = dict[int, tuple[str, str | None]]

_BINDABLE_TYPES = frozenset(
    (
        spec.STT_NOTYPE,
        spec.STT_OBJECT,
        spec.STT_FUNC,
        spec.STT_COMMON,
        spec.STT_TLS,
        spec.STT_GNU_IFUNC,
    )
)
_EXPORTED_BINDINGS = (spec.STB_GLOBAL, spec.STB_WEAK, spec.STB_GNU_UNIQUE)
_LOCAL_VISIBILITIES = (spec.STV_INTERNAL, spec.STV_HIDDEN)
_FIRST_LATER_VERSION = 3  # 0 and 1 mean no version, and 2 is the oldest
_RELOCATIONS_PER_READ = 1 << 16
_WORD_CODES = {32: "I", 64: "Q"}


class ElfSymbols:
    """The `SymbolTable` of an ELF file. In `tags`, addresses have become file offsets."""

    def __init__(
        self, image: Image, facts: Facts, tags: Mapping[int, int], versions: Versions
    ) -> None:
        self._image = image
        self._facts = facts
        self._tags = tags
        self._versions = versions
        order = "<" if facts.little_endian else ">"
        self._half = struct.Struct(order + "H")
        self._word = struct.Struct(order + "I")
        self._four_words = struct.Struct(order + "4I")
        self._entry = struct.Struct(order + {32: "II4xBBH", 64: "IBBHQ8x"}[facts.bits])
        self._gnu: tuple[int, int, int, Sequence[int]] | None = None
        self._imports: list[Import] | None = None

    def imports(self) -> Sequence[Import]:
        if self._imports is None:
            found = list(itertools.islice(self._read_imports(), limits.IMPORTS + 1))
            limits.check(len(found), limits.IMPORTS, "imports")
            self._imports = found
        return self._imports

    def defines(self, name: str, version: str | None = None) -> bool:
        """Return whether a reference to `name` would bind here, by glibc's `check_match`."""
        wanted = name.encode("utf-8", "surrogateescape")
        later_versions = []
        for index in self._candidates(wanted):
            name_at, info, other, section, value = self._symbol(index)
            kind = info & 0xF
            if (
                section == spec.SHN_UNDEF
                or (value == 0 and section != spec.SHN_ABS and kind != spec.STT_TLS)
                or kind not in _BINDABLE_TYPES
                or not self._image.has_string(self._tags[spec.DT_STRTAB] + name_at, wanted)
            ):
                continue
            exported = info >> 4 in _EXPORTED_BINDINGS and other & 3 not in _LOCAL_VISIBILITIES
            versym = self._versym(index)
            number, hidden = versym & spec.VERSYM_INDEX, versym & spec.VERSYM_HIDDEN
            if version is not None:
                defined = self._versions.get(number)
                if defined[0] == version if defined else not hidden:
                    return exported
            elif number < _FIRST_LATER_VERSION:
                return exported
            elif not hidden:
                later_versions.append(exported)
        return later_versions == [True]

    def names(self) -> bytes:
        if spec.DT_STRTAB not in self._tags:
            return b""
        size = self._tags.get(spec.DT_STRSZ, 0)
        limits.check(size, limits.TABLE_BYTES, "bytes in its string table")
        return self._image.read(self._tags[spec.DT_STRTAB], size)

    def exports(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.definitions()))

    def definitions(self) -> Iterator[tuple[str, str | None]]:
        """Yield each exported name with its version. A name may have several versions."""
        names = self.names()
        for index in range(1, self._symbol_count()):
            name_at, info, other, section, _ = self._symbol(index)
            is_visible = info >> 4 in _EXPORTED_BINDINGS and other & 3 not in _LOCAL_VISIBILITIES
            if section != spec.SHN_UNDEF and is_visible:
                name = names[name_at : names.find(b"\0", name_at)].decode(
                    "utf-8", "surrogateescape"
                )
                yield name, self._versions.get(self._versym(index) & spec.VERSYM_INDEX, (None,))[0]

    def _symbol_count(self) -> int:
        """Count the symbols by where the hash table's last chain ends, since no header tells."""
        if spec.DT_GNU_HASH not in self._tags:
            return self._word_at(self._tags[spec.DT_HASH], 1) if spec.DT_HASH in self._tags else 0
        table = self._tags[spec.DT_GNU_HASH]
        buckets, bias, _, bloom = self._gnu_header(table)
        table += 16 + len(bloom) * self._facts.bits // 8
        last = max((self._word_at(table, bucket) for bucket in range(buckets)), default=0)
        while last >= max(bias, 1) and not self._word_at(table, buckets + last - bias) & 1:
            last += 1
        return last + 1

    def uses_static_tls(self) -> bool:
        kinds = spec.STATIC_TLS_RELOCATIONS.get(self._facts.machine, ())
        return any(
            kind in kinds and (index == 0 or self._symbol(index)[3] != spec.SHN_UNDEF)
            for index, kind in self._references()
        )

    def release(self) -> None:
        """Give back memory. The table stays usable."""
        self._image.release()
        self._gnu = self._imports = None

    def _symbol(self, index: int) -> tuple[int, int, int, int, int]:
        """Return a symbol's st_name, st_info, st_other, st_shndx and st_value."""
        offset = self._tags[spec.DT_SYMTAB] + index * self._entry.size
        if self._facts.bits == 64:
            name, info, other, section, value = self._image.unpack(self._entry, offset)
        else:
            name, value, info, other, section = self._image.unpack(self._entry, offset)
        return name, info, other, section, value

    def _versym(self, index: int) -> int:
        if not self._versions or spec.DT_VERSYM not in self._tags:
            return 0
        return int(self._image.unpack(self._half, self._tags[spec.DT_VERSYM] + 2 * index)[0])

    def _word_at(self, table: int, index: int) -> int:
        return int(self._image.unpack(self._word, table + 4 * index)[0])

    def _native_words(self, offset: int, count: int) -> Sequence[int]:
        """Read `count` integers of the size of an address."""
        data = self._image.read(offset, count * self._facts.bits // 8)
        words = array.array(_WORD_CODES[self._facts.bits], data)
        if self._facts.little_endian != (sys.byteorder == "little"):
            words.byteswap()
        return words

    def _read_imports(self) -> Iterator[Import]:
        strings = Strings(self._image, self._tags.get(spec.DT_STRTAB, 0))
        for index in sorted({index for index, kind in self._references() if index and kind}):
            name, info, other, section, _ = self._symbol(index)
            if (
                section == spec.SHN_UNDEF
                and info >> 4 not in (spec.STB_LOCAL, spec.STB_WEAK)
                and other & 3 not in _LOCAL_VISIBILITIES
            ):
                number = self._versym(index) & spec.VERSYM_INDEX
                version, library = self._versions.get(number, (None, None))
                strings.charge(len(version or "") + len(library or ""))
                yield Import(strings[name], version, library)

    def _references(self) -> list[tuple[int, int]]:
        """Return each distinct pair of symbol index and type among the relocations."""
        tags, word = self._tags, self._facts.bits // 8
        plt_width = 2 if tags.get(spec.DT_PLTREL) == spec.DT_REL else 3
        infos: set[int] = set()
        for table, size, relative, width in (
            (spec.DT_RELA, spec.DT_RELASZ, tags.get(spec.DT_RELACOUNT, 0), 3),
            (spec.DT_REL, spec.DT_RELSZ, tags.get(spec.DT_RELCOUNT, 0), 2),
            (spec.DT_JMPREL, spec.DT_PLTRELSZ, 0, plt_width),
        ):
            count = tags.get(size, 0) // (width * word) if table in tags else 0
            limits.check(count - relative, limits.RELOCATIONS, "relocations")
            for first in range(relative, count, _RELOCATIONS_PER_READ):
                length = min(_RELOCATIONS_PER_READ, count - first) * width
                words = self._native_words(tags[table] + first * width * word, length)
                infos.update(words[1::width])
                limits.check(len(infos), limits.REFERENCES, "symbol references")
        return [divmod(info, 1 << 32 if word == 8 else 1 << 8) for info in sorted(infos)]

    def _candidates(self, name: bytes) -> Iterator[int]:
        if spec.DT_GNU_HASH in self._tags:
            return self._gnu_chain(self._tags[spec.DT_GNU_HASH], _gnu_hash(name))
        if spec.DT_HASH in self._tags:
            return self._sysv_chain(self._tags[spec.DT_HASH], _sysv_hash(name))
        return iter(())

    def _gnu_header(self, table: int) -> tuple[int, int, int, Sequence[int]]:
        buckets, bias, words, shift = self._image.unpack(self._four_words, table)
        if buckets == 0:
            return 0, 0, 0, ()
        if words == 0 or words & (words - 1):
            raise BadBinary("corrupt", "has a damaged hash table")
        limits.check(words * self._facts.bits // 8, limits.TABLE_BYTES, "bytes in its hash table")
        return buckets, bias, shift % 32, self._native_words(table + 16, words)

    def _gnu_chain(self, table: int, code: int) -> Iterator[int]:
        self._gnu = self._gnu or self._gnu_header(table)
        buckets, bias, shift, bloom = self._gnu
        if buckets == 0:
            return
        bits = self._facts.bits
        word = bloom[code // bits % len(bloom)]
        if not (word >> code % bits) & (word >> (code >> shift) % bits) & 1:
            return
        table += 16 + len(bloom) * bits // 8
        first = self._word_at(table, code % buckets)
        if first == 0:
            return
        if first >= bias:
            for index in range(first, first + limits.HASH_CHAIN):
                entry = self._word_at(table, buckets + index - bias)
                if entry | 1 == code | 1:
                    yield index
                if entry & 1:
                    return
        raise BadBinary("corrupt", "has a damaged hash table")

    def _sysv_chain(self, table: int, code: int) -> Iterator[int]:
        buckets = self._word_at(table, 0)
        index = self._word_at(table, 2 + code % buckets) if buckets else 0
        seen: set[int] = set()
        while index:
            if index in seen or len(seen) == limits.HASH_CHAIN:
                raise BadBinary("corrupt", "has a damaged hash table")
            seen.add(index)
            yield index
            index = self._word_at(table, 2 + buckets + index)


# Cached because one name is looked up in every library of a scope.
@functools.lru_cache(maxsize=1 << 14)
def _gnu_hash(name: bytes) -> int:
    code = 5381
    for byte in name:
        code = (code * 33 + byte) & 0xFFFFFFFF
    return code


@functools.lru_cache(maxsize=1 << 14)
def _sysv_hash(name: bytes) -> int:
    code = 0
    for byte in name:
        code = (code << 4) + byte
        code = (code ^ (code >> 24 & 0xF0)) & 0x0FFFFFFF
    return code
