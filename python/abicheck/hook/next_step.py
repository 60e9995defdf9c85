"""The last lines of a failed job: its error, what has changed, and the command that repairs it.

Only the end of the whole job shows that it has failed, so they are passed upwards. A rank leaves
them for its launcher, and any other Python for the watcher. The job's own process prints them if
it dies of an error, and so does one that has nobody to leave them for.
"""

from __future__ import annotations

import os

from .child import ask
from .errors import say_once
from .holding import NEXT_STEP, hold, post, read, watchers_mailbox
from .job import Started, described_job
from .sound import is_first_in_job

_SAID = "said"  # A letter on this topic tells the watcher that the job's process has spoken.


def compose(started: Started, *, error: str = "", log: str = "", crash: str = "") -> str:
    """Return the lines for an error or a crash, or "" if no package can be behind it."""
    job = described_job()
    if job is None:
        return ""
    details = {"described": job, "error": error, "log": log, "crash": crash, **started._asdict()}
    return str(ask("next_step", **details)["diagnosis"])


def pass_on(lines: str | None, *, has_failed: bool) -> None:
    """Leave the lines for the end of the job, or print them if this is it.

    "" withdraws those of an earlier failure, and None lets them stand.
    """
    job, mailbox = described_job(), watchers_mailbox()
    if job is None:
        return
    if has_failed and job.pid == os.getpid():
        lines = left_in(mailbox) if lines is None else lines
        _leave(mailbox, _SAID, "")
        if lines:
            say_once(NEXT_STEP, lines, after_a_gap=True)
    elif lines is None or hold(NEXT_STEP, lines) or _leave(mailbox, NEXT_STEP, lines):
        return
    elif lines and is_first_in_job(NEXT_STEP):
        say_once(NEXT_STEP, lines, after_a_gap=True)


def left_in(mailbox: str) -> str:
    """Return the lines of the job's last failure, unless they have been printed."""
    try:
        letters = {topic: message for _, topic, message in read(mailbox)}
    except OSError:
        return ""
    return "" if _SAID in letters else letters.get(NEXT_STEP, "")


def _leave(mailbox: str, topic: str, message: str) -> bool:
    try:
        post(mailbox, topic, message)
    except OSError:
        return False
    return True
