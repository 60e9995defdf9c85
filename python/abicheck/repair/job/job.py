"""The user's command, and how to make it run in another environment than the one that it names."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from abicheck.machine.runtime import Python
from abicheck.repair.job.scratch import script_at
from abicheck.repair.packages import places
from abicheck.system import process, shell
from abicheck.system.errors import AbicheckError

# A shell script may activate the real environment, or name its Python. With this on PYTHONPATH,
# that Python hands over to the other one as it starts. An empty entry of PYTHONPATH stands for the
# current folder, so where a script appends to the variable, ours has to give way to that folder.
_HAND_OVER = """\
import os, sys
if os.path.realpath(sys.prefix) == {real!r}:
    words = getattr(sys, "orig_argv", None) or open("/proc/self/cmdline").read().split("\\0")[:-1]
    os.execv({python!r}, [{python!r}, *words[1:]])
was_empty = {was_unset!r} and os.environ["PYTHONPATH"] != {folder!r}
at = sys.path.index({folder!r})
sys.path[at : at + 1] = [os.getcwd()] if was_empty else []
ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = ours
"""
_CACHES = (
    *("TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "NUMBA_CACHE_DIR"),
    *("FLASHINFER_WORKSPACE_BASE", "TVM_FFI_CACHE_DIR", "VLLM_CACHE_ROOT"),
)
# `uv run` would put the locked packages back. A crash shows its frames only with faulthandler.
_ALWAYS = {"UV_NO_SYNC": "1", "PYTHONFAULTHANDLER": "1"}


class Invocation(NamedTuple):
    words: Sequence[str]
    variables: dict[str, str]


class Job(NamedTuple):
    words: Sequence[str]
    timeout: float | None = None  # If it is still running after this long, it has passed.

    def __str__(self) -> str:
        return shell.command(*self.words)

    def here(self, python: Python) -> Invocation:
        """Return how to run it in the real environment, whose programs come first on PATH."""
        path = os.pathsep.join([os.path.dirname(python.executable), os.environ.get("PATH", "")])
        if (program := process.which(self.words[0], path)) is None:
            why = "it is not executable" if os.path.isfile(self.words[0]) else "no such command"
            raise AbicheckError(f"{self.words[0]}: {why}")
        return Invocation([program, *self.words[1:]], {**os.environ, **_ALWAYS, "PATH": path})

    def elsewhere(self, python: Python, root: str, folder: str) -> Invocation:
        """Return how to run it in the environment at `root`. `folder` is for its build caches."""
        (program, *rest), variables = self.here(python)
        variables["PATH"] = f"{root}/bin{os.pathsep}{variables['PATH']}"
        variables |= dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), root)
        variables |= {name: os.path.join(folder, name.lower()) for name in _CACHES}
        home, name = os.path.split(os.path.abspath(program))
        if os.path.realpath(home) == os.path.realpath(os.path.dirname(python.executable)):
            program = os.path.join(root, "bin", name)
        if not (program.startswith(root) and _starts_python(program, root)):
            _hand_over(variables, python, root, os.path.join(folder, "start"))
        return Invocation([program, *rest], variables)


def interpreter_of(words: Sequence[str]) -> str | None:
    """Return the Python that a command is, or that its script names, if it has one."""
    program = process.which(words[0], os.environ.get("PATH", ""))
    if program is None:
        return None
    program, script = os.path.abspath(program), script_at(program)
    if script is None:
        return program if os.path.basename(program).startswith("python") else None
    beside = os.path.join(os.path.dirname(program), "python")
    return beside if _starts_python(program, os.path.dirname(os.path.dirname(program))) else None


def _starts_python(program: str, root: str) -> bool:
    start = (script_at(program) or "")[:1000]
    return f"{root}/bin/python" in start or os.path.basename(program).startswith("python")


def _hand_over(variables: dict[str, str], python: Python, root: str, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    given = variables.get("PYTHONPATH")
    values = {"real": places.root_of(python), "python": f"{root}/bin/python", "folder": folder}
    with open(os.path.join(folder, "sitecustomize.py"), "w", encoding="utf-8") as file:
        file.write(_HAND_OVER.format(was_unset=not given, **values))
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, given]))
