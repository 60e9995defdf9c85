"""Progress on stderr, for work that turns out to take long."""

import contextlib
import sys
import time

from abicheck.system.text import printable

# These are for a terminal, and for a log.
_QUIET_SECONDS = {True: 1.0, False: 5.0}
_INTERVALS = {True: 0.1, False: 5.0}


class Progress:
    def __init__(self) -> None:
        self._on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS[self._on_terminal]
        self._width = 0

    def update(self, text: str) -> None:
        """Show a passing state, which the next one replaces."""
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _INTERVALS[self._on_terminal]
        self.clear()
        if self._on_terminal:
            self._width = len(text)
        _write(printable(text) + ("" if self._on_terminal else "\n"))

    def say(self, text: str) -> None:
        """Show a step on a line of its own."""
        self.clear()
        _write(printable(text) + "\n")

    def clear(self) -> None:
        if self._width:
            _write("\r" + " " * self._width + "\r")
            self._width = 0


def _write(text: str) -> None:
    """Write to stderr if that is possible. Its failure is no reason to give up the work."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)
