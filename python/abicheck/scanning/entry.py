"""The one entry to a scan that a user asks for, from the command line or from Python."""

from __future__ import annotations

from typing import TYPE_CHECKING

from abicheck.diagnose.kinds import Kinds
from abicheck.sources.request import Request
from abicheck.sources.table import machine_for
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import is_wheel
from abicheck.system.progress import Progress

if TYPE_CHECKING:
    from abicheck.findings import Report


def scan(request: Request, kinds: Kinds, progress: Progress | None = None) -> Report:
    """Scan the machine that the request names."""
    if request.snapshot is not None and request.python is not None:
        raise AbicheckError("give python or runtime, not both: a snapshot has its interpreter")
    if request.confirm:
        _require_importable(request)
    with machine_for(request, kinds) as machine:
        # This is most of abicheck, so it is imported while `_core` reads ahead.
        from abicheck.scanning.fulfil import fulfil

        return fulfil(request, machine, kinds, progress)


def _require_importable(request: Request) -> None:
    """Refuse --confirm for anything but what is installed on this machine now."""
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
