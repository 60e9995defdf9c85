"""How the hook reports, and how it keeps its own faults away from the job."""

from __future__ import annotations

import sys

from .standard import standard_library
from .variables import MODES, requested_mode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

_said: set[str] = set()
_diagnosed: set[str] = set()  # the messages of the errors whose cause is in the log already
_reported: set[str] = set()  # the same, for those that may yet become an IncompatibleError


class IncompatibleError(ImportError):
    """A native extension does not load. The message is abicheck's diagnosis."""

    __module__ = "abicheck"


def mode() -> str:
    """Return "off", "check" or "repair". A misspelling must not be taken as leave to write."""
    value = requested_mode()
    if value not in MODES:
        say_once("mode", f"ABICHECK={value!r} is not off, check or repair; taking it as check")
        return "check"
    return value


def say_once(topic: str, message: str) -> None:
    if topic in _said:
        return
    _said.add(topic)
    try:
        sys.stderr.write(f"abicheck: {message}\n")
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):  # The job may have closed its stderr.
        pass


def report_failure(error: Exception, path: str, diagnosis: str) -> None:
    """Tell the cause of a failed load. If this returns, the caller raises `error` unchanged.

    Only a job that imports abicheck can catch or unpickle an IncompatibleError, and only an
    ImportError can be replaced by one without escaping the job's `except` clauses.
    """
    if "abicheck" in sys.modules and type(error) is ImportError:
        raise IncompatibleError(f"{error}\n\n{diagnosis}", name=error.name, path=path) from error
    mark_as_diagnosed(error)
    say_once(path, f"an extension did not load\n{diagnosis}")


def mark_as_diagnosed(error: BaseException) -> None:
    _diagnosed.add(str(error))


def mark_as_reported(error: BaseException) -> None:
    _reported.add(str(error))


def has_reported_a_load() -> bool:
    return bool(_reported)


def is_in_the_log(error: BaseException) -> bool:
    """Return whether an error was explained, or quotes one that was, as a compiler's does."""
    text = str(error)
    return is_diagnosed(error) or any(known and known in text for known in _diagnosed | _reported)


def is_diagnosed(error: BaseException) -> bool:
    return isinstance(error, IncompatibleError) or str(error) in _diagnosed


class contained:  # noqa: N801 - used like contextlib.suppress
    """A context in which a fault of ours is one warning, and the job goes on."""

    def __init__(self, what: str = "extensions") -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception) or _came_from_a_signal_handler(traceback):
            return False
        say_once("fault", f"could not check {self._what}, and goes on without ({error!r})")
        return True


def _came_from_a_signal_handler(traceback: TracebackType | None) -> bool:
    """Return whether a handler of the job's raised the error, as one does on a time-out."""
    with standard_library():
        import signal

    codes = []
    for number in signal.valid_signals():
        handler = signal.getsignal(number)
        function = getattr(handler, "func", handler)  # It may be a functools.partial,
        codes.append(getattr(function, "__code__", None))
        codes.append(getattr(type(function).__call__, "__code__", None))  # or a callable object.
    while traceback is not None:
        if any(traceback.tb_frame.f_code is code for code in codes):
            return True
        traceback = traceback.tb_next
    return False
