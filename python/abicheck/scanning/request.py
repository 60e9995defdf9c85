"""The one entry to a scan that a user asks for, from the command line or from Python."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from abicheck.sources.live import interpreter
from abicheck.system import process
from abicheck.system.errors import AbicheckError

if TYPE_CHECKING:
    from abicheck.diagnose.kinds import Kinds
    from abicheck.findings import Report
    from abicheck.machine import Machine
    from abicheck.system.progress import Progress


# As many of these are imported as there is time for while the interpreter describes itself.
_IMPORTED_IN_TURN = (
    "machine.disk",
    "sources.live.read",
    "diagnose.scene",
    "diagnose.verdict",
    "scanning.fulfil",
)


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


def scan(request: Request, kinds: Kinds, progress: Progress | None = None) -> Report:
    if request.snapshot is not None and request.python is not None:
        raise AbicheckError("give python or runtime, not both: a snapshot has its interpreter")
    if request.confirm:
        _require_importable(request)
    if request.snapshot is not None:
        from abicheck.sources.snapshot.use import machine_in

        with machine_in(request.snapshot, request.paths, request.also, kinds) as recorded:
            return _answer(request, recorded, kinds, progress)
    return _scan_this_machine(request, kinds, progress)


def _scan_this_machine(request: Request, kinds: Kinds, progress: Progress | None) -> Report:
    """Each import stands where another core has something to do in the meantime."""
    meanwhile = (partial(import_module, f"abicheck.{name}") for name in _IMPORTED_IN_TURN)
    executable = interpreter.choose(request.python, as_a_whole=not request.paths)
    facts = interpreter.ask(executable, meanwhile)
    from abicheck.machine import Machine
    from abicheck.machine.disk import Disk
    from abicheck.scanning import head_start

    files = Disk()
    try:
        head_start.begin(request.paths, facts, files)
        from abicheck.sources.live.read import runtime_from

        return _answer(request, Machine(runtime_from(facts), files, process.run), kinds, progress)
    finally:
        files.stop_reading_ahead()


def _answer(request: Request, machine: Machine, kinds: Kinds, progress: Progress | None) -> Report:
    from abicheck.diagnose.scene import Scene
    from abicheck.scanning import secrets
    from abicheck.scanning.fulfil import fulfil

    runtime, files, _ = machine
    report = fulfil(request, machine, kinds, progress)
    if request.paths:
        from abicheck.scanning import idle_paths, other_environments

        if not (request.python or request.snapshot or request.also):
            owned = (b.path for b in report.binaries if b.owner and b.owner.kind == "distribution")
            other_environments.require_none([*request.paths, *owned], runtime.python)
        report = idle_paths.reported(report, request, Scene(machine, kinds))
    return secrets.withheld(report, runtime, files)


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
