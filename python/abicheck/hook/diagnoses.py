"""Giving the diagnosis of a failed load, and remembering which errors have had one."""

from __future__ import annotations

import sys

from .errors import IncompatibleError, say_once
from .holding import hold

DID_NOT_LOAD = "an extension did not load"

_diagnosed: set[str] = set()  # the messages of the errors whose cause is in the log already
_reported: set[str] = set()  # the same, for those that may yet become an IncompatibleError


def tell(path: str, fault: str, diagnosis: str) -> None:
    """Give the diagnosis of a file: at the end for a rank or a cell, and otherwise at once."""
    if not tell_at_the_end(path, fault, diagnosis):
        say_once(path, f"{fault}\n{diagnosis}")


def tell_at_the_end(path: str, fault: str, diagnosis: str) -> bool:
    """Return whether the diagnosis is held for the end of the job or of the cell."""
    return hold(path, f"{fault}\n{diagnosis}", meanwhile=f"{fault} ({path!r})")


def report_failure(error: Exception, path: str, diagnosis: str) -> None:
    """Tell the cause of a failed load. If this returns, the caller raises `error` unchanged.

    Only a job that imports abicheck can catch or unpickle an IncompatibleError, and only an
    ImportError can be replaced by one without escaping the job's `except` clauses.
    """
    if "abicheck" in sys.modules and type(error) is ImportError:
        hold(path, f"{DID_NOT_LOAD}\n{diagnosis}")
        raise IncompatibleError(f"{error}\n\n{diagnosis}", name=error.name, path=path) from error
    mark_as_diagnosed(error)
    tell(path, DID_NOT_LOAD, diagnosis)


def mark_as_diagnosed(error: BaseException) -> None:
    _diagnosed.add(str(error))


def mark_as_reported(error: BaseException) -> None:
    _reported.add(str(error))


def has_reported_a_load() -> bool:
    return bool(_reported)


def is_in_the_log(error: BaseException | None) -> bool:
    """Return whether an error's traceback shows one that was explained, or a quotation of one."""
    seen = set()
    while error is not None and id(error) not in seen:
        text = str(error)
        if is_diagnosed(error) or any(known and known in text for known in _diagnosed | _reported):
            return True
        seen.add(id(error))
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return False


def is_diagnosed(error: BaseException) -> bool:
    return isinstance(error, IncompatibleError) or str(error) in _diagnosed
