"""Ranks that wait on torch 2.13's lock, and signals that arrive while the hook is at work."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.caches import OP, corrupt
from support.compiler import _MODULE
from support.jobs import User, slow_compiler, succeeded

pytestmark = pytest.mark.slow

LOAD = """
import os, sys
from torch.utils.cpp_extension import load
ranks = [os.fork() or os._exit(os.write(1, load("op", [sys.argv[1]], ["-DSLOW"]).__name__.encode()))
         for _ in range(3)]
for _ in ranks:
    os.wait()
"""
LOAD_ALONE = """
import sys
from torch.utils.cpp_extension import load
print(load("op", [sys.argv[1]], ["-DSLOW"]).__name__)
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "op.cpp").write_text(OP + _MODULE % {"name": "op"})
    return tmp_path / "op.cpp"


@pytest.fixture
def user(cpu_python, tmp_path):
    compiler = slow_compiler(tmp_path, seconds=0)
    return User(cpu_python, tmp_path, CXX=compiler, TORCH_NO_COMPILER_WRAPPER=1)


def test_ranks_wait_in_silence_for_an_ordinary_build(user, source, tmp_path):
    slow_compiler(tmp_path, seconds=7)
    result = succeeded(user.run("-c", LOAD, source, hook=True))
    assert (result.stdout, result.stderr) == ("opopop", "")


def test_ranks_wait_in_silence_for_a_repair(user, source, tmp_path):
    succeeded(user.run("-c", LOAD_ALONE, source))
    corrupt(next(user.cache.glob("*/op")))
    slow_compiler(tmp_path, seconds=7)
    result = succeeded(user.run("-c", LOAD, source, hook=True))
    assert result.stdout == "opopop"
    assert [line.split()[1] for line in result.stderr.splitlines()] == ["repairing", "repaired"]


def test_one_rank_takes_over_a_dead_lock_without_writing_to_the_home_folder(user, source, tmp_path):
    lock = tmp_path / "cache" / "op" / "lock"
    lock.parent.mkdir(parents=True)
    lock.touch(0o755)
    unwritable = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"], "/proc/none")
    variables = {"TORCH_EXTENSIONS_DIR": str(tmp_path / "cache"), **unwritable}
    result = succeeded(user.run("-c", LOAD, source, hook=True, **variables))
    assert result.stdout == "opopop"
    assert [line.split()[1] for line in result.stderr.splitlines()] == ["took"]
    assert not lock.exists()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


CARRY_ON = "import signal; signal.signal(signal.SIGINT, lambda *_: print('noted'))"
TIME_OUT = """
import signal
def expire(*_):
    raise TimeoutError
signal.signal(signal.SIGUSR1, expire)
"""


@pytest.mark.parametrize(
    ("before", "number", "status", "last_line"),
    [
        ("", signal.SIGINT, -signal.SIGINT, "KeyboardInterrupt"),
        ("", signal.SIGKILL, -signal.SIGKILL, "abicheck: repairing op"),
        (TIME_OUT, signal.SIGUSR1, 1, "TimeoutError"),
        (CARRY_ON, signal.SIGINT, 0, "abicheck: repaired op"),
    ],
    ids=["interrupted", "killed", "timed out", "carries on"],
)
def test_a_signal_during_a_repair_is_the_jobs_own(
    user, source, tmp_path, before, number, status, last_line
):
    succeeded(user.run("-c", LOAD_ALONE, source))
    corrupt(next(user.cache.glob("*/op")))
    slow_compiler(tmp_path, seconds=600 if status else 2)
    compiling = tmp_path / "compiling"
    compiling.write_text("")
    hooked = [sys.executable, "-m", "abicheck", "run", "--", user.python]
    with subprocess.Popen(
        [*hooked, "-c", before + LOAD_ALONE, source],
        env={**os.environ, **user.env},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as job:
        wait_until(compiling.read_text)
        os.killpg(job.pid, number)
        log = job.communicate(timeout=120)[1]
    assert (job.returncode, log.splitlines()[-1][: len(last_line)]) == (status, last_line), log
    assert "hook_service" not in log
    assert log.count("Traceback") <= 1
    wait_until(lambda: not is_running(int(compiling.read_text())))
