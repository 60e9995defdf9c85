"""Opens this machine for a scan, and has `_core` read ahead while the rest is being imported."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from abicheck.knowledge.symbols import is_torch_library
from abicheck.machine import Machine
from abicheck.machine.disk import Disk
from abicheck.sources.live.read import runtime_from
from abicheck.system import process


@contextlib.contextmanager
def reading_ahead(paths: Sequence[str], facts: dict[str, Any]) -> Iterator[Machine]:
    """Yield the machine whose interpreter gave these facts. A wrong guess only wastes time."""
    files, in_every_process = Disk(), list(facts["loaded"])
    if torch := facts["packages"]["torch"]:
        folder = os.path.join(torch, "lib")
        names = filter(is_torch_library, files.names_in(folder))
        in_every_process += (os.path.join(folder, name) for name in names)
    sites = (*facts["site_folders"], facts["user_site"])
    folders = map(os.path.abspath, paths) if paths else filter(sites.__contains__, facts["path"])
    try:
        files.read_ahead(in_every_process, folders)
        yield Machine(runtime_from(facts), files, process.run)
    finally:
        files.stop_reading_ahead()
