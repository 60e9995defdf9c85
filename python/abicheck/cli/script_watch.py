"""Noticing that a launch script has turned the hook off by replacing PYTHONPATH.

A small detached process does so. It only reads /proc, and ends with the job or after ten minutes.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator

from abicheck.hook import variables
from abicheck.system.files import read_text
from abicheck.system.text import printable

assert sys.platform == "linux"

_WATCH_SECONDS = 600
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
_ENDED = ("X", "Z")  # A job stays a zombie until its caller has read all of our stderr.
# These start their Pythons on other machines, or under a daemon, where we cannot see them.
_REMOTE_LAUNCHERS = frozenset({"mpiexec", "mpirun", "orterun", "pdsh", "sbatch", "srun", "ssh"})
_ADVICE = (
    'A script that sets PYTHONPATH must keep the old value (PYTHONPATH="mine:$PYTHONPATH"), '
    "or have `abicheck run --` just before its Python"
)


def start(name: str) -> dict[str, str]:
    """Start watching this process, and return the variables that the job needs for it."""
    job = os.getpid()
    try:
        descriptor, witness = tempfile.mkstemp(prefix=variables.WITNESS_PREFIX)
        os.close(descriptor)
        middle = os.fork()
    except OSError:
        return {}
    if middle:
        with contextlib.suppress(ChildProcessError):  # The caller may be ignoring SIGCHLD.
            os.waitpid(middle, 0)
        return {variables.WITNESS: witness}
    try:
        os.setsid()
        if os.fork() == 0:  # Forked twice, so that the job has no child that it did not start.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            _keep_only_stderr()
            try:
                if warning := _watch(job, printable(name), witness):
                    os.write(2, os.fsencode(f"abicheck: {warning}. {_ADVICE}\n"))
            finally:
                os.unlink(witness)
    finally:
        os._exit(0)


def _keep_only_stderr() -> None:
    """A pipe or a lock that the job closes must really be closed."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor != 2:
            with contextlib.suppress(OSError):
                os.close(descriptor)


def _watch(job: int, name: str, witness: str) -> str | None:
    deadline, pause = time.monotonic() + _WATCH_SECONDS, _SHORTEST_PAUSE
    programs = {os.path.basename(name)}
    parents: dict[int, int] = {}
    while _state_and_parent(job)[0] not in _ENDED:
        pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
        parents = {
            pid: parents[pid] if pid in parents else _state_and_parent(pid)[1] for pid in pids
        }
        for pid, program in _processes_down_to_pythons(job, parents):
            programs.add(program.partition(".")[0])
            if program.startswith("python") and _has_lost_the_hook(pid):
                return f"{name} started a Python (process {pid}) that is not hooked"
        if time.monotonic() > deadline:
            return None
        time.sleep(pause)
        pause = min(pause * 1.2, _LONGEST_PAUSE)
    if os.path.exists(witness) and programs.isdisjoint(_REMOTE_LAUNCHERS):
        return f"hooked nothing: {name} started no Python 3.8 or newer that read our PYTHONPATH"
    return None


def _state_and_parent(pid: int) -> tuple[str, int]:
    state, parent, *_ = (read_text(f"/proc/{pid}/stat") or "X 0").rpartition(") ")[2].split()
    return state, int(parent)


def _processes_down_to_pythons(pid: int, parents: dict[int, int]) -> Iterator[tuple[int, str]]:
    """What a Python starts is left out: pip and Inductor give their helpers paths of their own."""
    try:
        program = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    except OSError:
        return
    yield pid, program
    if not program.startswith("python"):
        for child in (child for child, parent in parents.items() if parent == pid):
            yield from _processes_down_to_pythons(child, parents)


def _has_lost_the_hook(pid: int) -> bool:
    items = (read_text(f"/proc/{pid}/environ") or "").split("\0")
    given = dict(item.partition("=")[::2] for item in items)
    # Until the job has replaced abicheck's own Python, that process lacks the witness too.
    is_the_jobs = variables.WITNESS in given and given.get("ABICHECK") != "off"
    return is_the_jobs and not variables.passes_the_hook_on(given.get("PYTHONPATH", ""))
