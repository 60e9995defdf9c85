"""A job's pass is remembered, and its failure ends with what changed and the command to paste."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from abicheck.hook import last_pass
from abicheck.repair.packages.restore import MARK
from abicheck.system import shell
from support.index import LocalIndex, build_wheel

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-m", "abicheck", "run", "--"]
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
sees_every_status = pytest.mark.skipif(KERNEL < (6, 15), reason="needs Linux 6.15")
PYTHON = ["python", "job.py"]
SCRIPT = ["sh", "-c", "python job.py; status=$?; echo over >&2; exit $status"]
RANKS = """
import os, subprocess, sys
ranks = [dict(os.environ, LOCAL_RANK=rank) for rank in "012"]
jobs = [subprocess.Popen([sys.executable, "job.py"], env=rank) for rank in ranks]
sys.exit(max([job.wait() for job in jobs]))
"""
CHECKED = "import subprocess, sys; subprocess.check_call([sys.executable, 'job.py'])"
JOBS = {
    "script": PYTHON,
    "console script": ["train"],
    "shell script": SCRIPT,
    "launcher": ["python", "-c", RANKS],
    "wrapper": ["python", "-c", CHECKED],
    "nested": ["sh", "-c", f"{shlex.join(RUN + PYTHON)}; exit $?"],
}
USES_OLD = "from lib import old"
LACK = "abicheck: the job ran into ImportError: cannot import name 'old' from 'lib'"


@pytest.fixture(autouse=True)
def _project(venv, tmp_path, monkeypatch):
    """An active environment with lib 1.0. Afterwards, no temporary file may be left."""
    release(venv, "1.0")
    (venv.root / "bin/train").write_text(f"#!{venv.python}\nexec(open('job.py').read())")
    (venv.root / "bin/train").chmod(0o755)
    folders = [venv.root / "bin", os.path.dirname(sys.executable), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("VIRTUAL_ENV", str(venv.root))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.glob("abicheck-*"))


def release(venv, version, name="lib"):
    for old in venv.site.glob(f"{name}-*"):
        shutil.rmtree(old)
    venv.install(name, version, {f"{name}/__init__.py": "old = 1" * (version == "1.0")})


def run(code, command=PYTHON, before=(), **variables):
    with open("job.py", "w") as file:
        file.write(code)
    words, environment = [*before, *RUN, *command], {**os.environ, **variables}
    return subprocess.run(words, env=environment, capture_output=True, text=True, timeout=300)


def last_lines(done):
    assert done.stderr.count("the job ran into") == 1, done.stderr
    return done.stderr[done.stderr.index("abicheck: the job ran into") :].splitlines()


def remembered(venv, command=PYTHON):
    return last_pass.read(str(venv.root), command)


@sees_every_status
@pytest.mark.parametrize("kind", JOBS)
def test_a_failure_is_set_against_the_last_pass(venv, kind):
    assert run(USES_OLD, JOBS[kind]).returncode == 0
    release(venv, "2.0")
    assert last_lines(run(USES_OLD, JOBS[kind])) == [
        LACK,
        "  Changed since it last passed: lib 1.0 -> 2.0",
        "  To look for a cure:",
        f"    abicheck repair -- {shell.command(*JOBS[kind])}",
    ]
    assert remembered(venv, JOBS[kind]) == {"lib": "1.0"}


@pytest.mark.parametrize("kernel", [[], ["setarch", "--uname-2.6"]], ids=["this", "old kernel"])
@pytest.mark.parametrize(
    ("code", "command"),
    [
        ("raise SystemExit(3)", PYTHON),
        ("import os; os._exit(1)", PYTHON),
        ("import os; os.kill(os.getpid(), 9)", PYTHON),
        ("pass", ["sh", "-c", "python job.py; exit 1"]),
        ("pass", ["python", "-c", CHECKED + "; sys.exit(1)"]),
    ],
)
def test_a_job_that_fails_is_not_remembered(venv, kernel, code, command):
    assert run(code, command, kernel).stderr == ""
    assert remembered(venv, command) == {}


def test_an_old_kernel_shows_the_pass_of_a_large_process(venv):
    code = "import mmap, os; memory = mmap.mmap(-1, 1000 << 20, 0x8001); os._exit(0)"
    run(code, before=["setarch", "--uname-2.6"])
    assert remembered(venv) == {"lib": "1.0"}


@sees_every_status
def test_what_is_installed_during_a_job_is_not_what_it_passed_with(venv):
    code = (
        "import os, sys, time; time.sleep(1)\n"
        f"os.mkdir({str(venv.site / 'late-1.dist-info')!r}); os.system('python -c pass')"
    )
    run(code)
    assert remembered(venv) == {"lib": "1.0"}


@pytest.mark.parametrize("variables", [{"ABICHECK": "check"}, {MARK: "1"}, {"HOME": "/dev/null"}])
def test_where_nothing_may_be_written_the_job_runs_as_ever(home, variables):
    done = run("print(1)", **variables)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("import lib; lib.gone", "AttributeError: module 'lib' has no attribute 'gone'"),
        ("import ctypes; ctypes.CDLL('libgone.so')", "OSError: libgone.so: cannot open shared"),
        ("import os, time; time.sleep(1); os.abort()", "a crash (SIGABRT)"),
    ],
)
@sees_every_status
def test_some_errors_need_no_earlier_pass(code, cause):
    first, _, command = last_lines(run(code))
    assert first.startswith(f"abicheck: the job ran into {cause}")
    assert command == "    abicheck repair -- python job.py"


@sees_every_status
def test_a_plain_bug_is_suspect_only_once_its_own_jobs_packages_have_changed(venv):
    run("pass")
    release(venv, "1.0", "added")
    for code in ("{}['key']", "from os import typo"):
        assert "abicheck repair" not in run(code).stderr
    release(venv, "2.0")
    assert "abicheck repair" not in run("{}['key']", ["train"]).stderr
    assert last_lines(run("{}['key']"))[:2] == [
        "abicheck: the job ran into KeyError: 'key'",
        "  Changed since it last passed: lib 1.0 -> 2.0 and added 1.0 (new)",
    ]
    assert "since another job passed" in last_lines(run(USES_OLD, ["train"]))[1]


@sees_every_status
@pytest.mark.parametrize("kind", ["script", "wrapper"])
@pytest.mark.parametrize("code", ["raise KeyboardInterrupt", "import sys; sys.exit(1)"])
def test_an_end_that_was_chosen_gets_nothing(venv, kind, code):
    run("pass", JOBS[kind])
    release(venv, "2.0")
    assert "abicheck repair" not in run(code, JOBS[kind]).stderr


@sees_every_status
@pytest.mark.parametrize("then", ["true", "python -c 'exit(1)'", "python -c 1/0", "kill -INT $$"])
def test_a_failure_that_the_job_gets_over_is_not_its_cause(then):
    assert "the job ran into" not in run("import no", ["sh", "-c", f"python job.py; {then}"]).stderr


@sees_every_status
def test_a_launcher_that_gets_over_its_ranks_errors_has_passed():
    launcher = ["python", "-c", RANKS.replace("sys.exit", "print")]
    assert "the job ran into" not in run("import absent", launcher).stderr


@sees_every_status
def test_a_script_that_moves_the_cache_keeps_its_memory(venv, home):
    command = ["sh", "-c", f"XDG_CACHE_HOME={home}/moved python job.py; exit $?"]
    run("pass", command)
    release(venv, "2.0")
    assert "lib 1.0 -> 2.0" in last_lines(run("1 / 0", command))[1]


@sees_every_status
def test_the_packages_of_the_traceback_come_first(venv):
    for version in ("1.0", "2.0"):
        for name in ("a", "b", "c", "d", "e", "lib"):
            release(venv, version, name)
        done = run(USES_OLD)
    assert re.search(r"passed: lib 1.0 -> 2.0, a .* and 2 more$", last_lines(done)[1])


def test_ranks_without_a_watcher_get_it_once_too():
    done = run("import absent", JOBS["launcher"], TMPDIR="/no/such/folder")
    assert "No module named 'absent'" in last_lines(done)[0]


@sees_every_status
def test_secrets_are_neither_shown_nor_stored(home):
    secrets = ["https://me:hush@host/a?b=hush", "--hf-token", "hush", "--api_key=hush"]
    command = [*PYTHON, *secrets, "x TOKEN=hush --password 'a hush'", "--eos_token", "</s>"]
    code = "import os; print(bytes.fromhex(os.environ['PYTHON_ABICHECK_COMMAND']))"
    assert "hush" not in run(code, command).stdout
    assert {path.read_text() for path in home.rglob("passes/*")} == {"lib 1.0\n"}
    *_, note, line = last_lines(run("import absent", command))
    assert "hush" not in line
    assert line.endswith("--eos_token '</s>'")
    assert "in place of ****" in note


def test_a_very_long_command_still_starts():
    *_, note, line = last_lines(run("import absent", [*PYTHON, *["x" * 100_000] * 3]))
    assert (line, "add the job's own command" in note) == ("    abicheck repair --", True)


def test_nothing_is_said_in_a_trial_run():
    assert "the job ran into" not in run("import absent", **{MARK: "1"}).stderr


@sees_every_status
def test_the_printed_command_cures_the_job(venv, home):
    """Neither abicheck nor the environment is on PATH, and a script activates the latter."""
    tools = home / "tools"
    tools.mkdir()
    (tools / "uv").symlink_to(shutil.which("uv"))
    with open("my job.sh", "w") as file:
        file.write(f". {venv.root}/bin/activate\npython job.py\n")
    plain = {"PATH": f"{tools}:{os.defpath}", "VIRTUAL_ENV": ""}
    run(USES_OLD, ["bash", "my job.sh"], **plain)
    release(venv, "2.0")
    line = last_lines(run(USES_OLD, ["bash", "my job.sh"], **plain))[-1]
    with LocalIndex() as index:
        for version, text in (("1.0", "old = 1"), ("2.0", "")):
            index.add(build_wheel(home, "lib", version, {"lib/__init__.py": text}))
        environment = {**os.environ, **plain, **index.environment()}
        done = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert subprocess.call(PYTHON) == 0


@sees_every_status
def test_torchrun(cpu_python, venv):
    torchrun = [str(cpu_python), "-m", "torch.distributed.run", "--standalone"]
    command = [*torchrun, "--local-addr=127.0.0.1", "--nproc-per-node=2", "job.py"]
    assert run(USES_OLD, command, PYTHONPATH=str(venv.site)).returncode == 0
    release(venv, "2.0")
    lines = last_lines(run(USES_OLD, command, PYTHONPATH=str(venv.site)))
    assert lines[:2] == [LACK, "  Changed since it last passed: lib 1.0 -> 2.0"]
    assert lines[3:] == [f"    abicheck repair -- {shlex.join(command)}"]
    assert "the job ran into" not in run("exit(1)", command, PYTHONPATH=str(venv.site)).stderr
    assert last_lines(run("import os; os.abort()", command))[0].endswith("a crash (SIGABRT)")
