"""Holding a diagnosis back until the end of a job or of a notebook's cell, where people read.

A rank appends its diagnoses to a file that its launcher has named. The launcher prints each once,
as it exits, and if it is killed first, the watcher does. Until a rank has something to say, there
is no such file.
"""

from __future__ import annotations

import os

from .errors import say_once
from .variables import JOB, MAILBOX, WITNESS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

NEXT_STEP = "next step"  # The topic of a failed job's last lines. See next_step.py.
NEXT_STEP_SUFFIX = ".next"  # With this after its name, the watcher's FIFO gives its mailbox.

# The diagnoses of the cell that is running, by topic. This is None outside a cell.
_of_the_cell: dict[str, str] | None = None
_posted: set[str] = set()  # A job may try a failing load again at every step.


def hold(topic: str, message: str, meanwhile: str = "") -> bool:
    """Leave a message for the end, and return False if nobody would print it there.

    The first process to leave one on a topic says `meanwhile`, since the end may be days away.
    """
    if _of_the_cell is not None:
        is_first, end = topic not in _of_the_cell, "cell"
        _of_the_cell.setdefault(topic, message)
    elif has_a_launcher(os.environ, os.getppid()):
        try:
            is_first, end = topic not in _posted and _is_first(topic, message), "job"
        except OSError:
            return False
    else:
        return False
    if is_first and meanwhile:
        say_once(f"held {topic}", f"{meanwhile}; the cause and the fix follow when the {end} ends")
    return True


def begin_cell() -> None:
    global _of_the_cell  # noqa: PLW0603
    _of_the_cell = {}


def end_cell() -> list[str]:
    """Return the messages that were held during the cell, and hold no more."""
    global _of_the_cell
    held, _of_the_cell = _of_the_cell or {}, None
    return list(held.values())


def mailbox_of(variables: Mapping[str, str], pid: int) -> str:
    """Return the file in which the ranks of this process leave their messages."""
    folder = variables.get("TMPDIR", "")
    name = f"abicheck-ranks-{variables.get(JOB)}-{pid}"
    return os.path.join(folder if os.path.isabs(folder) else "/tmp", name)


def open_mailbox() -> None:
    """Offer to print the diagnoses of any ranks that this process starts."""
    if "LOCAL_RANK" not in os.environ and JOB in os.environ:
        os.environ[MAILBOX] = mailbox_of(os.environ, os.getpid())


def watchers_mailbox() -> str:
    """Return the file in which to leave a failure's last lines, or "" if nothing watches."""
    fifo = os.environ.get(WITNESS, "")
    return fifo + NEXT_STEP_SUFFIX if os.path.exists(fifo) else ""


def withdraw_next_step() -> None:
    """Forget an earlier failure. A job that starts another Python has got over it."""
    try:  # noqa: SIM105 - every Python would have to import contextlib
        os.unlink(watchers_mailbox())
    except OSError:
        pass


def has_a_launcher(variables: Mapping[str, str], parent: int) -> bool:
    """Return whether a process with these variables is a rank whose parent prints for it."""
    return "LOCAL_RANK" in variables and variables.get(MAILBOX, "").endswith(f"-{parent}")


def deliver(mailbox: str) -> dict[str, str]:
    """Remove the mailbox, and return the first message on each topic. Print all but NEXT_STEP's."""
    try:
        letters = read(mailbox)
        os.unlink(mailbox)
    except OSError:
        return {}
    first: dict[str, str] = {}
    for _, topic, message in letters:
        first[topic] = first.get(topic) or message
        if message and topic != NEXT_STEP:
            say_once(topic, message, after_a_gap=True)
    return first


def _is_first(topic: str, message: str) -> bool:
    """Leave a message for the launcher, and return whether it is the first on its topic."""
    path, pid = os.environ[MAILBOX], str(os.getpid())
    post(path, topic, message)
    _posted.add(topic)
    return next((sender for sender, about, _ in read(path) if about == topic), pid) == pid


def post(mailbox: str, topic: str, message: str) -> None:
    """Append a message in one write."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
    with open(os.open(mailbox, flags, 0o600), "wb", buffering=0) as file:
        file.write(f"{os.getpid()}\0{topic}\0{message}\0".encode(errors="surrogatepass"))


def read(mailbox: str) -> list[tuple[str, str, str]]:
    """Return each message's sender, topic and text."""
    with open(mailbox, "rb") as file:
        fields = file.read().rpartition(b"\0")[0].decode(errors="surrogatepass").split("\0")
    return list(zip(fields[::3], fields[1::3], fields[2::3]))
