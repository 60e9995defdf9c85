"""Whether any process has a file open: the only evidence that torch's old locks leave."""

from __future__ import annotations

import os
import signal
import sys
from typing import TYPE_CHECKING, Literal

from abicheck.system.files import read_text
from abicheck.system.paths import is_within

if sys.platform == "win32":
    from abicheck.system import win32
if TYPE_CHECKING or sys.platform != "win32":
    import fcntl

Holder = Literal["someone", "nobody", "unknown"]

# File systems that only this kernel can have mounted.
_LOCAL = frozenset(
    {"btrfs", "ext2", "ext3", "ext4", "f2fs", "jfs", "overlay", "ramfs", "tmpfs", "xfs", "zfs"}
)


def holder_of(path: str) -> Holder:
    """Return whether any process has a file open.

    The kernel grants a write lease only on a file that no other descriptor refers to.
    That covers every container and user on this machine, which a search of /proc would not.
    It says nothing of other machines, so a network file system gives "unknown".
    """
    if sys.platform == "win32":  # there, such a file is one that can be opened exclusively
        is_open = win32.is_open(path) if win32.is_on_local_drive(path) else None
        return "unknown" if is_open is None else "someone" if is_open else "nobody"
    if sys.platform != "linux" or file_system_of(path) not in _LOCAL:
        return "unknown"
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return "unknown"
    try:
        # Anyone who opens the file now has us signalled. SIGIO would kill; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except BlockingIOError:
        return "someone"
    except OSError:
        return "unknown"
    finally:
        os.close(descriptor)
    return "nobody"


def is_flocked(path: str, *, if_unknown: bool) -> bool:
    """Tell whether a process holds an advisory lock, which the kernel frees when it dies."""
    if sys.platform == "win32":
        holder = holder_of(path) if os.path.exists(path) else "nobody"
        return if_unknown if holder == "unknown" else holder == "someone"
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    except OSError:
        return if_unknown
    return False


def file_system_of(path: str) -> str | None:
    real = os.path.realpath(path)
    deepest, kind = "", None
    for line in (read_text("/proc/self/mountinfo") or "").splitlines():
        mount, _, details = line.partition(" - ")
        point = mount.split(" ")[4].replace("\\040", " ")
        if is_within(real, point) and len(point) >= len(deepest):
            deepest, kind = point, details.partition(" ")[0]
    return kind
