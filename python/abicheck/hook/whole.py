"""Telling in a few microseconds whether a cached file is cut short.

A library that is cut short kills its process with SIGBUS, so it must be known before it is loaded.
These are only suspicions: a child process decides what is done.
"""

from __future__ import annotations

import json
import os
import struct

_ELF_64 = b"\x7fELF\x02\x01"
# The offsets of the two tables of headers, then the size and the number of each one's rows.
_TABLES = struct.Struct("<32xQQ6xHHHH2x")


def is_cut_short(path: str) -> bool:
    """Tell this of a library or a GPU's binary, which ends with one of its tables of headers."""
    try:
        with open(path, "rb", buffering=0) as file:
            header, size = file.read(_TABLES.size), os.fstat(file.fileno()).st_size
    except OSError:
        return False
    if len(header) < _TABLES.size or not any(header):
        return True
    if not header.startswith(_ELF_64):
        return False
    programs, sections, program_size, program_count, size_of_one, count = _TABLES.unpack(header)
    return bool(size < max(programs + program_size * program_count, sections + size_of_one * count))


def is_garbled(path: str) -> bool:
    """Tell this of a file of JSON."""
    try:
        with open(path, "rb") as file:
            return not isinstance(json.load(file), dict)
    except (OSError, ValueError):
        return True
