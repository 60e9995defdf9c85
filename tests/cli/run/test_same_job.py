"""Shell scripts and interactive jobs behave alike with and without `abicheck run`."""

import contextlib
import fcntl
import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-m", "abicheck", "run", "--"]
PATIENCE = 60


def alike(observe):
    """Return what `observe` sees, once that is known to be the same under `run`."""
    plain = observe([])
    assert observe(RUN) == plain
    return plain


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PY", sys.executable)


def ended(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    return done.returncode, done.stdout


PORTRAIT = """
import json, os, sys
status = [line for line in open("/proc/self/status") if line.startswith(("Sig", "Shd", "Umask"))]
try:
    child = os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    child = None
print(json.dumps({
    "ids": [os.getpid(), os.getppid(), os.getpgrp(), os.getsid(0)],
    "signals": [line for line in status if not line.startswith("SigQ")],
    "descriptors": sorted(os.listdir("/proc/self/fd")),
    "child": child,
    "path": sys.path,
}))
"""


def with_odd_signals():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGUSR1])


def as_a_subreaper():
    import ctypes

    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)


@pytest.mark.parametrize(
    "before",
    [
        os.setsid,
        with_odd_signals,
        as_a_subreaper,
        lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        lambda: os.close(0),
        lambda: os.close(2),
    ],
    ids=["leader", "odd signals", "subreaper", "no SIGCHLD", "no stdin", "no stderr"],
)
def test_the_job_is_the_process_that_was_started(before):
    def observe(run):
        command = [*run, sys.executable, "-c", PORTRAIT]
        job = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            pass_fds=[extra.fileno()],
            preexec_fn=before,  # noqa: PLW1509
        )
        seen = json.loads(job.communicate(timeout=PATIENCE)[0])
        return {**seen, "ids": ["job" if each == job.pid else each for each in seen["ids"]]}

    with open(os.devnull) as extra:
        seen = alike(observe)
    assert (seen["ids"][:2], seen["child"]) == (["job", os.getpid()], None)


def test_a_containers_first_process_has_no_child():
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if ended([*container, "true"])[0]:
        pytest.skip("needs user namespaces")
    _, output = alike(lambda run: ended([*container, *run, sys.executable, "-c", PORTRAIT]))
    assert (json.loads(output)["ids"][0], json.loads(output)["child"]) == (1, None)


