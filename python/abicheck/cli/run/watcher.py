"""The process beside a job, which explains a crash, notices a lost hook and remembers a pass.

It only reads /proc and a FIFO, to which each hooked Python writes one line as it starts. It ends
with the job, and holds standard error until then, so a caller that reads a pipe gets all it says.
"""

import contextlib
import os
import select
import signal
import sys
import time
from typing import NamedTuple

from abicheck.cli.run import bystander, endings, outcome, post_mortem, process_tree
from abicheck.cli.run.script_watch import ScriptWatch
from abicheck.hook import variables
from abicheck.hook.errors import say_once
from abicheck.hook.holding import NEXT_STEP, deliver, has_a_launcher, mailbox_of
from abicheck.hook.job import Started
from abicheck.hook.uncaught import FATAL_SIGNALS

assert sys.platform == "linux"

_FATAL = {signal.Signals[name].value: name for name in FATAL_SIGNALS}
# The job's processes are listed often at first, and ever more rarely as it settles down.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _PAUSE_PER_SECOND_OF_AGE = 0.01, 5.0, 0.1
_GLANCE_SECONDS = 0.005  # The kernel takes longer to free a process that has imported torch.


class _Watched(NamedTuple):
    ending: endings.Ending
    program: str
    environment: dict[str, str]
    is_left_to_torchrun: bool = False  # The hook there explains a crash, at the end of the log.


def start(program: str, given: dict[str, str], *, script: ScriptWatch | None) -> dict[str, str]:
    """Start watching this process, and return the variables that the job needs beside `given`."""
    name = variables.WITNESS_PREFIX + os.urandom(8).hex()
    fifo = os.path.join(os.environ.get("TMPDIR") or "/tmp", name)
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_started:
        # Under another `abicheck run` there is a watcher already, and /proc may be another's.
        has_one = os.path.exists(os.environ.get(variables.WITNESS, ""))
        if has_one or sys.__stderr__ is None or os.readlink("/proc/self") != str(os.getpid()):
            return {}
        os.mkfifo(fifo := os.path.abspath(fifo), 0o600)
        unless_started.callback(os.unlink, fifo)
        watcher = _Watcher(program, fifo, script)
        if bystander.start(
            lambda: watcher.run(given.get(variables.COMMAND, "")), watcher.descriptors()
        ):
            unless_started.pop_all()
            return {variables.WITNESS: fifo}
    return {}


