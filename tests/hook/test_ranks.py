"""Under a launcher, a diagnosis ends the log, and stands once for all the ranks."""

import os
import subprocess
import sys

import pytest

from support import EXT_SUFFIX, abicheck, extension
from support.snippets import uses

pytestmark = pytest.mark.slow

OUT_OF_MEMORY = "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')"
RECORDED = f"""
from torch.distributed.elastic.multiprocessing.errors import record
@record
def main():
    {OUT_OF_MEMORY}
main()
"""
LAUNCHER = """
import os, subprocess, sys
ranks = [dict(os.environ, LOCAL_RANK=rank) for rank in "012"]
jobs = [subprocess.Popen([sys.executable, "-c", sys.argv[1]], env=rank) for rank in ranks]
print("statuses", [job.wait() for job in jobs], file=sys.stderr)
"""


@pytest.fixture(autouse=True)
def _nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield
    assert not list(tmp_path.glob("abicheck-*"))


@pytest.fixture
def ops(venv):
    extension(venv.site / f"ops/core{EXT_SUFFIX}", uses("gone"))
    venv.install("ops", files={"ops/__init__.py": "from . import core"})
    return venv


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import ops", "missing-symbol/"),
        (OUT_OF_MEMORY, "not-abi/out-of-memory"),
        (RECORDED, "not-abi/out-of-memory"),
        ("import os; os.abort()", "died of SIGABRT"),
    ],
    ids=["import", "error", "recorded error", "abort"],
)
def test_torchrun(cpu_python, ops, tmp_path, code, words):
    (tmp_path / "job.py").write_text(code)
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [cpu_python, *torchrun, "--nproc-per-node=2", tmp_path / "job.py"]
    path = os.fspath(ops.site) if "ops" in code else ""
    result = abicheck_run(*command, PYTHONPATH=path)
    assert (result.returncode, result.stderr.count(words)) == (1, 1), result.stderr
    assert words in result.stderr.rpartition("=" * 20)[2]


@pytest.mark.parametrize("mode", ["repair", "check"])
def test_an_error_that_the_ranks_survive_is_announced_at_once_and_explained_last(ops, mode):
    code = "try:\n    import ops\nexcept ImportError:\n    pass"
    result = abicheck("run", "--", ops.python, "-c", LAUNCHER, code, env={"ABICHECK": mode})
    before, _, after = result.stderr.partition("statuses [0, 0, 0]")
    (announcement,) = before.splitlines()
    assert f"ops/core{EXT_SUFFIX}" in announcement
    assert after.count("missing-symbol/") == 1


@pytest.mark.parametrize(
    "launcher",
    [["-E", "-c", LAUNCHER], ["-c", LAUNCHER.replace("RANK=rank", "RANK=rank, TMPDIR='/'")]],
    ids=["without the hook", "with another folder"],
)
def test_other_launchers_get_one_diagnosis_too(venv, launcher):
    result = abicheck_run(venv.python, *launcher, OUT_OF_MEMORY)
    assert result.stderr.count("not-abi/out-of-memory") == 1


def test_a_launcher_that_is_killed_loses_no_diagnosis(venv):
    result = abicheck_run(venv.python, "-c", LAUNCHER + "os.kill(os.getpid(), 9)", OUT_OF_MEMORY)
    assert result.returncode == -9
    assert result.stderr.partition("statuses")[2].count("not-abi/out-of-memory") == 1


def test_a_rank_speaks_for_itself_where_it_can_leave_no_message(venv):
    launcher = LAUNCHER.replace('"012"', '"0"')
    result = abicheck_run(venv.python, "-c", launcher, OUT_OF_MEMORY, TMPDIR="/no/such/folder")
    assert result.stderr.partition("statuses [1]")[0].count("not-abi/out-of-memory") == 1


def abicheck_run(*command, **variables):
    run = [sys.executable, "-m", "abicheck", "run", "--", *command]
    environment = {**os.environ, **variables}
    return subprocess.run(run, env=environment, capture_output=True, text=True, timeout=600)
