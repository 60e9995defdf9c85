"""Reading files that may turn out to be anything."""

import errno
import io
import os
import stat
import sys
from collections.abc import Iterator

if sys.platform != "win32":
    from resource import RUSAGE_SELF, getrusage

TEXT_LIMIT = 4 << 20
_CHUNK = 1 << 20
_FEW_BLOCKS = 2048  # of 512 bytes; even a warm page cache misses now and then
_FLAGS = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NONBLOCK", "O_NOCTTY", "O_BINARY"))


class NotRegularError(OSError):
    """The path names a folder, FIFO, socket or device."""


def open_regular(path: str | os.PathLike[str]) -> io.BufferedReader:
    """Open a regular file for reading. Anything else raises `OSError`, without blocking."""
    raw = io.FileIO(path, opener=lambda _name, _flags: _descriptor(path))
    return io.BufferedReader(raw)


def _descriptor(path: str | os.PathLike[str]) -> int:
    _size_if_regular(path)
    descriptor = os.open(path, _FLAGS)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):  # The path may have changed meanwhile.
        os.close(descriptor)
        raise NotRegularError(errno.EINVAL, "Not a regular file", os.fspath(path))
    return descriptor


def _size_if_regular(path: str | os.PathLike[str]) -> int:
    """Return a regular file's size. Ask first, since merely opening a device can act on it."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise NotRegularError(errno.EINVAL, "Not a regular file", os.fspath(path))
    return status.st_size


def chunks(path: str, start: int = 0, size: int = sys.maxsize, overlap: int = 0) -> Iterator[bytes]:
    """Yield a part of a file piece by piece, as far as it can be read, for a search.

    Each piece runs `overlap` bytes into the next, so that no match of that length is cut in two.
    """
    try:
        with open_regular(path) as file:
            end = min(start + size, file.seek(0, os.SEEK_END))
            for offset in range(start, end, _CHUNK):
                file.seek(offset)
                yield file.read(min(_CHUNK + overlap, end - offset))
    except (OSError, ValueError):
        return


def read_text(path: str | os.PathLike[str], limit: int = TEXT_LIMIT) -> str | None:
    """Return a file's text, or None if it is absent, unreadable, not regular or over the limit."""
    try:
        # Should it be swapped for a FIFO after this, the read still neither blocks nor runs on.
        size = _size_if_regular(path)
        descriptor = os.open(path, _FLAGS)
        try:
            data = os.read(descriptor, min(size, limit) + 1)
            if len(data) != size:  # /proc reports 0 for every file
                with open(descriptor, "rb", closefd=False) as file:
                    data += file.read(limit + 1 - len(data)) or b""
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None
    return data.decode("utf-8", "surrogateescape") if len(data) <= limit else None


def has_waited_for_disk() -> bool:
    """Return whether this process has had to fetch a fair amount that was not in the page cache."""
    return sys.platform != "win32" and getrusage(RUSAGE_SELF).ru_inblock > _FEW_BLOCKS
