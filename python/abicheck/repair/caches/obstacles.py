"""Reasons not to repair an entry, each as the finding that the user is shown."""

import os
import stat
from collections.abc import Sequence
from dataclasses import replace

from abicheck.findings import Evidence, Finding, Fix
from abicheck.findings.actions import Remedy, Run, Way, one_way, ways
from abicheck.machine.runtime import Runtime
from abicheck.system import folders, process
from abicheck.system.paths import names_in
from abicheck.system.process import Outcome

# The variable that a scheduler sets inside a job, and how to run a command in one.
_SCHEDULERS = {
    "sbatch": ("SLURM_JOB_ID", "srun"),
    "qsub": ("PBS_JOBID", None),
    "bsub": ("LSB_JOBID", "bsub -I"),
}
_MOST_OUTPUT_LINES = 6


class Obstacle(Exception):
    """Something stops the repair, so the entry stays as it was."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


def failed(message: str, output: str = "", way: Way | None = None) -> Obstacle:
    lines = [line for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if "error" in line.lower() and len(line) < 500]
    shown = telling[:_MOST_OUTPUT_LINES] or lines[-_MOST_OUTPUT_LINES:]
    evidence = tuple(Evidence("output", line[:500]) for line in shown)
    return Obstacle(
        Finding("jit-cache/repair-failed", message, "warning", evidence, advice=ways(way))
    )


def require_success(program: str, outcome: Outcome) -> None:
    if not outcome.ok:
        raise failed(f"{program} {outcome.ending}", outcome.stdout + outcome.stderr) from None


def finding_of(error: Exception, folder: str) -> Finding:
    """Return the error to report when an exception ends the work that the user asked for."""
    obstacle = error if isinstance(error, Obstacle) else failed(str(error))
    return replace(obstacle.finding, severity="error", path=folder)


def require_trust(folder: str, above: Sequence[str], private_cache: Remedy) -> None:
    """Refuse an entry that another user can have written, since we would run its commands.

    `above` are the folders of the cache that hold this entry, and `private_cache` says how to stop
    using another user's.
    """
    if not hasattr(os, "geteuid"):
        return
    names = (name for name in names_in(folder) if name != "lock" and not folders.is_own(name))
    inside = (os.path.join(folder, name) for name in names)
    for path in (folder, *filter(os.path.exists, inside), *above):
        status = os.stat(path)
        is_above = path in above
        if status.st_uid != os.geteuid() and not (is_above and status.st_uid == 0):
            raise _untrusted(f"another user owns {path}", private_cache)
        if status.st_mode & stat.S_IWOTH and not (is_above and status.st_mode & stat.S_ISVTX):
            raise _untrusted(f"anyone may write to {path}", _close(path))


def require_trusted_tree(root: str) -> None:
    """Refuse a checkout that anyone but this user or the administrator can have written to."""
    if not hasattr(os, "geteuid"):
        return
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        for path in filter(os.path.exists, (folder, *(os.path.join(folder, n) for n in names))):
            status = os.stat(path)
            if status.st_uid not in (0, os.geteuid()):
                way = Remedy("build from a checkout of your own")
                raise _untrusted(f"another user owns {path}", way, "checkout")
            if status.st_mode & stat.S_IWOTH:
                raise _untrusted(f"anyone may write to {path}", _close(root), "checkout")


def _close(path: str) -> Remedy:
    step = Run(("chmod", "-R", "o-w", path))
    return Remedy("if you trust what is there, close it and repair again", (step,))


def _untrusted(why: str, way: Way, what: str = "entry") -> Obstacle:
    message = f"{why}, so the commands in this {what} are not run"
    return Obstacle(Finding("jit-cache/untrusted", message, "warning", advice=(way,)))


def require_compute_node(arguments: Sequence[str], runtime: Runtime, hardware: str) -> None:
    path = runtime.environment.get("PATH", "")
    if any(variable in os.environ for variable, _ in _SCHEDULERS.values()):
        return
    for submit, (_, launcher) in _SCHEDULERS.items():
        if process.which(submit, path):
            again = Run((*(launcher or "").split(), "abicheck", "repair", *arguments))
            advice = one_way("repair it inside a job", *([again] if launcher else []))
            message = (
                f"this looks like a login node, whose {hardware} may not be the compute nodes'"
            )
            raise Obstacle(Finding("jit-cache/login-node", message, "warning", advice=advice))


def busy() -> Obstacle:
    message = "a job is building it, or changed it during the repair"
    return Obstacle(Finding("jit-cache/building", message, "note", fix=Fix("try again afterwards")))
