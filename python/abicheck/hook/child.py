"""Asking the whole of abicheck a question, in a child process. See api/hook_service.py."""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
from typing import Any

from .errors import mode
from .variables import checker

# A fault in the child comes back as one line, not as a traceback in the job's log. The child's own
# path holds only the standard library, which stays first.
_START = """\
import sys
try:
    sys.path += [entry for entry in sys.argv[1:] if entry not in sys.path]
    from abicheck.api.hook_service import main
    main()
except Exception as error:
    print(repr(error), end="")
    sys.exit(1)
"""
_CXX_RUNTIME = ("libstdc++.so", "libgcc_s")
_QUICK_SECONDS = 120
# A repair takes as long as it takes; a job that has failed should not be kept from ending.
_SECONDS = {
    "repair": None,
    "mend": None,
    "ensure": None,
    "explain": 20,
    "next_step": 20,
    "installed": 30,
    "death": 60,
}
_SECONDS_TO_CLEAN_UP = 5


def loaded_cxx_runtime() -> list[str]:
    """Return the copies of libstdc++ and libgcc that this process has, which decide each load."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            paths = {line.rstrip(b"\n").split(None, 5)[-1] for line in maps}
    except OSError:
        return []
    names = map(os.fsdecode, paths)
    return sorted(path for path in names if os.path.basename(path).startswith(_CXX_RUNTIME))


def ask(task: str, **details: object) -> dict[str, Any]:
    request = {
        "task": task,
        "job": os.getpid(),
        "python": sys.executable,
        "loaded": loaded_cxx_runtime(),
        "may_write": mode() == "repair",
        **details,
    }
    python, *search = checker()
    child = subprocess.Popen(
        [python, "-I", "-S", "-c", _START, *search],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if task in ("explain", "next_step") else None,
        env={**os.environ, "ABICHECK": "off"},
        # Ctrl-C and a scheduler's signals are for the job, which may choose to carry on.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    try:
        limit = _SECONDS.get(task, _QUICK_SECONDS)
        output, _ = child.communicate(json.dumps(request).encode(), timeout=limit)
    except BaseException:
        _end(child)
        raise
    if child.returncode:
        raise RuntimeError(output.decode(errors="replace") or f"status {child.returncode}")
    answer: dict[str, Any] = pickle.loads(output)  # from our own child
    return answer


def _end(child: subprocess.Popen[bytes]) -> None:
    """End the child, after a moment in which it can end its compilers and remove their files."""
    child.terminate()
    try:
        child.wait(_SECONDS_TO_CLEAN_UP)
    except subprocess.TimeoutExpired:
        child.kill()
