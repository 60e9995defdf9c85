"""A snapshot, as the source of a scan."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from abicheck.diagnose import caches
from abicheck.diagnose.kinds import Kinds
from abicheck.diagnose.scene import Scene
from abicheck.machine import Machine, frameworks
from abicheck.machine.disk import this_machine
from abicheck.sources.live.account import read_account
from abicheck.sources.request import Request
from abicheck.sources.snapshot.files import SnapshotFiles
from abicheck.sources.snapshot.read import opened
from abicheck.system.errors import AbicheckError


@contextlib.contextmanager
def machine_for(request: Request, kinds: Kinds) -> Iterator[Machine]:
    """Open the recorded machine, on which the paths that the request names are this machine's."""
    file, paths, also = request.snapshot or "", request.paths, request.also
    if os.name == "nt":
        raise AbicheckError(f"{file}: a snapshot holds Linux paths, and cannot be used on Windows")
    with opened(file) as snapshot:
        runtime = replace(snapshot.runtime, account=read_account())  # Its caches are shared.
        own = paths or _shared(Scene(this_machine(runtime), kinds), file)
        yield Machine(runtime, SnapshotFiles(snapshot, [*own, *also]), None)


def _shared(scene: Scene, file: str) -> list[str]:
    """Return the recorded caches and packages, which a scan with no path needs to see here."""
    python, torch, disk = scene.runtime.python, scene.runtime.torch, scene.files
    here = torch and frameworks.read_torch(torch.root, python.path, disk)
    same_torch = (here and here.version) == (torch and torch.version)
    if not same_torch or not all(map(os.path.isdir, python.path)):
        raise AbicheckError(
            f"{file} is of an environment that is not here, or has changed ({python.prefix}): "
            "name a PATH to scan"
        )
    return [*caches.roots(scene), *scene.installed.roots()]
