"""`abicheck run` stays as the job's parent, and the job cannot tell."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import abicheck

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-m", "abicheck", "run", "--"]
COUNTER = """
import os, signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
print(os.getpid(), flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.7)
print(len(seen))
"""


def started(*arguments):
    job = subprocess.Popen(
        [*RUN, sys.executable, "-c", *arguments],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    return job, int(job.stdout.readline())


def family_of(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *map(int, children)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("to", ["run", "the group", "each process", "the job"])
def test_a_signal_arrives_once(number, to):
    job, pid = started(COUNTER, str(int(number)))
    receivers = {"run": [job.pid], "the group": [-job.pid], "the job": [pid]}
    for receiver in receivers.get(to) or family_of(job.pid):
        os.kill(receiver, number)
    assert (job.communicate(timeout=60)[0], job.returncode) == ("1\n", 0)


def test_killing_run_kills_the_job():
    job, _ = started(COUNTER, "10")
    job.kill()
    assert job.communicate(timeout=60)[0] == ""  # The pipe ends only once the job has.


def test_an_output_that_the_job_closes_is_closed():
    job, pid = started(
        "import os, time; print(os.getpid(), flush=True); os.close(1); time.sleep(600)"
    )
    assert job.stdout.read() == ""
    os.kill(pid, signal.SIGKILL)
    assert job.wait(60) == -signal.SIGKILL


def test_a_script_that_signals_its_own_group_still_leads_one(tmp_path):
    script = tmp_path / "job.sh"
    script.write_text("#!/bin/bash\nsleep 600 &\ntrap '' TERM\nkill -- -$$\n")
    script.chmod(0o755)
    done = subprocess.run([*RUN, script], capture_output=True, start_new_session=True, timeout=300)
    assert done.returncode == 0  # And `sleep` no longer holds the output open.


@pytest.mark.parametrize("name", ["SIGBUS", "SIGILL", "SIGSEGV"])
def test_a_fatal_signal_is_followed_by_a_look_at_the_caches(name):
    code = f"import os, signal; os.kill(os.getpid(), signal.{name})"
    direct = abicheck("run", "--", sys.executable, "-c", code)
    in_a_script = abicheck("run", "--", "sh", "-c", f"{sys.executable} -c '{code}'; exit $?")
    number = getattr(signal, name)
    assert (direct.status, in_a_script.status) == (-number, 128 + number)
    for result in (direct, in_a_script):
        assert f"the job died of {name}. No build cache shows a fault" in result.stderr
    assert abicheck("run", "--", sys.executable, "-c", code, env={"ABICHECK": "off"}).stderr == ""


def test_a_launcher_that_reports_a_dead_rank_gets_the_same_look():
    code = "raise RuntimeError('traceback : Signal 7 (SIGBUS) received by PID 12')"
    done = subprocess.run([*RUN, sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "a process died of SIGBUS" in done.stderr) == (1, True)
