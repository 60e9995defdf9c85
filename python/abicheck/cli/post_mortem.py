"""What `abicheck run` says once a job has died in a way that a broken library can cause."""

from __future__ import annotations

import os
import sys

from abicheck.hook.errors import say_once
from abicheck.system.process import signed, which

_SIGNALS = {7: "SIGBUS", 4: "SIGILL", 11: "SIGSEGV"}
# A shell exits with 128 and the number of its command's signal, and DeepSpeed's launcher with
# minus that number.
_BY_STATUS = {
    status: name
    for number, name in _SIGNALS.items()
    for status in (-number, 128 + number, 256 - number)
}
_ON_WINDOWS = {
    signed(0xC0000005): "an access violation",
    signed(0xC0000006): "an error in paging a file in",
    signed(0xC000001D): "an illegal instruction",
}


def look(program: str, status: int) -> None:
    """`status` is the job's, as `subprocess` gives it. No failure here may change it."""
    cause = (_ON_WINDOWS if sys.platform == "win32" else _BY_STATUS).get(status)
    if cause is None:
        return
    from abicheck.hook.child import ask

    try:
        answer = ask("death", signal=cause, who="the job", python=_python_of(program), loaded=[])
        say_once("death", answer["diagnosis"])
    except KeyboardInterrupt:
        return
    except Exception as error:  # noqa: BLE001 - the job's status is the last word
        say_once("death", f"the job died of {cause}; the caches could not be checked ({error})")


def _python_of(program: str) -> str | None:
    """A launcher such as torchrun lies beside its Python, and a script runs the one on PATH."""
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
