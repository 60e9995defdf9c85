"""What every kind of repair is given, what it gives back, and the lock that it works under."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from abicheck.findings import Finding, Repair
from abicheck.repair.caches import journal
from abicheck.system import folders


@dataclass(frozen=True)
class Options:
    dry_run: bool = False
    break_locks: bool = False
    in_job: bool = False  # called by the hook, so this is the machine that will run it
    holds_owners_lock: bool = False
    # The library that a job is about to load. Its other ranks may be loading the entry's other
    # files, or waiting on its lock, so nothing else is touched.
    only: str | None = None
    command: tuple[str, ...] = ()  # How the job builds that library, where the cache does not say.
    jobs: int = 1
    say: Callable[[str], None] = lambda _: None


@dataclass
class Outcome:
    repairs: list[Repair] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # why something was not repaired
    own_folder: str | None = None  # where this runtime's copy is, if the entry is another's


def our_lock(folder: str, options: Options) -> contextlib.AbstractContextManager[None]:
    if options.dry_run:
        return contextlib.nullcontext()
    waiting = f"waiting for another abicheck to finish with {folder}"
    return folders.locked(
        os.path.join(journal.make_home(folder), "lock"), lambda: options.say(waiting)
    )
