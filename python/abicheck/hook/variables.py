"""The environment variables that carry the hook from `abicheck run` to each process of a job.

DeepSpeed's launcher sends other machines only the variables whose names start with PYTHON. It
puts their values into a shell line, a pdsh command or a comma-separated list without escaping
them, so ours hold nothing but letters, digits, "-" and "_".
"""

from __future__ import annotations

import os
import sys

SITE_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")
# This spelling takes the place of an empty PYTHONPATH that a script will join to other folders.
# Python would read that empty entry as the current folder, so site/sitecustomize.py does too.
SITE_FOR_EMPTY_ENTRY = os.path.join(SITE_FOLDER, os.curdir)
CHECKER = "PYTHON_ABICHECK_CHECKER"  # the interpreter and the sys.path that hold all of abicheck
FORWARDED_MODE = "PYTHON_ABICHECK_MODE"  # stands in for ABICHECK on the other machines
JOB = "PYTHON_ABICHECK_JOB"  # the same in every process of one job, and in no other
COMMAND = "PYTHON_ABICHECK_COMMAND"  # describes the job, for the last lines of its failure
MAILBOX = "ABICHECK_MAILBOX"  # names the file in which ranks leave diagnoses for their launcher
WITNESS = "ABICHECK_HOOKED"  # names a file or FIFO to which each hooked Python writes a line
WITNESS_PREFIX = "abicheck-job-"
MODES = ("off", "check", "repair")
_WHOLE_WRITE = 4096  # A FIFO may split a longer one.

# The path that this Python started with. Packages later add folders of their own vendored copies.
first_path = sys.path[:]


def requested_mode() -> str:
    value = os.environ.get("ABICHECK") or os.environ.get(FORWARDED_MODE, "")
    return value.strip().lower() or "repair"


def forwarded_mode() -> dict[str, str]:
    value = requested_mode()
    return {FORWARDED_MODE: value if value in MODES else "check"}


def cache_folder(*parts: str) -> str:
    """Return a path in abicheck's own cache."""
    if os.name == "nt" and "XDG_CACHE_HOME" not in os.environ and "LOCALAPPDATA" in os.environ:
        return os.path.join(os.environ["LOCALAPPDATA"], "abicheck", "cache", *parts)
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(cache, "abicheck", *parts)


def for_jobs(pythonpath: str | None, *, is_in_a_job: bool = False) -> dict[str, str]:
    """Return the variables that put the hook on a job's path, and lead it to all of abicheck."""
    if requested_mode() == "off":
        return forwarded_mode()
    path = os.pathsep.join(filter(None, [SITE_FOLDER, without_the_hook(pythonpath or "")]))
    command = os.fsencode("\0".join(checker() if is_in_a_job else _own_checker())).hex()
    job = os.environ.get(JOB) if is_in_a_job else None
    return {
        "PYTHONPATH": path,
        CHECKER: command,
        JOB: job or os.urandom(8).hex(),
        **forwarded_mode(),
    }


def checker() -> list[str]:
    """Return the interpreter that runs abicheck, followed by the entries of its sys.path."""
    given = os.environ.get(CHECKER)
    return os.fsdecode(bytes.fromhex(given)).split("\0") if given else _own_checker()


def _own_checker() -> list[str]:
    return [sys.executable, *(entry for entry in sys.path if os.path.isabs(entry))]


def passes_the_hook_on(pythonpath: str) -> bool:
    return not {SITE_FOLDER, SITE_FOR_EMPTY_ENTRY}.isdisjoint(pythonpath.split(os.pathsep))


def without_the_hook(pythonpath: str) -> str:
    """Return the value that PYTHONPATH would have without an outer `abicheck run`."""
    entries = [entry for entry in pythonpath.split(os.pathsep) if entry != SITE_FOLDER]
    return os.pathsep.join("" if entry == SITE_FOR_EMPTY_ENTRY else entry for entry in entries)


def announce() -> None:
    """Tell `abicheck run` that the hook has reached this Python. This never waits."""
    path = os.environ.get(WITNESS, "")
    if not os.path.basename(path).startswith(WITNESS_PREFIX):
        return
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0))
        try:
            os.write(descriptor, _announcement())
        finally:
            os.close(descriptor)
        if sys.platform == "linux":
            os.sched_yield()  # On a busy machine, the watcher would miss a crash that came at once.
    except OSError:  # Nothing watches any longer, or this is another machine.
        pass


def _announcement() -> bytes:
    """Return this Python's line: its number and path, then if they fit, its mode and folders."""
    start = f"{os.getpid()} {sys.executable}"
    line = os.fsencode("\0".join([start, requested_mode(), sys.prefix, *first_path]))
    fits = len(line) < _WHOLE_WRITE and b"\n" not in line
    return (line if fits else os.fsencode(start)) + b"\n"


def is_explained_by_the_watcher(signal_name: str) -> bool:
    return WITNESS in os.environ and os.path.exists(f"{os.environ[WITNESS]}.{signal_name}")
