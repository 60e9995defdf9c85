"""Reading files that may turn out to be anything."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys

TEXT_LIMIT = 4 << 20
_FEW_BLOCKS = 2048  # of 512 bytes; even a warm page cache misses now and then
_FLAGS = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NONBLOCK", "O_NOCTTY", "O_BINARY"))


class NotRegularError(OSError):
    """The path names a folder, FIFO, socket or device."""


def open_regular(path: str | os.PathLike[str]) -> io.BufferedReader:
    """Open a regular file for reading. Anything else raises `OSError`, without blocking."""
    raw = io.FileIO(path, opener=lambda _name, _flags: _descriptor_and_size(path)[0])
    return io.BufferedReader(raw)


def _descriptor_and_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    # Asked twice: merely opening a device can act on it, and the path may change meanwhile.
    if stat.S_ISREG(os.stat(path).st_mode):
        descriptor = os.open(path, _FLAGS)
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            return descriptor, status.st_size
        os.close(descriptor)
    raise NotRegularError(errno.EINVAL, "Not a regular file", os.fspath(path))


def read_text(path: str | os.PathLike[str], limit: int = TEXT_LIMIT) -> str | None:
    """A file's text, or None if it is absent, unreadable, not regular or over `limit` bytes."""
    try:
        descriptor, size = _descriptor_and_size(path)
        try:
            data = os.read(descriptor, min(size, limit) + 1)
            if len(data) != size:  # /proc reports 0 for every file
                with open(descriptor, "rb", closefd=False) as file:
                    data += file.read(limit + 1 - len(data))
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None
    return data.decode("utf-8", "surrogateescape") if len(data) <= limit else None


def has_waited_for_disk() -> bool:
    """Whether this process has had to fetch a fair amount that was not in the page cache."""
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock > _FEW_BLOCKS
