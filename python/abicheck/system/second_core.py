"""Shares work with one forked copy of this process, since Python's threads use a single core."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from abicheck.system import lifetime
from abicheck.system.paths import names_in
from abicheck.system.resources import cores

_Result = TypeVar("_Result")
_MOST_TICKETS = 256  # A ticket is one byte, so that a read from a pipe takes exactly one.


def is_available() -> bool:
    """A fork is safe only where no other thread can hold a lock, and no other program lives."""
    if sys.platform != "linux":
        return False
    if not lifetime.is_own_process() or cores() < 2:
        return False
    return len(names_in("/proc/self/task")) == 1  # This counts native threads too.


class SharedWork(Generic[_Result]):
    """Tasks that a forked process starts on at once, and that this one joins in `results`.

    A task may run in either process, or in both, so it must give all that it finds as its result,
    which is pickled. If the other process fails in any way, this one does its share too, and so
    meets any error itself.
    """

    def __init__(self, tasks: Sequence[Callable[[], _Result]], *, is_worth_a_fork: bool) -> None:
        self._tasks = tasks
        self._is_worth_a_fork = is_worth_a_fork
        self._cleanup = contextlib.ExitStack()
        self._answer: int | None = None  # This and the next are pipes, once there is a fork.
        self._tickets = -1

    def __enter__(self) -> SharedWork[_Result]:
        if self._is_worth_a_fork and is_available():
            with contextlib.suppress(OSError):  # There may be no room for another process.
                self._fork()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def results(self) -> list[_Result]:
        """Return each task's result, in the order of the tasks."""
        done: dict[int, _Result] = {}
        if self._answer is not None:
            import pickle

            done = self._work()
            cut_short = contextlib.suppress(EOFError, pickle.UnpicklingError)
            with open(self._answer, "rb", closefd=False) as answer, cut_short:
                done.update(pickle.load(answer))
        return [done[at] if at in done else task() for at, task in enumerate(self._tasks)]

    def _work(self) -> dict[int, _Result]:
        done = {}
        while ticket := os.read(self._tickets, 1):
            for at in range(ticket[0], len(self._tasks), _MOST_TICKETS):
                done[at] = self._tasks[at]()
        return done

    def _fork(self) -> None:
        if sys.platform != "linux":
            return
        self._tickets, tickets_in = os.pipe()
        self._cleanup.callback(os.close, self._tickets)
        with open(tickets_in, "wb") as tickets:
            tickets.write(bytes(range(min(len(self._tasks), _MOST_TICKETS))))
        answer, answer_in = os.pipe()
        self._cleanup.callback(os.close, answer)
        lifeline = os.pipe()
        for end in lifeline:
            self._cleanup.callback(os.close, end)
        with open(answer_in, "wb") as channel:
            if (child := os.fork()) == 0:
                try:
                    import pickle

                    _die_with_parent(*lifeline)
                    os.close(answer)  # With its parent gone, writing then fails and does not wait.
                    sys.stderr = None  # Only one process shows progress.
                    channel.write(pickle.dumps(self._work()))
                    channel.close()
                finally:
                    os._exit(0)  # The parent's buffers and temporary folders are not for it to end.
            self._cleanup.callback(_end, child)
        self._answer = answer


def _die_with_parent(ours: int, parents: int) -> None:
    """Have the kernel kill this process when the other end of a pipe closes.

    A parent that is killed cannot end its copy, which would keep the caller's pipes open.
    """
    if sys.platform != "linux":
        return
    import fcntl

    fcntl.fcntl(ours, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(ours, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(ours, fcntl.F_SETFL, os.O_ASYNC)
    os.close(parents)  # If the parent is gone already, this is what closes it.


def _end(child: int) -> None:
    if sys.platform != "linux":
        return
    # Where SIGCHLD is ignored, a child that has ended is gone, and its number may be another's.
    with contextlib.suppress(ChildProcessError, ProcessLookupError):
        if os.waitpid(child, os.WNOHANG)[0] == 0:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
