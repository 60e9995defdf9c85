"""Up to 2.13, torch waits in silence, and for ever, on a lock whose owner has died.

The hook waits in its place. Once the kernel shows that no process has the lock open, one waiter
takes that very file over and builds. The file never disappears meanwhile, because the other
waiters would take that for a finished build. A lock's age is never taken as proof.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import Any

from .child import ask
from .errors import contained, mode, say_once
from .sound import file_identity

_POLL_SECONDS = 0.1  # as torch does
_FIRST_LOOK_SECONDS = 1.0
_MOST_SECONDS_BETWEEN_LOOKS = 30.0
_RELEASE_SECONDS = 0.25  # torch closes its lock a moment before it removes it
_SUSPICIOUS_SILENCE_SECONDS = 600  # Few builds go this long without finishing a file.


def watched(file_baton: Any, cpp_extension: Any) -> type:
    """Return a subclass of torch's FileBaton, for use by that one module."""

    class WatchedBaton(file_baton):  # type: ignore[misc]
        _has_waited = False

        def try_acquire(self) -> bool:
            # Other packages import the class from there too, and expect this not to block.
            is_torch = sys._getframe(1).f_globals is vars(cpp_extension)
            while not super().try_acquire():
                if not is_torch or mode() == "off":
                    return False
                wait, self._has_waited = _Wait(os.fspath(self.lock_file_path)), False
                with contained():
                    self.fd = wait.until_gone_or_taken_over()
                    self._has_waited = True
                if self.fd is not None:
                    return True
                if not (self._has_waited and wait.asked_user_to_remove_it):
                    return False
            return True

        def wait(self) -> None:
            if not self._has_waited:
                super().wait()

    return WatchedBaton


class _Wait:
    def __init__(self, lock: str) -> None:
        self._lock = lock
        # If so, its going does not mean that the library was built.
        self.asked_user_to_remove_it = False

    def until_gone_or_taken_over(self) -> int | None:
        """Return the lock's descriptor if it is now ours, and None if it has gone."""
        pause = _FIRST_LOOK_SECONDS
        next_look = time.monotonic() + pause
        while os.path.exists(self._lock):
            time.sleep(_POLL_SECONDS)
            if time.monotonic() >= next_look:
                descriptor = self._look()
                if descriptor is not None:
                    return descriptor
                pause = min(pause * 3, _MOST_SECONDS_BETWEEN_LOOKS)
                next_look = time.monotonic() + pause
        return None

    def _look(self) -> int | None:
        identity = file_identity(self._lock)
        holder = identity and ask("holder", path=self._lock)["holder"]
        if holder == "nobody":
            time.sleep(_RELEASE_SECONDS)
            if mode() == "repair":
                return self._take_over(identity)
            if file_identity(self._lock) == identity:
                self._advise(f"no process holds {self._lock!r}, and torch waits until it is gone")
        elif holder == "unknown" and self._silence() > _SUSPICIOUS_SILENCE_SECONDS:
            self._advise(
                f"waiting for {self._lock!r}, beside which nothing has changed for "
                f"{self._silence() / 60:.0f} minutes. If no job is building there, free it with "
                "`abicheck repair --break-locks`"
            )
        return None

    def _advise(self, message: str) -> None:
        self.asked_user_to_remove_it = True
        say_once(self._lock, message)

    def _silence(self) -> float:
        """Return the seconds since any file of this entry was last written."""
        try:
            with os.scandir(os.path.dirname(self._lock)) as files:
                return time.time() - max(file.stat().st_mtime for file in files)
        except (OSError, ValueError):  # Files come and go, so something is going on.
            return 0.0

    def _take_over(self, dead_identity: str | None) -> int | None:
        """Return the dead lock's descriptor, or None if another rank could lock the file first."""
        try:
            descriptor = os.open(self._lock, os.O_RDONLY)
        except OSError:
            return None
        with contextlib.suppress(OSError):
            _lock_exclusively(descriptor)
            if file_identity(self._lock) == dead_identity:
                say_once(self._lock, f"took over the lock {self._lock!r}, which no process held")
                return descriptor
        os.close(descriptor)
        return None


def _lock_exclusively(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