class _Watcher:
    def __init__(self, program: str, fifo: str, script: ScriptWatch | None) -> None:
        self._job = os.getpid()
        self._tree = process_tree.ProcessTree(self._job)
        self._stderr = os.readlink("/proc/self/fd/2")
        self._script = script
        self._fifo = fifo
        self._outcome = outcome.Outcome(fifo)
        self._status: int | None = None  # The job's own, once it is known.
        self._lines = os.open(fifo, os.O_RDWR | os.O_NONBLOCK)
        self._watched = {self._job: _Watched(endings.Ending(self._job), program, {})}

    def descriptors(self) -> list[int]:
        return [self._lines, *self._watched[self._job].ending.descriptors()]

    def run(self, description: str) -> None:
        os.environ[variables.COMMAND] = description
        try:
            self._watch()
        finally:
            marks = (f"{self._fifo}.{name}" for name in FATAL_SIGNALS)
            for path in (self._fifo, self._outcome.mailbox, *marks):
                with contextlib.suppress(OSError):
                    os.unlink(path)
        if self._status == 0:
            self._outcome.remember()

    def _watch(self) -> None:
        started = next_look = time.monotonic()
        job = self._watched[self._job].ending
        while self._job in self._watched:
            self._wait(next_look - time.monotonic())
            self._notice_endings()
            if self._job in self._watched and (now := time.monotonic()) >= next_look:
                self._look_for_pythons()
                if self._has_left_stderr() and not job.has_begun():
                    self._notice_endings()
                    return
                pause = (now - started) * _PAUSE_PER_SECOND_OF_AGE
                next_look = now + min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        self._read_announcements()
        self._notice_endings()
        if self._script and os.path.exists(self._fifo):  # It is removed if the job did not start.
            self._script.finish()
        self._outcome.tell(self._status)

    def _wait(self, seconds: float) -> None:
        """Sleep until a Python starts, a process ends, or it is time to look at one again."""
        events = select.poll()
        events.register(self._lines, select.POLLIN)
        for watched in self._watched.values():
            if watched.ending.pidfd is None:
                seconds = min(seconds, _GLANCE_SECONDS)
            else:
                events.register(watched.ending.pidfd, select.POLLIN)
        if events.poll(max(seconds, 0) * 1000):
            self._read_announcements()

    def _read_announcements(self) -> None:
        try:
            lines = os.read(self._lines, 1 << 20).splitlines()
        except BlockingIOError:
            return
        for pid, _, rest in (os.fsdecode(line).partition(" ") for line in lines):
            python, *details = rest.split("\0")
            if self._script:
                self._script.saw_the_hook()
            if pid.isdecimal():
                self._follow(int(pid), python)
            if pid.isdecimal() and len(details) > 1:
                mode, prefix, *sites = details
                started, may_write = Started(python, prefix, sites), mode == "repair"
                followed = {number: each.ending for number, each in self._watched.items()}
                self._outcome.saw_start(int(pid), started, followed, may_write=may_write)

    def _look_for_pythons(self) -> None:
        """Follow the Pythons that have no hook to announce them.

        What a Python starts is left out: pip and Inductor give their helpers paths of their own.
        """
        for pid in self._tree.walk(stop_at=_is_python):
            if self._script:
                self._script.saw(pid)
            if pid not in self._watched and _is_python(pid):
                self._follow(pid, process_tree.program_of(pid))

    def _follow(self, pid: int, program: str) -> None:
        try:
            ending = self._watched.pop(pid).ending if pid in self._watched else endings.Ending(pid)
        except OSError:
            return
        environment = process_tree.environment_of(pid) or {}
        # A Python in a container of its own announces a number that is another process's here.
        is_ours = environment.get(variables.WITNESS) == self._fifo
        if is_ours or pid == self._job or (not environment and ending.has_begun()):
            is_torchruns = "TORCHELASTIC_RUN_ID" in environment
            is_left = is_torchruns and has_a_launcher(environment, process_tree.parent_of(pid))
            self._watched[pid] = _Watched(ending, program, environment, is_left)
        else:
            ending.close()

    def _notice_endings(self) -> None:
        for pid, watched in list(self._watched.items()):
            number = watched.ending.signal()
            if number is not None:
                if pid == self._job:
                    self._status = watched.ending.status
                self._watched.pop(pid).ending.close()
                left = deliver(
                    mailbox_of(watched.environment, pid)
                )  # Lightning kills its launcher.
                self._outcome.keep(left.get(NEXT_STEP))
                if number in _FATAL and not watched.is_left_to_torchrun:
                    self._explain(pid, watched, _FATAL[number])
                self._outcome.saw_end(pid)

    def _explain(self, pid: int, dead: _Watched, name: str) -> None:
        """Say at once what happened, then scan. All the ranks that die alike get one report."""
        try:
            open(f"{self._fifo}.{name}", "x").close()  # The hook in a launcher looks for this too.
        except FileExistsError:
            return
        self._script = None
        say_once(name, f"process {pid} was killed by {name}; looking for a broken binary")
        os.environ.update(dead.environment)  # A script may have moved the caches.
        post_mortem.look(dead.program, name, "the job" if pid == self._job else "a part of the job")
        self._outcome.saw_crash(pid, name)

    def _has_left_stderr(self) -> bool:
        """Return whether only this process still keeps a reader of standard error waiting."""
        if not self._stderr.startswith(("pipe:", "socket:")):
            return False
        pids = self._tree.walk(lambda _: False)
        return not any(process_tree.may_hold(pid, self._stderr) for pid in pids)


def _is_python(pid: int) -> bool:
    return process_tree.program_of(pid).startswith("python")
