"""Runs the user's command once, keeps both ends of its output, and leaves nothing of it running."""

import contextlib
import os
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from abicheck.repair.packages import restore
from abicheck.repair.packages.model import Say
from abicheck.system import process
from abicheck.system.errors import AbicheckError

_HEAD, _TAIL = 128 << 10, 1 << 20  # The bytes that are kept, however much it prints.
_SECONDS_TO_DRAIN = 1
_SECONDS_BETWEEN_NOTICES = 60


class Ran(NamedTuple):
    status: int | None  # None: it was still running when its time was up.
    log: str
    seconds: float
    left_processes: bool = False  # Some outlived it, and were stopped.

    @property
    def ending(self) -> str:
        return process.Outcome(self.status, "", "").ending


def run(
    words: Sequence[str],
    variables: Mapping[str, str],
    timeout: float | None,
    say: Say,
    cwd: str | None = None,
) -> Ran:
    """Run a program with no input. However this ends, all that the program started is stopped."""
    token, began = uuid.uuid4().hex, time.monotonic()
    try:
        child = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # The mark finds a process that has left the session, as a daemon does.
            env={**variables, restore.MARK: token},
            cwd=cwd,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise AbicheckError(f"{words[0]} cannot be run: {why}") from None
    output, strays = _Output(child), True
    try:
        with _guarding(child):
            status = _wait(child, timeout, say)
        seconds = time.monotonic() - began
        output.join(_SECONDS_TO_DRAIN if status is not None else 0)
    finally:
        process.kill(child)
        with contextlib.suppress(OSError):  # A process that is stuck in a driver cannot be killed.
            strays = restore.end_writers(token)
    has_strays = status is not None and (output.is_alive() or strays)
    output.join(_SECONDS_TO_DRAIN)
    child.poll()
    return Ran(status, output.text(), seconds, has_strays)


@contextlib.contextmanager
def _guarding(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Have a shell kill the child's group if this process dies, which closes the shell's input."""
    words = ["/bin/sh", "-c", f"read _; kill -s KILL -- -{child.pid}"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def _wait(child: subprocess.Popen[bytes], timeout: float | None, say: Say) -> int | None:
    waited = 0.0
    while timeout is None or waited < timeout:
        span = min(_SECONDS_BETWEEN_NOTICES, (timeout or float("inf")) - waited)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return child.wait(span)
        waited += span
        if timeout is None:
            say(f"still running after {waited:.0f} s; with --timeout, getting that far is a pass")
    return None


class _Output(threading.Thread):
    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        super().__init__(daemon=True)
        self._pipe, self._kept = child.stdout, bytearray()
        self.start()

    def run(self) -> None:
        assert self._pipe
        with self._pipe:
            while block := os.read(self._pipe.fileno(), _TAIL):
                self._kept += block
                if len(self._kept) > _HEAD + 4 * _TAIL:
                    self._kept[_HEAD:-_TAIL] = b"\n"

    def text(self) -> str:
        return bytes(self._kept).decode("utf-8", "replace")
