"""The diagnoses that end a log: those of a launcher's ranks, and that of an uncaught error.

They are given at exit, from what Python leaves in `sys.last_value`. So `sys.excepthook` stays the
job's own, and it does not matter who replaces that, or whether they call the one before.
"""

from __future__ import annotations

import os
import sys

from .diagnoses import has_reported_a_load, is_in_the_log
from .errors import mode, say_once
from .holding import NEXT_STEP, deliver, hold
from .standard import standard_library
from .variables import COMMAND, MAILBOX, first_path, is_explained_by_the_watcher

_MOST_CHARACTERS = 1 << 20
_FATAL = "fatal "  # This starts the topic of an error that ended a rank.
_STOPPED = "SignalException"  # torchrun raises this for Ctrl-C and for a scheduler's signal.
# These only say that a child has failed, which has had its own chance to say why.
_OF_A_CHILD = ("CalledProcessError", "ChildFailedError", "ProcessExitedException")
FATAL_SIGNALS = ("SIGABRT", "SIGBUS", "SIGILL", "SIGSEGV")  # Those that a broken library can bring.


def explain() -> None:
    """Print what the ranks have left, the cause of any uncaught error, and the next step."""
    try:
        mailbox = os.environ.get(MAILBOX, "")
        of_ranks = deliver(mailbox) if mailbox.endswith(f"-{os.getpid()}") else {}
        error = _fatal_error()
        if mode() == "off" or (error is None and NEXT_STEP not in of_ranks):
            return
        log = "" if error is None else _traceback_of(error)
        # A launcher such as torchrun ends with an error that names the signal of its dead rank.
        crash = next((name for name in FATAL_SIGNALS if f"({name}) received" in log), "")
        if is_in_the_log(error):
            hold(_FATAL, "")
        elif error is not None:
            if not any(topic.startswith(_FATAL) for topic in of_ranks):
                _look_into(log)
            if crash and not is_explained_by_the_watcher(crash):
                _look_into_crash(crash)
        if COMMAND in os.environ:
            _give_next_step(type(error).__name__ if log else "", log, crash, of_ranks)
    except (Exception, KeyboardInterrupt):  # noqa: BLE001 - the job's error is the last word
        return


def _traceback_of(error: Exception) -> str:
    with standard_library():
        import traceback

        log = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return log[-_MOST_CHARACTERS:]


def _look_into(log: str) -> None:
    with standard_library():
        from .child import ask
        from .sound import is_first_in_job

    answer = ask("explain", log=log, after_a_report=has_reported_a_load())
    if answer.get("diagnosis"):
        # The ranks' own wordings may differ, in the number of a GPU for example.
        topic, message = _FATAL + answer["code"], f"about the error above\n{answer['diagnosis']}"
        if not hold(topic, message) and is_first_in_job(topic, among_ranks=True):
            say_once(topic, message, after_a_gap=True)


def _look_into_crash(name: str) -> None:
    with standard_library():
        from .child import ask

    say_once("death", ask("death", signal=name, who="a rank")["diagnosis"], after_a_gap=True)


def _give_next_step(error: str, log: str, crash: str, of_ranks: dict[str, str]) -> None:
    """Pass on the last lines: those of a rank, or else those for this process's own error."""
    with standard_library():
        from .job import Started
        from .next_step import compose, pass_on

    if error == _STOPPED or (crash and is_explained_by_the_watcher(crash)):
        return
    lines = of_ranks.get(NEXT_STEP)
    if not lines and error and (crash or error not in _OF_A_CHILD):
        started = Started(sys.executable, sys.prefix, first_path)
        lines = compose(started, error=error, log="" if crash else log, crash=crash)
    pass_on(lines, has_failed=bool(error))


def _fatal_error() -> Exception | None:
    """Return the error that ends this process. Prompts and pytest leave others in `last_value`."""
    error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    if not isinstance(error, Exception) or trace is None or hasattr(sys, "ps1"):
        return None
    frame = trace.tb_frame
    is_outermost = frame.f_back is None and frame.f_globals.get("__name__") in ("__main__", "runpy")
    return error if is_outermost else None