SCRIPTS = {
    "a status": ("exit 139", 139),
    "a signal": ("kill -TERM $$", -signal.SIGTERM),
    "a sourced trap": (". ./trap.sh; sleep 600 &", -signal.SIGTERM),
    "a wait for all": ("sleep 0.1 & wait; echo done", 0),
    "a broken pipe": ("set -o pipefail; yes | head -1", 141),
    "a check for a twin": ('pgrep -f "$0" > twins; wc -l < twins', 0),
    "the parent": ("echo $PPID", 0),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script(tmp_path, name):
    text, status = SCRIPTS[name]
    Path("trap.sh").write_text("trap 'kill -- -$$' EXIT")
    Path("job.sh").write_text(text)
    command = ["bash", tmp_path / "job.sh"]
    assert alike(lambda run: ended([*run, *command], start_new_session=True))[0] == status


@pytest.mark.parametrize(
    ("command", "status"),
    [("absent", 127), ("./absent", 127), ("", 127), ("./data", 126), ("/", 126), ("./alien", 126)],
)
def test_a_command_that_cannot_start(command, status):
    Path("data").touch()
    Path("alien").write_bytes(b"\x7fELF" + bytes(100))
    Path("alien").chmod(0o755)
    assert (
        alike(lambda run: ended(["bash", "-c", '"$@"; exit $?', "-", *run, command]))[0] == status
    )


COUNTER = """
import os, signal, sys
open("/proc/self/comm", "w").write(f"job{os.getpid()}")
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])  # These signals queue, and never merge.
print(flush=True)
sys.stdin.read()
print(len(list(iter(lambda: signal.sigtimedwait([signal.SIGRTMIN], 0), None))))
"""


def test_each_signal_arrives_once_whether_sent_by_name_number_or_group():
    def observe(run):
        job = subprocess.Popen(
            [*run, sys.executable, "-c", COUNTER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        job.stdout.readline()
        by_name = ["pkill", f"-{signal.SIGRTMIN:d}", "-s", str(job.pid), "-x", f"job{job.pid}"]
        subprocess.run(by_name, check=True)
        os.kill(job.pid, signal.SIGRTMIN)
        os.killpg(job.pid, signal.SIGRTMIN)
        return job.communicate(timeout=PATIENCE)[0]

    assert alike(observe) == b"3\n"


def test_outputs_that_the_job_closes_are_closed():
    def observe(run):
        code = "import os; os.close(1); os.close(2); os.read(0, 1)"
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([*run, sys.executable, "-c", code], **pipes) as job:
            closed = [
                select.select([each], [], [], PATIENCE)[0] for each in (job.stdout, job.stderr)
            ]
            return [each.read() for (each,) in closed], job.poll()

    assert alike(observe) == ([b"", b""], None)


class Terminal:
    """An interactive bash on a pseudo-terminal."""

    def __init__(self):
        self._ours, theirs = pty.openpty()
        self._unread = ""
        settings = termios.tcgetattr(theirs)
        settings[3] &= ~termios.ECHO
        termios.tcsetattr(theirs, termios.TCSANOW, settings)
        self._shell = subprocess.Popen(
            ["bash", "--norc", "--noediting", "-i"],
            env={**os.environ, "PS1": "<$?>", "TERM": "dumb", "LC_ALL": "C.UTF-8"},
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # noqa: PLW1509
        )
        os.close(theirs)

    def answer(self, keys, until):
        """Type these keys, and return the output as far as `until`."""
        os.write(self._ours, keys.encode())
        while until not in self._unread:
            assert select.select([self._ours], [], [], PATIENCE)[0], self._unread
            self._unread += os.read(self._ours, 4096).decode()
        before, _, self._unread = self._unread.partition(until)
        return before + until

    def close(self):
        os.close(self._ours)
        self._shell.wait(PATIENCE)


ECHO = "import os, signal\nprint('ready', flush=True)\n{}\nprint('got', input())"
# Each has a program, then pairs of what is typed and what must follow. <N> is the shell's prompt.
RESUMED = [("fg\nword\n", "got word"), ("", "<0>")]
SESSIONS = {
    "breakpoint": ("x = 6; breakpoint(); x", [("", "(Pdb)"), ("p x*7\n", "42"), ("c\n", "<0>")]),
    "Ctrl-C": ("import time; print('ready'); time.sleep(600)", [("", "ready"), ("\x03", "<130>")]),
    "Ctrl-Z": (ECHO.format(""), [("", "ready"), ("\x1a", "<148>"), *RESUMED]),
    "SIGTSTP": (ECHO.format("signal.raise_signal(signal.SIGTSTP)"), [("", "<148>"), *RESUMED]),
    "SIGSTOP": (ECHO.format("signal.raise_signal(signal.SIGSTOP)"), [("", "<147>"), *RESUMED]),
}


@pytest.mark.parametrize(
    ("name", "around"),
    [*((name, "") for name in SESSIONS), ("breakpoint", "timeout 600"), ("Ctrl-C", "timeout 600")],
)
def test_a_job_on_a_terminal(name, around):
    program, steps = SESSIONS[name]
    Path("x.py").write_text(program)

    def observe(run):
        with contextlib.closing(Terminal()) as terminal:
            terminal.answer("", "<0>")
            terminal.answer(f"echo go; {' '.join(run)} {around} $PY x.py\n", "go")
            said = "".join(terminal.answer(*step) for step in steps)
        return "abicheck:" in said, "Stopped" in said

    assert alike(observe) == (False, name in ("Ctrl-Z", "SIGTSTP", "SIGSTOP"))


SHOW = "import sys; print(sys.path); print('abicheck.hook' in sys.modules, file=sys.stderr)"
# Each line, with the starting values of PYTHONPATH for which the hook must still arrive.
ANY, SET = (None, "", "/mine"), ("/mine",)
LINES = {
    ":": ANY,
    "export PYTHONPATH=$PYTHONPATH:./x": ANY,
    'export PYTHONPATH="./x:${PYTHONPATH}"': ANY,
    'export PYTHONPATH="a:${PYTHONPATH:-}:$PWD:b"; echo "path: $PYTHONPATH" >&2': ANY,
    'export PYTHONPATH="x${PYTHONPATH:+:$PYTHONPATH}"': ANY,
    'export PYTHONPATH="${PYTHONPATH:+${PYTHONPATH}:}x"': ANY,
    "export PYTHONPATH=${PYTHONPATH:-lib}": SET,
    "export PYTHONPATH=${PYTHONPATH-lib}:x": SET,
    '[ -z "$PYTHONPATH" ] && export PYTHONPATH=lib': SET,
    'if [ "x$PYTHONPATH" = x ]; then export PYTHONPATH=lib; fi': SET,
    'export PYTHONPATH="$PYTHONPATH:a"; export PYTHONPATH="b${PYTHONPATH:+:$PYTHONPATH}"': SET,
    'old=$PYTHONPATH; export PYTHONPATH="${old:-lib}"': SET,
    'export PYTHONPATH="${PYTHONPATH%%:*}:x"': (),
}


def path_under(venv, command, given):
    """Return whether the hook arrived, once sys.path is known to be as it is without."""
    environment = {**os.environ, "PY": str(venv.python), "SHOW": SHOW}
    environment.update({} if given is None else {"PYTHONPATH": given})
    plain, hooked = (
        subprocess.run([*run, *command], env=environment, capture_output=True, text=True)
        for run in ([], RUN)
    )
    assert (hooked.returncode, hooked.stdout) == (0, plain.stdout), hooked.stderr
    assert plain.stdout.startswith("[")
    assert ("True\n" in hooked.stderr) != ("abicheck: " in hooked.stderr), hooked.stderr
    return "True\n" in hooked.stderr


@pytest.mark.parametrize("given", ANY)
@pytest.mark.parametrize("line", LINES)
def test_a_script_that_uses_pythonpath(env, line, given):
    Path("job.sh").write_text(f'{line}\n"$PY" -c "$SHOW"\n')
    assert path_under(env, ["sh", "job.sh"], given) == (given in LINES[line])


@pytest.mark.parametrize("line", ["PYTHONPATH=$PYTHONPATH:./x", "PYTHONPATH=${PYTHONPATH:-lib}"])
@pytest.mark.parametrize(
    "job",
    [
        '. "$(dirname "$0")/set/up"',
        'HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)\nsource "$HERE/set/up"',
        'cd "$(dirname "$0")"; for part in set/*.sh; do . "$part"; done',
        'cd "$(dirname "$0")/set" && exec ./nested',
        'exec bash -eo pipefail "${0%/*}/set/nested"',
        'source "$(ls "${0%/*}"/set/u?)"',
        'source "my jobs/set/up"',
    ],
)
def test_a_sourced_or_nested_script_that_uses_pythonpath(env, job, line):
    folder = Path("my jobs")
    (folder / "set").mkdir(parents=True)
    start = '\n"$PY" -c "$SHOW"\n'
    for name in ("up", "part.sh"):
        (folder / "set" / name).write_text(f"export {line}")
    (folder / "set/nested").write_text(f"#!/bin/sh\nexport {line}{start}")
    (folder / "set/nested").chmod(0o755)
    (folder / "job.sh").write_text(job + start)
    is_hooked = path_under(env, ["bash", "my jobs/job.sh"], None)
    assert is_hooked == (line.endswith("./x") and not job.startswith("source"))


@pytest.mark.parametrize(
    "command",
    [
        ["bash", "-c", 'export PYTHONPATH+=:x; "$PY" -c "$SHOW"'],
        ["sh", "-c", 'PYTHONPATH=$PYTHONPATH:x "$@" "$PY" -c "$SHOW"', "sh", *RUN],
        [sys.executable, "launch.py"],
        ["make", "-s"],
    ],
    ids=["appending", "run within run", "from Python", "from make"],
)
def test_other_ways_to_extend_pythonpath(env, command):
    Path("job.sh").write_text('PYTHONPATH=$PYTHONPATH:x "$PY" -c "$SHOW"')
    Path("launch.py").write_text("import subprocess; subprocess.run(['sh', 'job.sh'])")
    Path("Makefile").write_text('export PYTHONPATH := $(PYTHONPATH):x\nall:; $(PY) -c "$$SHOW"')
    assert path_under(env, command, None)


@pytest.mark.parametrize("how", ["uv", "setdefault", "get"])
def test_a_launcher_that_gives_pythonpath_a_default_keeps_it(env, how):
    Path(".env").write_text("PYTHONPATH=lib\n")
    setting = {
        "setdefault": "os.environ.setdefault('PYTHONPATH', 'lib')",
        "get": "os.environ['PYTHONPATH'] = os.getenv('PYTHONPATH') or 'lib'",
    }
    start = f"os.execv({str(env.python)!r}, [{str(env.python)!r}, '-c', {SHOW!r}])"
    Path("launch.py").write_text(f"import os\n{setting.get(how)}\n{start}")
    uv = [Path(sys.executable).with_name("uv"), "run", "--no-project", "--env-file=.env"]
    command = [*uv, env.python, "-c", SHOW] if how == "uv" else [sys.executable, "launch.py"]
    assert not path_under(env, command, None)
    assert path_under(env, [env.python, "-c", SHOW], None)


@pytest.mark.parametrize(("value", "status"), [("$PYTHONPATH", 1), ("${PYTHONPATH:-}", 0)])
def test_a_script_that_stops_at_an_unset_variable_still_does(monkeypatch, value, status):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    Path("job.sh").write_text(f"set -eu\nexport PYTHONPATH=lib:{value}\n")
    jobs = (subprocess.run([*run, "bash", "job.sh"], capture_output=True) for run in ([], RUN))
    assert [job.returncode for job in jobs] == [status, status]
