"""The one entry to a scan that a user asks for, from the command line or from Python."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from abicheck.machine import interpreter
from abicheck.system.errors import AbicheckError

if TYPE_CHECKING:
    from abicheck.findings import Report
    from abicheck.system.progress import Progress


class Request(NamedTuple):
    """The options of `abicheck scan`."""

    paths: Sequence[str] = ()
    python: str | None = None
    snapshot: str | None = None
    also: Sequence[str] = ()
    torch: str | None = None
    gpus: Sequence[str] = ()
    driver: str | None = None
    confirm: bool = False


def scan(request: Request, progress: Progress | None = None) -> Report:
    if request.snapshot is not None and request.python is not None:
        raise AbicheckError("give python or runtime, not both: a snapshot has its interpreter")
    if request.confirm:
        _require_importable(request)
    facts = {}
    if request.snapshot is None:
        # An interpreter takes about as long to describe itself as the rest takes to import.
        facts = interpreter.ask(interpreter.choose(request.python), meanwhile=_import_the_rest)
    from abicheck.scanning.fulfil import fulfil

    return fulfil(request, facts, progress)


def _import_the_rest() -> None:
    import_module("abicheck.scanning.fulfil")


def _require_importable(request: Request) -> None:
    """An import shows only what is installed on this machine now."""
    from abicheck.packages.wheel import is_wheel

    if request.snapshot is not None:
        obstacle = "--runtime: nothing can be run on a snapshot. Confirm on that machine"
    elif request.torch is not None:
        obstacle = "--torch: an import would use the torch that is installed"
    elif request.also:
        obstacle = "--with: an import would not see those packages. Install them first"
    elif wheel := next(filter(is_wheel, request.paths), None):
        obstacle = f"a wheel: {wheel} is not installed. Install it first"
    else:
        return
    raise AbicheckError(f"--confirm really imports packages, so it cannot be used with {obstacle}")
