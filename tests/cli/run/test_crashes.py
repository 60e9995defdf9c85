"""The explanation of a crash, which comes from a watcher beside the job."""

import os
import signal
import subprocess
import sys
import time

import pytest

from support import EXT_SUFFIX, abicheck, extension
from support.snippets import uses

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-m", "abicheck", "run", "--"]
OLD_KERNEL = ["setarch", "--uname-2.6"]
# It dies once the watcher has it in sight. Its memory takes as long to free as a real job's.
CRASH = """
import glob, mmap, os, resource, signal, sys, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
memory = mmap.mmap(-1, int(os.environ.get("MEGABYTES", 1)) << 20, mmap.MAP_SHARED | 0x8000)
def is_watched():
    links = glob.glob("/proc/[0-9]*/fd/*")
    return any(target(link) == f"/proc/{os.getpid()}/task/{os.getpid()}/stat" for link in links)
def target(link):
    try:
        return os.readlink(link)
    except OSError:
        return None
while "ABICHECK_HOOKED" in os.environ and not is_watched():
    time.sleep(0.01)
exec(sys.argv[1])
"""
SEGV = "import ctypes; ctypes.string_at(0)"
LAUNCH = "import subprocess, sys; subprocess.call([sys.executable, *sys.argv[1:]]); sys.exit(1)"


@pytest.fixture
def crash(tmp_path, monkeypatch):
    """The start of a command whose last argument is the code that ends it."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "crash.py").write_text(CRASH)
    return [sys.executable, str(tmp_path / "crash.py")]


def output_of(*command, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("name", ["SIGABRT", "SIGBUS", "SIGILL", "SIGSEGV"])
def test_a_fatal_signal_is_followed_by_a_look_at_the_caches(crash, tmp_path, name):
    result = abicheck("run", "--", *crash, f"os.kill(os.getpid(), signal.{name})")
    assert result.status == -getattr(signal, name)
    assert f"the job died of {name}, but no package or build cache shows a fault" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["crash.py"]


@pytest.mark.parametrize(
    "around",
    [
        ["sh", "-c", '"$@"; exit 0', "sh"],
        ["sh", "-c", '[ -z "$PYTHONPATH" ] && "$@"; exit 0', "sh"],
        [sys.executable, "-c", LAUNCH.replace("sys.executable, ", "")],
    ],
    ids=["script", "script without the hook", "launcher"],
)
def test_a_crash_inside_the_job_is_explained_once(crash, around):
    assert abicheck("run", "--", *around, *crash, SEGV).stderr.count("died of SIGSEGV") == 1


@pytest.mark.parametrize("kernel", [[], OLD_KERNEL], ids=["this kernel", "old kernel"])
@pytest.mark.parametrize(
    "end",
    [
        "sys.exit(139)",
        "os._exit(245)",
        "os.kill(os.getpid(), signal.SIGKILL)",
        "signal.signal(11, lambda *_: sys.exit(139)); os.kill(os.getpid(), 11)",
    ],
)
def test_no_other_end_is_called_a_crash(crash, kernel, end):
    assert output_of(*kernel, *RUN, *crash, end).stderr == ""


def test_an_old_kernel_shows_the_crash_of_a_large_process(crash):
    done = output_of(*OLD_KERNEL, *RUN, "sh", "-c", '"$@"; :', "sh", *crash, SEGV, MEGABYTES="1000")
    assert "died of SIGSEGV" in done.stderr


def test_faulthandler_keeps_its_traceback(crash):
    stderr = output_of(*RUN, *crash, SEGV, PYTHONFAULTHANDLER="1").stderr
    assert stderr.index("in string_at") < stderr.index("died of SIGSEGV")


def test_a_log_file_gets_the_explanation(crash, tmp_path):
    log = tmp_path / "log"
    with log.open("w") as file:
        assert subprocess.call([*RUN, *crash, SEGV], stderr=file) == -signal.SIGSEGV
    for _ in range(1200):
        if "died of SIGSEGV" in log.read_text():
            break
        time.sleep(0.05)
    assert "died of SIGSEGV" in log.read_text()


def test_the_caches_that_a_script_chose_are_the_ones_scanned(crash, tmp_path):
    (tmp_path / "mine/op").mkdir(parents=True)
    (tmp_path / "mine/op/build.ninja").touch()
    (tmp_path / "mine/op/op.so").write_bytes(b"\x7fELF")
    line = f'TORCH_EXTENSIONS_DIR={tmp_path}/mine "$@"; :'
    stderr = abicheck("run", "--", "sh", "-c", line, "sh", *crash, SEGV).stderr
    assert f"{tmp_path}/mine" in stderr


def test_a_broken_package_is_named_after_an_abort(crash, venv):
    extension(venv.site / f"ops/core{EXT_SUFFIX}", uses("gone"))
    venv.install("ops", files={"ops/__init__.py": "from . import core"})
    stderr = abicheck("run", "--", venv.python, crash[1], "os.abort()").stderr
    assert "died of SIGABRT. This is broken, and may be the cause:\n✗ ops" in stderr


def test_it_can_be_turned_off(crash):
    assert abicheck("run", "--", *crash, SEGV, env={"ABICHECK": "off"}).stderr == ""


@pytest.mark.parametrize("is_seen_by_the_watcher", [False, True])
def test_a_launcher_that_reports_a_dead_rank_gets_one_look(crash, is_seen_by_the_watcher):
    code = "raise RuntimeError('traceback : Signal 11 (SIGSEGV) received by PID 12')"
    if is_seen_by_the_watcher:
        code = (
            "import os, subprocess, sys, time; subprocess.call(sys.argv[1:])\n"
            "mark = os.environ['ABICHECK_HOOKED'] + '.SIGSEGV'\n"
            "while not os.path.exists(mark): time.sleep(0.01)\n"
        ) + code
    done = output_of(*RUN, sys.executable, "-c", code, *crash, SEGV)
    assert (done.returncode, done.stderr.count("died of SIGSEGV")) == (1, 1)
