"""What the wrappers around the owners of build caches have in common.

A healthy load costs each of them a look at a file's first bytes. A child process is started only
for a file that is cut short, or whose load has really failed.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from .diagnoses import mark_as_diagnosed, tell
from .errors import contained, mode, say_once
from .sound import file_identity

_MOST_LOADS = 3  # A library that was set aside may be built again by a compiler that is too new.

# The files that were asked about, each with its identity. A job may try again at every step.
_asked: set[tuple[str, str | None]] = set()
# The files whose fault is in the job's log.
_explained: set[str] = set()


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function or a method with `wrapper(original, *its arguments)`."""
    found = vars(owner).get(name)
    if found is None:
        where = getattr(owner, "__name__", owner)
        say_once("fault", f"{where} has no {name} as we know it; its cache is not checked")
        return
    original = found.__func__ if isinstance(found, classmethod) else found

    @functools.wraps(original, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if mode() == "off":
            return original(*args, **kwargs)
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, classmethod(wrapped) if isinstance(found, classmethod) else wrapped)


def load_with_retries(
    load: Callable[[], Any], path: str, was_repaired: Callable[[Exception, str | None], bool]
) -> Any:
    """Load a library, and again if `was_repaired(error, the identity of the file that failed)`."""
    for _ in range(_MOST_LOADS - 1):
        before = file_identity(path)
        try:
            return load()
        except Exception as error:
            if not was_repaired(error, before):
                raise
    return load()


def mend(
    path: str,
    error: Exception | None = None,
    *,
    holds_lock: bool = False,
    command: Sequence[str] = (),
) -> bool:
    """Have this file's entry repaired, and tell whether it is worth trying again.

    `error` is how its load has failed, if it was tried. Where the fault stays, the log gets its
    cause and its fix.
    """
    attempt = (path, file_identity(path))
    if attempt not in _asked:
        with contained("a cache"):
            from .child import ask

            details = {"holds_lock": holds_lock, "command": command}
            if diagnosis := ask("mend", path=os.path.abspath(path), **details)["diagnosis"]:
                _explained.add(path)
                tell(path, "a file in a build cache is broken", diagnosis)
            else:
                _explained.discard(path)
        _asked.add(attempt)
    if path in _explained and error:
        mark_as_diagnosed(error)
    return path not in _explained and file_identity(path) != attempt[1]
