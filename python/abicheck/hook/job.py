"""What `abicheck run` tells a job's Pythons about the job, and what each says about itself."""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from .variables import COMMAND

_IN_A_REPAIR = "ABICHECK_CHANGE"  # This marks each process that `abicheck repair` starts.


class Started(NamedTuple):
    """A Python of the job, as it was at its start."""

    python: str
    prefix: str
    sites: list[str]


class Job(NamedTuple):
    pid: int
    name: str  # Its name in the store of passes.
    folder: str
    terminal: list[str]  # Some variables of the user's shell, each as NAME=VALUE.
    words: list[str]  # They hold no secret, and are left out if they are very long.

    def encoded(self) -> str:
        start = [str(self.pid), self.name, self.folder, str(len(self.terminal))]
        return os.fsencode("\0".join([*start, *self.terminal, *self.words])).hex()

    def return_to_its_terminal(self) -> None:
        """Give this process, which is none of the job's, the user's own folder and variables."""
        for name, _, value in (each.partition("=") for each in self.terminal):
            os.environ.pop(name, None)
            os.environ.update({name: value} if value else {})
        with contextlib.suppress(OSError):
            os.chdir(self.folder)


def described_job() -> Job | None:
    """Return the job that this process is part of, unless it is a trial run of a repair."""
    try:
        fields = os.fsdecode(bytes.fromhex(os.environ.get(COMMAND, ""))).split("\0")
        pid, name, folder, count, *rest = fields
        job = Job(int(pid), name, folder, rest[: int(count)], rest[int(count) :])
    except ValueError:
        return None
    return None if _IN_A_REPAIR in os.environ else job
