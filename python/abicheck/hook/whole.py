"""Telling in a few microseconds whether a cached file is cut short.

A library that is cut short kills its process with SIGBUS, so it must be known before it is loaded.
These are only suspicions: a child process decides what is done.
"""

from __future__ import annotations

import json
import struct

_ELF_64 = b"\x7fELF\x02\x01"
# The offsets of the two tables of headers, then the size and the number of each one's rows.
_TABLES = struct.Struct("<32xQQ6xHHHH2x")
_LAST_ROW = 56  # These many bytes lie within a row of either table.


def is_cut_short(path: str) -> bool:
    """Return whether a library, an object or a GPU's binary lacks the end of its last header.

    A crash can also leave a file of the right length whose last blocks were never written.
    """
    try:
        with open(path, "rb", buffering=0) as file:
            header = file.read(_TABLES.size)
            if len(header) < _TABLES.size or not any(header):
                return True
            if not header.startswith(_ELF_64):
                return False
            programs, sections, program, program_count, section, count = _TABLES.unpack(header)
            end = max(programs + program * program_count, sections + section * count)
            file.seek(max(end - _LAST_ROW, 0))
            last = file.read(_LAST_ROW)
    except (OSError, OverflowError, ValueError):
        return False
    return len(last) < _LAST_ROW or not any(last)


def is_garbled(path: str) -> bool:
    """Return whether a file fails to hold a JSON object."""
    try:
        with open(path, "rb") as file:
            return not isinstance(json.load(file), dict)
    except (OSError, ValueError):
        return True
