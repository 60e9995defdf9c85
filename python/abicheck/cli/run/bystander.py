"""Starting a process that a job cannot notice.

It is no child of the job. It shares no session, process group, name or command line with it, and
no open file but standard error.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Collection
from typing import NoReturn

assert sys.platform == "linux"

_NAME = b"abicheck-watch"
_ARGUMENTS = slice(45, 47)  # These fields of /proc/PID/stat bound the command line in memory.
# A scheduler sends these to each process of a job, which may well carry on.
_MEANT_FOR_THE_JOB = (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)


def start(work: Callable[[], None], keep: Collection[int]) -> bool:
    """Run `work` in such a process, which also keeps these descriptors. Return whether it runs.

    A container's first process and a subreaper adopt every orphan, so nothing can run beside them.
    """
    was_pending = signal.SIGCHLD in signal.sigpending()
    answer, told = os.pipe()
    with open(answer, "rb", buffering=0) as reader, open(told, "wb", buffering=0) as writer:
        if (middle := os.fork()) == 0:
            _fork_again(work, keep, told)
        writer.close()
        pid = int(reader.read() or 0)
    _wait(middle)
    is_adopted = bool(pid) and _wait(pid, os.WNOHANG)
    if is_adopted:
        os.kill(pid, signal.SIGKILL)
        _wait(pid)
    if not was_pending:  # If the caller blocks this signal, the job would get ours.
        signal.sigtimedwait([signal.SIGCHLD], 0)
    return bool(pid) and not is_adopted


def _wait(pid: int, options: int = 0) -> bool:
    """Wait for a process, and return whether it was a child of this one."""
    try:
        os.waitpid(pid, options)
    except ChildProcessError:  # This is also the answer where the caller ignores SIGCHLD.
        return False
    return True


def _fork_again(work: Callable[[], None], keep: Collection[int], told: int) -> NoReturn:
    try:
        os.setsid()
        with contextlib.suppress(OSError, ValueError):
            _rename()
        if pid := os.fork():
            os.write(told, b"%d" % pid)
        else:
            _take_own_signals()
            _close_all_but({2, *keep})
            work()
    finally:
        os._exit(0)


def _rename() -> None:
    """Replace the name and the command line, which `pgrep -f train.py` would take for the job's."""
    with open("/proc/self/comm", "wb") as name:
        name.write(_NAME)
    with open("/proc/self/stat", "rb") as stat:
        first, end = map(int, stat.read().rpartition(b") ")[2].split()[_ARGUMENTS])
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), _NAME[: end - first - 1].ljust(end - first, b"\0"), first)


def _take_own_signals() -> None:
    for number in _MEANT_FOR_THE_JOB:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _close_all_but(keep: Collection[int]) -> None:
    """Close the other descriptors, so that a pipe or a lock that the job closes is really free."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor not in keep:
            with contextlib.suppress(OSError):
                os.close(descriptor)
