"""This machine, as the source of a scan."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from abicheck.diagnose.kinds import Kinds
from abicheck.sources.live import interpreter
from abicheck.sources.request import Request

if TYPE_CHECKING:
    from abicheck.machine import Machine


def machine_for(request: Request, _kinds: Kinds) -> AbstractContextManager[Machine]:
    python = interpreter.choose(request.python, as_a_whole=not request.paths)
    started = interpreter.start(python)
    # Imports are a third of a small scan, so these run while the interpreter describes itself.
    from abicheck.sources.live.head_start import reading_ahead

    return reading_ahead(request.paths, interpreter.ask(python, started))
