"""Learning how a process ends without being its parent, and without touching it.

Since Linux 6.15, the kernel keeps the status for whoever holds a pidfd. Before that, only /proc
shows it, from the moment that the process starts to die until its parent has waited for it. The
kernel spends that time freeing the process's memory, so frequent looks catch a large process.
"""

import contextlib
import fcntl
import os
import re
import sys

assert sys.platform == "linux"

_RELEASE = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
_KERNEL_KEEPS_STATUS = _RELEASE >= (6, 15)
# The ioctl PIDFD_GET_INFO fills a record that starts with a mask, and ends with the status.
_GET_INFO, _INFO_SIZE, _HAS_STATUS = 0xC040FF0B, 64, 8
# These fields of /proc/PID/stat are counted from the end of the name.
_FLAGS, _MEMORY, _STATUS = 6, 20, 49
_IS_EXITING = 4


class Ending:
    """The end of one process. Creating this raises `OSError` if the process is gone already."""

    def __init__(self, pid: int) -> None:
        self._stat = os.open(f"/proc/{pid}/task/{pid}/stat", os.O_RDONLY)
        self.status: int | None = None  # As subprocess has it, once `signal` has seen it.
        self.pidfd: int | None = None  # It becomes readable when the process has ended.
        if _KERNEL_KEEPS_STATUS:
            with contextlib.suppress(AttributeError, OSError):  # Python or a sandbox may lack it.
                self.pidfd = os.pidfd_open(pid)

    def has_begun(self) -> bool:
        """Return whether the process is dying, or dead."""
        fields = self._fields()
        return not fields or bool(int(fields[_FLAGS]) & _IS_EXITING)

    def signal(self) -> int | None:
        """Return the signal that killed it, 0 if none is known to have, or None while it runs."""
        if not self.has_begun():
            return None
        fields = self._fields()
        status = int(fields[_STATUS]) if len(fields) > _STATUS else self._kept_status()
        if fields and not status and int(fields[_MEMORY]):
            return None  # It is marked as exiting, then given its status, then loses its memory.
        if status is None:
            return 0
        number = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
        self.status = -number or os.WEXITSTATUS(status)
        return number

    def descriptors(self) -> list[int]:
        return [self._stat] if self.pidfd is None else [self._stat, self.pidfd]

    def close(self) -> None:
        for descriptor in self.descriptors():
            os.close(descriptor)

    def _fields(self) -> list[bytes]:
        try:
            return os.pread(self._stat, 4096, 0).rpartition(b") ")[2].split()
        except OSError:
            return []

    def _kept_status(self) -> int | None:
        info = bytearray(_HAS_STATUS.to_bytes(8, sys.byteorder).ljust(_INFO_SIZE, b"\0"))
        if self.pidfd is not None:
            with contextlib.suppress(OSError):
                fcntl.ioctl(self.pidfd, _GET_INFO, info)
                if int.from_bytes(info[:8], sys.byteorder) & _HAS_STATUS:
                    return int.from_bytes(info[-4:], sys.byteorder)
        return None
