"""The diagnoses that end a log: those of a launcher's ranks, and that of an uncaught error.

They are given at exit, from what Python leaves in `sys.last_value`. So `sys.excepthook` stays the
job's own, and it does not matter who replaces that, or whether they call the one before.
"""

from __future__ import annotations

import os
import sys

from .diagnoses import has_reported_a_load, is_in_the_log
from .errors import mode, say_once
from .holding import deliver, hold
from .standard import standard_library
from .variables import MAILBOX, is_explained_by_the_watcher

_MOST_CHARACTERS = 1 << 20
_FATAL = "fatal "  # This starts the topic of an error that ended a rank.
FATAL_SIGNALS = ("SIGABRT", "SIGBUS", "SIGILL", "SIGSEGV")  # Those that a broken library can bring.


def explain() -> None:
    """Print what the ranks have left, then the cause of the error that ends this process."""
    try:
        mailbox = os.environ.get(MAILBOX, "")
        of_ranks = deliver(mailbox) if mailbox.endswith(f"-{os.getpid()}") else []
        error = _fatal_error()
        if error is None or mode() == "off":
            return
        if is_in_the_log(error):
            hold(_FATAL, "")
        else:
            _look_into(error, has_a_cause=any(topic.startswith(_FATAL) for topic in of_ranks))
    except (Exception, KeyboardInterrupt):  # noqa: BLE001 - the job's error is the last word
        return


def _look_into(error: Exception, has_a_cause: bool) -> None:
    """Explain an error, unless it only repeats that of a rank, and any crash that it reports."""
    with standard_library():
        import traceback

        from .child import ask
        from .sound import is_first_in_job

        log = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    log = log[-_MOST_CHARACTERS:]
    answer = {} if has_a_cause else ask("explain", log=log, after_a_report=has_reported_a_load())
    if answer.get("diagnosis"):
        # The ranks' own wordings may differ, in the number of a GPU for example.
        topic, message = _FATAL + answer["code"], f"about the error above\n{answer['diagnosis']}"
        if not hold(topic, message) and is_first_in_job(topic, among_ranks=True):
            say_once(topic, message, after_a_gap=True)
    # A launcher such as torchrun ends with an error that names the signal of its dead rank.
    name = next((n for n in FATAL_SIGNALS if f"({n}) received" in log), None)
    if name and not is_explained_by_the_watcher(name):
        say_once("death", ask("death", signal=name, who="a rank")["diagnosis"], after_a_gap=True)


def _fatal_error() -> Exception | None:
    """Return the error that ends this process. Prompts and pytest leave others in `last_value`."""
    error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    if not isinstance(error, Exception) or trace is None or hasattr(sys, "ps1"):
        return None
    frame = trace.tb_frame
    is_outermost = frame.f_back is None and frame.f_globals.get("__name__") in ("__main__", "runpy")
    return error if is_outermost else None
