"""What `abicheck run` says once a job has died in a way that a broken library can cause."""

import os

from abicheck.hook.errors import say_once
from abicheck.system.process import which


def look(program: str, cause: str, who: str = "the job") -> None:
    """Scan for the Python behind `program`, and print the result. This never fails."""
    from abicheck.hook.child import ask  # A healthy job should start without it.

    try:
        said = ask("death", signal=cause, who=who, python=_python_of(program), loaded=[])
        say_once(f"death by {cause}", said["diagnosis"])
    except KeyboardInterrupt:
        return
    except Exception as error:  # noqa: BLE001 - the job's status is the last word
        say_once("death", f"{who} died of {cause}; its binaries could not be checked ({error})")


def _python_of(program: str) -> str | None:
    """Return the Python beside a launcher such as torchrun, or for a script, the one on PATH."""
    search = os.pathsep.join(os.get_exec_path())
    path = which(program, search)
    if path is None or os.path.basename(path).startswith("python"):
        return path
    folder = os.path.dirname(path)
    is_in_an_environment = any(
        os.path.exists(os.path.join(folder, os.pardir, mark))
        for mark in ("pyvenv.cfg", "conda-meta")
    )
    search = folder if is_in_an_environment else search
    return which("python", search) or which("python3", search)
