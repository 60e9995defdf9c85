"""Sets `_core` to work on what a scan will need, while most of abicheck is still to be imported."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from abicheck.knowledge.symbols import is_torch_library
from abicheck.machine.files import FileSystem


def begin(paths: Sequence[str], facts: Mapping[str, Any], files: FileSystem) -> None:
    """`facts` are what the interpreter said about itself. A wrong guess here only wastes time."""
    in_every_process = list(facts["loaded"])
    if torch := facts["packages"]["torch"]:
        folder = os.path.join(torch, "lib")
        names = filter(is_torch_library, files.names_in(folder))
        in_every_process += (os.path.join(folder, name) for name in names)
    sites = (*facts["site_folders"], facts["user_site"])
    folders = map(os.path.abspath, paths) if paths else filter(sites.__contains__, facts["path"])
    files.read_ahead(in_every_process, folders)
