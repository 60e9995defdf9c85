"""Telling whether a file that is no library is whole. Each function returns what is wrong."""

import json
import os
import struct
from typing import Any, BinaryIO

from abicheck.machine.files import FileSystem
from abicheck.system.files import open_regular

EMPTY, CUT_SHORT = "is empty", "is cut short"
_ELF_64 = b"\x7fELF\x02\x01"
# The offsets of the two tables of headers, then the size and the number of each one's rows.
_TABLES = struct.Struct("<32xQQ6xHHHH2x")
_LAST_ROW = 56  # These many bytes lie within a row of either table.


def of_elf(path: str, files: FileSystem) -> str | None:
    """Check an object file or a GPU's binary. A cache has thousands, so each is opened once."""
    try:
        with open_regular(files.on_host(path)) as file:
            return _of_open_elf(file)
    except OSError:
        return (_why_unread(path, files, _TABLES.size) or CUT_SHORT) if files.exists(path) else None


def _of_open_elf(file: BinaryIO) -> str | None:
    """Check that the file ends with one of its tables of headers."""
    header = file.read(_TABLES.size)
    if len(header) < _TABLES.size:
        return CUT_SHORT if header else EMPTY
    if not header.startswith(_ELF_64):
        return None if any(header) else "holds only zeros"
    programs, sections, program_size, program_count, section_size, section_count = _TABLES.unpack(
        header
    )
    end = max(programs + program_size * program_count, sections + section_size * section_count)
    if file.seek(0, os.SEEK_END) < end:
        return CUT_SHORT
    file.seek(max(end - _LAST_ROW, 0))
    return None if any(file.read(_LAST_ROW)) else "ends in blocks that were never written"


def json_object(path: str, files: FileSystem) -> dict[str, Any] | str:
    """Return the object in a file of JSON, or what is wrong with the file."""
    text = files.text(path)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return "is cut short or garbled" if text else _why_unread(path, files) or EMPTY
    return value if isinstance(value, dict) else "is garbled"


def _why_unread(path: str, files: FileSystem, longest: int = 0) -> str | None:
    size = getattr(files.status(path), "size", None)
    return EMPTY if size == 0 else "cannot be read" if (size or 0) > longest else None
