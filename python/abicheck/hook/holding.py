"""Holding a diagnosis back until the end of a job or of a notebook's cell, where people read.

A rank appends its diagnoses to a file that its launcher has named. The launcher prints each once,
as it exits, and if it is killed first, the watcher does. Until a rank has something to say, there
is no such file.
"""

from __future__ import annotations

import os

from .errors import say_once
from .variables import JOB, MAILBOX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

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
            is_first, end = topic not in _posted and _post(topic, message), "job"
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


def has_a_launcher(variables: Mapping[str, str], parent: int) -> bool:
    """Return whether a process with these variables is a rank whose parent prints for it."""
    return "LOCAL_RANK" in variables and variables.get(MAILBOX, "").endswith(f"-{parent}")


def deliver(mailbox: str) -> list[str]:
    """Print the first message on each topic, remove the mailbox, and return the topics."""
    try:
        letters = _read(mailbox)
        os.unlink(mailbox)
    except OSError:
        return []
    for _, topic, message in letters:
        if message:
            say_once(topic, message, after_a_gap=True)
    return [topic for _, topic, _ in letters]


def _post(topic: str, message: str) -> bool:
    """Append a message in one write, and return whether it is the first on its topic."""
    path, pid = os.environ[MAILBOX], str(os.getpid())
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
    with open(os.open(path, flags, 0o600), "wb", buffering=0) as file:
        file.write(f"{pid}\0{topic}\0{message}\0".encode(errors="surrogatepass"))
    _posted.add(topic)
    return next((sender for sender, about, _ in _read(path) if about == topic), pid) == pid


def _read(path: str) -> list[tuple[str, str, str]]:
    with open(path, "rb") as file:
        fields = file.read().rpartition(b"\0")[0].decode(errors="surrogatepass").split("\0")
    return list(zip(fields[::3], fields[1::3], fields[2::3]))
