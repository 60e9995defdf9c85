"""A user's file with the name of a standard module is the job's alone."""

import subprocess
import sys

import pytest

from support import abicheck, extension
from support.snippets import uses

pytestmark = pytest.mark.slow

# Python itself imports these before any of abicheck runs, or they do not exist on this system.
UNAVOIDABLE = {"__future__", "encodings", "runpy", "msvcrt", "winreg", "nt"}
STARTUP = "import runpy, sys; print(*sys.modules)"


@pytest.fixture(params=["PYTHONPATH", "the current folder"])
def shadowed(request, tmp_path, monkeypatch):
    """Nearly every standard module has a namesake that ends the process."""
    early = subprocess.check_output([sys.executable, "-c", STARTUP], text=True).split()
    for name in sys.stdlib_module_names - UNAVOIDABLE - {*early}:
        if not name.startswith("_"):
            (tmp_path / f"{name}.py").write_text(f"raise SystemExit('their {name} ran')")
    (tmp_path / "select.py").write_text("theirs = True")
    if request.param == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    else:
        monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", ["scan", "explain", "repair", "run"])
def test_a_command_works(shadowed, env, home, command):
    (home / "log").write_text("CUDA out of memory. Tried to allocate 2.00 GiB")
    arguments = {"explain": [home / "log"], "run": ["--", env.python, "-c", "pass"]}
    result = abicheck(command, *arguments.get(command, ["--python", env.python]))
    assert (result.status, result.stderr) == (command == "explain", "")


def test_the_hook_works_and_the_job_keeps_its_own_module(shadowed, venv, home):
    extension(home / "op.so", uses("gone"), name="op")
    code = (
        f"import sys; sys.path.append({str(home)!r})\n"
        "try: import op\n"
        "finally: import select; print(select.theirs)"
    )
    command = [sys.executable, "-m", "abicheck", "run", "--", venv.python, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert "missing-symbol/" in done.stderr
    assert "could not check" not in done.stderr
