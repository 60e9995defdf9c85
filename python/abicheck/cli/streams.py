"""Standard streams that are closed, or that lead to a full disk or to a reader who has left."""

import contextlib
import os
import sys
from collections.abc import Iterator

from abicheck.system.errors import AbicheckError


@contextlib.contextmanager
def writing_output() -> Iterator[None]:
    """Flush what is written within, and name standard output if it cannot be written."""
    try:
        yield
        if sys.stdout is not None:
            sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AbicheckError(f"standard output: {error.strerror or error}") from None


def complain(text: str) -> None:
    """Write a line to standard error. If that fails too, only the exit status is left."""
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def stand_in_for_stderr() -> None:
    """Send a closed standard error nowhere. `print` would write its text into the report."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", encoding="utf-8", errors="replace")  # noqa: SIM115


def drop_unwritten() -> None:
    """Discard output that cannot be written, or Python would fail on it and exit with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
