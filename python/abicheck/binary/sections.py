"""Reads section headers. The loader never reads them, so damage in them is not an error.

They are read with `struct`: a scan asks this of hundreds of files, and importing pyelftools
alone takes 60 ms.
"""

import os
import struct
from collections.abc import Sequence
from typing import BinaryIO

from abicheck.binary import elf_spec as spec
from abicheck.binary import limits
from abicheck.binary.model import BadBinary
from abicheck.binary.native import Inspector
from abicheck.system.files import open_regular

_MAX_NAME = 256
_MAX_COMMENT_BYTES = 1 << 20
_CHUNK = 1 << 18

_ORDERS = {b"\x01": "<", b"\x02": ">"}
# By class: e_shoff, e_shnum and e_shstrndx; then sh_name, sh_type, sh_offset, sh_size and sh_link.
_LAYOUTS = {b"\x01": ("32xI12xHH", "II8xIII12x"), b"\x02": ("40xQ12xHH", "II16xQQI20x")}


def section_ranges(path: str) -> dict[str, tuple[int, int]]:
    """Return the offset and size of each section that has bytes in the file, by name."""
    try:
        with open_regular(path) as file:
            return _ranges(file)
    except (OSError, ValueError):
        return {}


def compilers(path: str) -> tuple[str, ...]:
    """Return the entries of `.comment`: one for each compiler or linker that signed the file."""
    try:
        with open_regular(path) as file:
            offset, size = _ranges(file).get(".comment", (0, 0))
            file.seek(offset)
            comment = file.read(min(size, _MAX_COMMENT_BYTES))
    except (OSError, ValueError):
        return ()
    return tuple(dict.fromkeys(filter(None, comment.decode("utf-8", "replace").split("\0"))))


def find_strings(
    path: str, needles: Sequence[bytes], inspector: Inspector | None = None
) -> set[bytes]:
    """Return the needles found in `.rodata` or `.rdata`, or anywhere if there are no sections."""
    if (found := (inspector or Inspector()).find_strings(path, needles)) is not None:
        return found
    missing = set(needles)
    overlap = max(map(len, needles), default=0)
    try:
        with open_regular(path) as file:
            ranges = _ranges(file)
            start, size = (
                ranges.get(".rodata")
                or ranges.get(".rdata")
                or (0, 0 if ranges else limits.SEARCH_BYTES)
            )
            end = start + min(size, limits.SEARCH_BYTES)
            for offset in range(start, end, _CHUNK):
                file.seek(offset)
                chunk = file.read(min(_CHUNK + overlap, end - offset))
                missing = {needle for needle in missing if needle not in chunk}
                if not missing or not chunk:
                    break
    except (OSError, ValueError):
        return set()
    return set(needles) - missing


def _pe_ranges(path: str) -> dict[str, tuple[int, int]]:
    from abicheck.binary.pe_image import mapped, read_layout

    try:
        with mapped(path) as data:
            return {name: (offset, size) for name, _, offset, size in read_layout(data).sections}
    except BadBinary:
        return {}


def _ranges(file: BinaryIO) -> dict[str, tuple[int, int]]:
    file_size = os.fstat(file.fileno()).st_size

    def read(offset: int, size: int) -> bytes:
        file.seek(min(offset, file_size))
        return file.read(size)

    head = read(0, 64)
    if head.startswith(b"MZ"):
        return _pe_ranges(file.name)
    if not head.startswith(spec.MAGIC):
        return {}
    try:
        order, (header, entry) = _ORDERS[head[5:6]], _LAYOUTS[head[4:5]]
        layout = struct.Struct(order + entry)
        start, count, names_index = struct.unpack_from(order + header, head)
        # Numbers too large for the file header are kept in the first section header.
        *_, large_count, large_index = layout.unpack(read(start, layout.size))
        count = count or large_count
        if start == 0 or count > limits.SECTIONS:
            return {}
        sections = list(layout.iter_unpack(read(start, count * layout.size)))
        _, _, at, size, _ = sections[large_index if names_index == spec.SHN_XINDEX else names_index]
    except (LookupError, struct.error):
        return {}
    names = read(at, min(size, limits.SECTION_NAMES_BYTES))
    return {
        names[name : name + _MAX_NAME].partition(b"\0")[0].decode("utf-8", "replace"): (at, size)
        for name, kind, at, size, _ in sections[1:]
        if kind != spec.SHT_NOBITS and at + size <= file_size
    }
