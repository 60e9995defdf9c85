"""Which processes on this machine run from a folder, or have loaded a library from it."""

import os
from collections.abc import Collection, Iterator

from abicheck.system import process
from abicheck.system.files import read_text
from abicheck.system.paths import is_within, names_in
from abicheck.system.text import printable

_MOST_BYTES = 64 << 20


def users_of(folders: Collection[str]) -> list[str]:
    """Name each other process that uses one of these real folders, as in "python (pid 12)".

    Arguments are left out, since they may hold secrets. Only Linux tells, and only of the
    processes that this user may look at.
    """
    pids = sorted(int(name) for name in names_in("/proc") if name.isdecimal())
    return [
        f"{printable(_read(pid, 'comm').strip())} (pid {pid})"
        for pid in pids
        if pid != os.getpid()
        and any(is_within(path, folder) for path in _files_of(pid) for folder in folders)
    ]


def _files_of(pid: int) -> Iterator[str]:
    """Yield what a process has mapped, and the folder of the program that it was started as.

    A virtual environment's Python is a link out of it, so only the latter may show it.
    """
    rows = (line.split(None, 5) for line in _read(pid, "maps").splitlines())
    yield from {row[5] for row in rows if len(row) == 6}
    program = _read(pid, "cmdline").partition("\0")[0]
    if program and os.sep not in program:
        path = f"\0{_read(pid, 'environ')}".partition("\0PATH=")[2].partition("\0")[0]
        program = process.which(program, path) or ""
    if program:
        try:
            yield os.path.realpath(os.path.join(f"/proc/{pid}/cwd", os.path.dirname(program)))
        except OSError:  # It has ended, or is another user's.
            return


def _read(pid: int, name: str) -> str:
    return read_text(f"/proc/{pid}/{name}", _MOST_BYTES) or ""
