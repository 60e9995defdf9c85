"""Work that is shared with a forked process gives what one process alone would."""

import os
import subprocess
import sys
import textwrap

import pytest

from abicheck.system.parallel import parallel_map

needs_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)
_START = """
import os, signal, threading, time
from abicheck.system import lifetime
from abicheck.system.parallel import parallel_map
lifetime.expect_short_life()
parent = os.getpid()
started, has_started = os.pipe()
def call(task):
    return task()
def in_child(action):
    def task():
        os.write(has_started, b"!")
        return "parent" if os.getpid() == parent else action()
    return task
def shared(*tasks):
    with parallel_map(call, tasks) as work:
        os.read(started, 1)
        return list(work)
"""


def printed(code):
    command = [sys.executable, "-c", _START + textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout


def test_a_program_that_imports_abicheck_is_never_forked(monkeypatch):
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("forked"), raising=False)
    with parallel_map(lambda _: os.getpid(), [1]) as work:
        assert list(work) == [os.getpid()]


@needs_two_cores
def test_results_come_in_the_order_of_the_tasks_and_buffered_output_only_once():
    code = """
        print("before", end=" ")
        first, *rest = shared(in_child(lambda: "child"), *(lambda n=n: n for n in range(1000)))
        print(first, rest == list(range(1000)))
    """
    assert printed(code) == "before child True\n"


@needs_two_cores
@pytest.mark.parametrize(
    "failure", ["os.kill(os.getpid(), signal.SIGKILL)", "1 // 0", "threading.Lock()"]
)
def test_what_the_other_process_fails_to_deliver_is_done_here(failure):
    assert printed(f"print(shared(in_child(lambda: {failure})))") == "['parent']\n"


@needs_two_cores
def test_an_interruption_ends_the_other_process():
    code = """
        try:
            with parallel_map(call, [in_child(lambda: time.sleep(600))]):
                os.read(started, 1)
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            try:
                os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                print("no child is left")
    """
    assert printed(code) == "no child is left\n"


@needs_two_cores
def test_a_process_with_threads_is_not_forked():
    code = """
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        os.fork = None
        with parallel_map(call, [os.getpid]) as work:
            print(list(work) == [parent])
    """
    assert printed(code) == "True\n"


@needs_two_cores
def test_the_other_process_does_not_outlive_one_that_is_killed():
    code = """
        with parallel_map(call, [in_child(lambda: time.sleep(600))]):
            os.read(started, 1)
            os.kill(parent, signal.SIGKILL)
    """
    # The output ends only when no process holds it open.
    with pytest.raises(subprocess.CalledProcessError, match="SIGKILL"):
        printed(code)
