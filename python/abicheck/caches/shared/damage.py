"""Telling whether a file that is no library is whole. Each function returns what is wrong."""

from __future__ import annotations

import json
import struct
from typing import TYPE_CHECKING, Any

from abicheck.system.files import open_regular

if TYPE_CHECKING:
    from abicheck.machine.files import FileSystem

EMPTY, CUT_SHORT = "is empty", "is cut short"
_ELF_64 = b"\x7fELF\x02\x01"
# The offsets of the two tables of headers, then the size and the number of each one's rows.
_TABLES = struct.Struct("<32xQQ6xHHHH2x")
_LAST_ROW = 56  # These many bytes lie within a row of either table.


def of_elf(path: str, files: FileSystem) -> str | None:
    """Check an object file or a GPU's binary. Either ends with one of its tables of headers."""
    status, header = files.status(path), files.header(path)
    if status is None:
        return None
    if not header:
        return _why_unread(path, files, longest=_TABLES.size) or CUT_SHORT
    if not header.startswith(_ELF_64):
        return None if any(header) else "holds only zeros"
    programs, sections, program_size, program_count, section_size, section_count = _TABLES.unpack(
        header
    )
    end = max(programs + program_size * program_count, sections + section_size * section_count)
    if (status.size or 0) < end:
        return CUT_SHORT
    return "ends in blocks that were never written" if _is_blank_before(path, end) else None


def _is_blank_before(path: str, end: int) -> bool:
    """A cache always lies on this machine, so this reads the disk itself."""
    try:
        with open_regular(path) as file:
            file.seek(max(end - _LAST_ROW, 0))
            return not any(file.read(_LAST_ROW))
    except OSError:
        return False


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
