"""The hook's request for the last lines of a failed job. See hook/next_step.py."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from abicheck.hook import last_pass
from abicheck.hook.job import Job
from abicheck.knowledge.import_errors import NATIVE_FAILURE
from abicheck.system import shell
from abicheck.system.errors import AbicheckError
from abicheck.system.text import HIDDEN, listed, printable

if TYPE_CHECKING:
    from abicheck.diagnose.scene import Scene
    from abicheck.repair.job.failure import Failure

# A traceback with none of these shows no failed import, and no name that a module lacks.
_MAY_BE_OF_PACKAGES = r"ImportError|ModuleNotFoundError|module '.*' has no|-packages/.*<module>"
_MOST_CHANGES = 4


def next_step(request: dict[str, Any]) -> dict[str, str]:
    """Answer with the lines, or with none if no package is suspected of the error."""
    job, log, crash = Job(*request["described"]), request["log"], request["crash"]
    job.return_to_its_terminal()
    now = last_pass.installed_in(request["sites"])
    own = last_pass.packages_of(request["prefix"], job.name)
    # As for `repair`, a package that was only added does not make a suspect of every error.
    is_suspect = crash or not own.items() <= now.items()
    if not (is_suspect or re.search(_MAY_BE_OF_PACKAGES, log) or NATIVE_FAILURE.search(log)):
        return {"diagnosis": ""}
    scene, failure = _read(request)
    if not (is_suspect or _points_to_packages(failure)):
        return {"diagnosis": ""}
    cause = str(failure) if failure.kind else request["error"]
    lines = [f"the job ran into {f'a crash ({crash})' if crash else cause}"]
    if then := own or last_pass.packages_of(request["prefix"], last_pass.ANY_JOB):
        since = "it last passed" if own else "another job passed in this environment"
        changes = listed(_changes(then, now, failure), _MOST_CHANGES) or "no package"
        lines.append(f"  Changed since {since}: {changes}")
    lines += _how_to_repair(job, scene, request["python"])
    return {"diagnosis": "\n".join(map(printable, lines))}


def _read(request: dict[str, Any]) -> tuple[Scene, Failure]:
    """Read the job's environment and its traceback."""
    from abicheck.api.hook_request import scene_of  # A plain bug is told apart without these.
    from abicheck.repair.job.failure import Failure
    from abicheck.repair.job.running import Ran

    scene = scene_of(request)
    return scene, Failure(Ran(1, request["log"], 0), scene)


def _points_to_packages(failure: Failure) -> bool:
    is_an_import = failure.module_imported or (failure.kind == "ImportError" and failure.through)
    return bool(is_an_import or failure.absent_module or failure.lack or failure.is_native)


def _changes(then: dict[str, str], now: dict[str, str], failure: Failure) -> list[str]:
    """Describe each change: first those nearest to the error, and those of new packages last."""
    lacking = [failure.lack.package] if failure.lack else []
    absent = (failure.absent_module or "").partition(".")[0].lower().replace("_", "-")
    frames = [frame.package for frame in reversed(failure.frames)]
    near = [*lacking, absent, *failure.named, *frames]
    names = sorted(
        (name for name in {*then, *now} if then.get(name) != now.get(name)),
        key=lambda name: (near.index(name) if name in near else len(near), name not in then, name),
    )
    return [_change(name, then.get(name), now.get(name)) for name in names]


def _change(name: str, old: str | None, new: str | None) -> str:
    if old and new:
        return f"{name} {old} -> {new}"
    return f"{name} {old} (removed)" if old else f"{name} {new} (new)"


def _how_to_repair(job: Job, scene: Scene, python: str) -> list[str]:
    from abicheck.advice.setup import MachineSetup

    options = [] if _is_implied(python, job.words) else ["--python", python]
    abicheck = MachineSetup(scene).terminal.abicheck
    command = shell.command(*abicheck, "repair", *options, "--", *job.words)
    note = f" (first put your credentials in place of {HIDDEN})" if HIDDEN in command else ""
    note += "" if job.words else " (add the job's own command)"
    return [f"  To look for a cure{note}:", f"    {command}"]


def _is_implied(python: str, words: list[str]) -> bool:
    """Return whether `repair` would choose this Python. A script may have activated another."""
    from abicheck.repair.job.job import interpreter_of
    from abicheck.sources.live.interpreter import choose

    try:
        chosen = choose(interpreter_of(words) if words else None, as_a_whole=True)
    except AbicheckError:
        return False
    return os.path.samefile(os.path.dirname(chosen), os.path.dirname(python))
