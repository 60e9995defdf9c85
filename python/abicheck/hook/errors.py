"""How the hook speaks, and how it keeps its own faults away from the job."""

from __future__ import annotations

import sys

from .standard import standard_library
from .variables import MODES, requested_mode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

_said: set[str] = set()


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


def say_once(topic: str, message: str, *, after_a_gap: bool = False) -> None:
    if topic in _said:
        return
    _said.add(topic)
    try:
        sys.stderr.write("\n" * after_a_gap + f"abicheck: {message}\n")
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):  # The job may have closed its stderr.
        pass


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
