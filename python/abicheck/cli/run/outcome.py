"""What the watcher does with the end of a job: remember a pass, or give a failure's last lines."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Mapping

from abicheck.cli.run import endings
from abicheck.hook import last_pass
from abicheck.hook.errors import say_once
from abicheck.hook.holding import NEXT_STEP, NEXT_STEP_SUFFIX, post
from abicheck.hook.job import Started, described_job

assert sys.platform == "linux"

# A job that was stopped has not failed. A shell reports the signal as a status above 128.
_STOPPED = {status for n in (signal.SIGINT, signal.SIGTERM) for status in (-n, 128 + n)}
_SECONDS_TO_WRITE = 2  # A reader of the job's output waits for the watcher, and a disk may hang.


class Outcome:
    def __init__(self, fifo: str) -> None:
        self.mailbox = fifo + NEXT_STEP_SUFFIX
        self._running: dict[int, Started] = {}
        self._packages: dict[str, dict[str, str]] = {}  # Those of each environment of the job.

    def saw_start(
        self, pid: int, started: Started, followed: Mapping[int, endings.Ending], *, may_write: bool
    ) -> None:
        """Note what is installed as a Python starts, unless another runs in its environment.

        Packages that are installed while a long job runs are not those that it passes with.
        """
        others = (p for p, each in self._running.items() if each.prefix == started.prefix)
        theirs = (followed[other] for other in others if other != pid and other in followed)
        if may_write and all(ending.has_begun() for ending in theirs):
            self._packages[started.prefix] = last_pass.installed_in(started.sites)
        if pid in followed:
            self._running[pid] = started

    def saw_end(self, pid: int) -> None:
        self._running.pop(pid, None)

    def saw_crash(self, pid: int, name: str) -> None:
        if pid in self._running:
            from abicheck.hook.next_step import compose  # A healthy job has no use for it.

            with contextlib.suppress(Exception):  # The crash has been reported already.
                self.keep(compose(self._running[pid], crash=name))

    def keep(self, lines: str | None) -> None:
        if lines:
            with contextlib.suppress(OSError):
                post(self.mailbox, NEXT_STEP, lines)

    def tell(self, status: int | None) -> None:
        """Print the lines that the job's last failure has left, unless the job got over it."""
        if status != 0 and status not in _STOPPED and os.path.exists(self.mailbox):
            from abicheck.hook.next_step import left_in

            if lines := left_in(self.mailbox):
                say_once(NEXT_STEP, lines, after_a_gap=True)

    def remember(self) -> None:
        """Store the job's pass. This is the watcher's last act, since an alarm may end it."""
        if job := described_job():
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_SECONDS_TO_WRITE)
            job.return_to_its_terminal()
            for prefix, packages in self._packages.items():
                last_pass.write(prefix, job.name, packages)
