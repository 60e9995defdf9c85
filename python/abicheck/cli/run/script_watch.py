"""Noticing that a launch script has turned the hook off by replacing PYTHONPATH."""

import os

from abicheck.cli.run.process_tree import environment_of, program_of
from abicheck.hook import variables
from abicheck.hook.errors import say_once
from abicheck.system.text import printable

# These start their Pythons on other machines, or under a daemon, where we cannot see them.
_REMOTE_LAUNCHERS = frozenset({"mpiexec", "mpirun", "orterun", "pdsh", "sbatch", "srun", "ssh"})
_ADVICE = (
    'A script that sets PYTHONPATH must keep the old value (PYTHONPATH="mine:$PYTHONPATH"), '
    "or have `abicheck run --` just before its Python"
)


class ScriptWatch:
    """Warns, at most once, if what the watcher sees of a job shows that it lost the hook."""

    def __init__(self, name: str) -> None:
        self._name = printable(name)
        self._may_be_hooked = os.path.basename(name) in _REMOTE_LAUNCHERS

    def saw_the_hook(self) -> None:
        self._may_be_hooked = True

    def saw(self, pid: int) -> None:
        program = program_of(pid)
        self._may_be_hooked |= program.partition(".")[0] in _REMOTE_LAUNCHERS
        if program.startswith("python") and _has_lost_the_hook(pid):
            _warn(f"{self._name} started a Python (process {pid}) that is not hooked")

    def finish(self) -> None:
        if not self._may_be_hooked:
            lack = "no Python 3.8 or newer that read our PYTHONPATH"
            _warn(f"hooked nothing: {self._name} had started {lack} when it ended")


def _warn(fault: str) -> None:
    say_once("unhooked", f"{fault}. {_ADVICE}")


def _has_lost_the_hook(pid: int) -> bool:
    given = environment_of(pid) or {}
    # Until the job has replaced abicheck's own Python, that process lacks the witness too.
    is_the_jobs = variables.WITNESS in given and given.get("ABICHECK") != "off"
    return is_the_jobs and not variables.passes_the_hook_on(given.get("PYTHONPATH", ""))
