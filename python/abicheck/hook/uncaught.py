"""The diagnosis after the traceback of an uncaught error.

It is given at exit, from what Python leaves in `sys.last_value`. So `sys.excepthook` stays the
job's own, and it does not matter who replaces that, or whether they call the one before.
"""

from __future__ import annotations

import sys

from .errors import has_reported_a_load, is_in_the_log, mode, say_once
from .standard import standard_library
from .variables import is_explained_by_the_watcher

_MOST_CHARACTERS = 1 << 20
FATAL_SIGNALS = ("SIGABRT", "SIGBUS", "SIGILL", "SIGSEGV")  # Those that a broken library can bring.


def explain() -> None:
    try:
        error = _fatal_error()
        if error is None or mode() == "off" or _is_diagnosed(error):
            return
        with standard_library():
            import traceback

            from .child import ask

            log = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        log = log[-_MOST_CHARACTERS:]
        diagnosis = ask("explain", log=log, after_a_report=has_reported_a_load())["diagnosis"]
        if diagnosis:
            sys.stderr.write(f"\nabicheck: about the error above\n{diagnosis}\n")
            sys.stderr.flush()
        # A launcher such as torchrun ends with an error that names the signal of its dead rank.
        name = next((n for n in FATAL_SIGNALS if f"({n}) received" in log), None)
        if name and not is_explained_by_the_watcher(name):
            say_once("death", ask("death", signal=name, who="a process")["diagnosis"])
    except (Exception, KeyboardInterrupt):  # noqa: BLE001 - the job's error is the last word
        return


def _fatal_error() -> Exception | None:
    """Return the error that ends this process. Prompts and pytest leave others in `last_value`."""
    error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    if not isinstance(error, Exception) or trace is None or hasattr(sys, "ps1"):
        return None
    frame = trace.tb_frame
    is_outermost = frame.f_back is None and frame.f_globals.get("__name__") in ("__main__", "runpy")
    return error if is_outermost else None


def _is_diagnosed(error: BaseException | None) -> bool:
    """Return whether the printed traceback shows an error that the hook has explained."""
    seen = set()
    while error is not None and id(error) not in seen:
        if is_in_the_log(error):
            return True
        seen.add(id(error))
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return False
