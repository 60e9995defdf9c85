"""The raw facts that both ELF readers yield, and what they mean to a loader."""

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from abicheck.binary import elf_spec as spec
from abicheck.binary.model import Binary, SymbolTable, VersionNeed, as_records

_NEEDING_TAGS = (spec.DT_NEEDED, spec.DT_FILTER)
_SMALLEST_PAGE = 1 << 12
_LARGEST_PAGE = 1 << 30


class Segment(NamedTuple):
    """A program header."""

    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


class Facts(NamedTuple):
    """What the headers say, uninterpreted. `_core.Library.facts` returns these in order."""

    bits: int
    little_endian: bool
    os_abi: int
    type: int
    machine: int
    segments: Sequence[Segment] = ()
    interpreter: str | None = None
    notes: Sequence[bytes] = ()  # the 8-aligned note segments, where GNU properties live
    strings: Sequence[tuple[int, str]] = ()  # dynamic tags whose value is a string
    flags_1: int = 0
    version_needs: Sequence[tuple[str, str]] = ()
    versions: Sequence[str] = ()


def describe(path: str, facts: Facts, symbols: SymbolTable) -> Binary:
    """Interpret the facts as glibc does: of two entries of one kind, the last counts."""
    strings = dict(facts.strings)
    segments = {segment.type: segment for segment in facts.segments}
    rpath, runpath = strings.get(spec.DT_RPATH), strings.get(spec.DT_RUNPATH)
    is_x86_64 = (facts.machine, facts.bits) == (spec.EM_X86_64, 64)
    return Binary(
        path=path,
        symbols=symbols,
        machine=_machine(facts),
        kind=_kind(facts),
        os_abi=spec.OS_ABIS.get(facts.os_abi, f"OS ABI {facts.os_abi}"),
        interpreter=facts.interpreter,
        soname=strings.get(spec.DT_SONAME),
        needed=tuple([text for tag, text in facts.strings if tag in _NEEDING_TAGS]),
        rpath=_search_path(rpath) if rpath is not None and runpath is None else (),
        runpath=None if runpath is None else _search_path(runpath),
        version_needs=tuple(as_records(VersionNeed, facts.version_needs)),
        versions=frozenset(facts.versions),
        flags=frozenset(_flags(facts, segments.get(spec.PT_GNU_STACK))),
        tls_size=segments[spec.PT_TLS].memory_size if spec.PT_TLS in segments else 0,
        max_page_size=_max_page_size(facts.segments),
        isa_level=_isa_level(tuple(facts.notes)) if is_x86_64 else 0,
    )


def _machine(facts: Facts) -> str:
    known = spec.MACHINES.get((facts.machine, facts.bits, facts.little_endian))
    order = "le" if facts.little_endian else "be"
    return known or f"elf{facts.bits}{order}-machine-{facts.machine}"


def _kind(facts: Facts) -> Literal["library", "program", "object", "other"]:
    if facts.type == spec.ET_EXEC or facts.flags_1 & spec.DF_1_PIE:
        return "program"
    if facts.type == spec.ET_DYN:
        return "library"
    return "object" if facts.type == spec.ET_REL else "other"


def _search_path(text: str) -> tuple[str, ...]:
    # An empty entry means the working directory, but an empty path means no entries.
    return tuple(text.split(":")) if text else ()


def _flags(
    facts: Facts, stack: Segment | None
) -> Iterator[Literal["execstack", "noopen", "nodeflib"]]:
    executable_by_default = facts.machine in (spec.EM_X86_64, spec.EM_386) and facts.segments
    if stack.flags & spec.PF_X if stack else executable_by_default:
        yield "execstack"
    if facts.flags_1 & spec.DF_1_NOOPEN:
        yield "noopen"
    if facts.flags_1 & spec.DF_1_NODEFLIB:
        yield "nodeflib"


def _max_page_size(segments: Sequence[Segment]) -> int:
    size = _LARGEST_PAGE
    for segment in segments:
        if segment.type == spec.PT_LOAD:
            shift = (segment.address - segment.offset) | _LARGEST_PAGE
            size = min(size, shift & -shift, max(segment.alignment, _SMALLEST_PAGE))
    return size


@functools.lru_cache(maxsize=64)  # The files of one compiler all have the same notes.
def _isa_level(segments: tuple[bytes, ...]) -> int:
    for notes in segments:
        for kind, value in _properties(notes):
            if kind == spec.GNU_PROPERTY_X86_ISA_1_NEEDED:
                level = (value & 0xF).bit_length()
                return level if level > 1 else 0
    return 0


def _properties(notes: bytes) -> Iterator[tuple[int, int]]:
    """Yield the type and first word of each GNU property."""
    at = 0
    while at + 16 <= len(notes):
        name_size, size, kind, name = struct.unpack_from("<III4s", notes, at)
        start = at + _padded(12 + name_size)
        if kind == spec.NT_GNU_PROPERTY_TYPE_0 and name == b"GNU\0":
            entry = start
            while entry + 12 <= min(start + size, len(notes)):
                entry_kind, entry_size, value = struct.unpack_from("<III", notes, entry)
                yield entry_kind, value
                entry += 8 + _padded(entry_size)
        at = start + _padded(size)


def _padded(size: int) -> int:
    return (size + 7) & ~7
