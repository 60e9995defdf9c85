"""Staying behind as a job's parent, which alone can learn how the job ends.

The job must not be able to tell. It keeps the process group, the terminal and the open files, gets
each signal once, dies if this process is killed, and its end is repeated here as it was.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import select
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

assert sys.platform == "linux"

_SET_DEATH_SIGNAL, _SET_NAME = 1, 15  # These are options of prctl.
# A shell waits for this process to stop along with the job, so it has to take these itself.
_STOPPING = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_WATCHED = signal.valid_signals() - _STOPPING - {signal.SIGKILL, signal.SIGSTOP}
_SECONDS_TO_ARRIVE = 0.05  # A scheduler signals a job's processes one after another.
_SECONDS_TO_ANSWER = 2


def leave_behind(name: str, at_the_end: Callable[[int], None]) -> None:
    """Return in a new process, which is to become the job. The old one ends as the job does."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, it hides the status.
    try:
        job = _fork_to_die_with_us()
    except OSError:  # The job matters more than the report of its death.
        job = 0
    if job == 0:
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    _keep_only_stderr()
    status = _wait_for(job, _Witness(name))
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        at_the_end(status)
    finally:
        _end_as(status)


def _fork_to_die_with_us() -> int:
    parent, child = os.getpid(), os.fork()
    if child == 0:
        ctypes.CDLL(None).prctl(_SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
        if os.getppid() != parent:
            os._exit(128 + signal.SIGKILL)
    return child


def _keep_only_stderr() -> None:
    """A pipe or a lock that the job closes must really be closed."""
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2:
            with contextlib.suppress(OSError):
                os.close(descriptor)


class _Witness:
    """A process that tells whether a signal was sent to the whole job, or to its parent alone.

    A terminal, `timeout` and Slurm signal every process, and passing that on would double it.
    Nothing in a signal says who else got it.
    """

    def __init__(self, name: str) -> None:
        self._questions: int | None = None
        with contextlib.suppress(OSError):
            (asked, questions), (self._answers, answered) = os.pipe(), os.pipe()
            if _fork_to_die_with_us() == 0:
                self._serve(name, asked, answered)
            self._questions = questions

    def also_got(self, number: int) -> bool:
        if self._questions is None:
            return False
        while select.select([self._answers], [], [], 0)[0]:  # An answer once came too late.
            os.read(self._answers, 1)
        os.write(self._questions, bytes([number]))
        is_ready = select.select([self._answers], [], [], _SECONDS_TO_ANSWER)[0]
        return bool(is_ready) and os.read(self._answers, 1) == bytes([number])

    @staticmethod
    def _serve(name: str, asked: int, answered: int) -> NoReturn:
        try:
            # `pkill NAME` then reaches this process exactly when it reaches the job.
            ctypes.CDLL(None).prctl(_SET_NAME, os.fsencode(name), 0, 0, 0)
            os.dup2(0, 2)
            while question := os.read(asked, 1):
                has_come = signal.sigtimedwait(list(question), _SECONDS_TO_ARRIVE)
                os.write(answered, question if has_come else b"\0")
        finally:
            os._exit(0)


def _wait_for(job: int, witness: _Witness) -> int:
    while True:
        received = signal.sigwaitinfo(_WATCHED)
        # As a container's first process, this one inherits every orphan too.
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == job:
                return os.waitstatus_to_exitcode(ended[1])
        number = received.si_signo
        if number == signal.SIGCHLD:
            continue
        with contextlib.suppress(OSError):
            if witness.also_got(number) and os.getpgid(job) == os.getpgrp():
                continue
            # A job that signals its parent means whoever started `abicheck run`.
            if receiver := os.getppid() if received.si_pid == job else job:
                os.kill(receiver, number)


def _end_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # It would overwrite the job's own dump.
        with contextlib.suppress(OSError):  # SIGKILL has no handler to set.
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(128 - status if status < 0 else status)
