"""A runtime as it would be with more packages installed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from abicheck.diagnose.kinds import Kinds
from abicheck.diagnose.platforms import platform_of
from abicheck.machine import frameworks
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime


def with_packages(
    runtime: Runtime,
    installed: Sequence[str],
    scanned: Sequence[str],
    files: FileSystem,
    kinds: Kinds,
) -> Runtime:
    """As if these folders' packages were installed too, in place of any of the same name."""
    folders = [*installed, *scanned]
    python = runtime.python._replace(
        path=(*installed, *runtime.python.path),
        site_folders=(*folders, *runtime.python.site_folders),
    )

    def root_of(package: str) -> str | None:
        roots = (os.path.join(folder, package) for folder in folders)
        return next((root for root in roots if files.is_file(f"{root}/__init__.py")), None)

    torch, numpy = runtime.torch, runtime.numpy
    if root := root_of("torch") or (torch and torch.root):
        torch = frameworks.read_torch(root, [*folders, *python.path], files) or torch
    if root := root_of("numpy"):
        numpy = frameworks.read_numpy(root, python.extension_suffixes, files)
    added = platform_of(runtime, kinds).folders_added_for(folders, files)
    search = runtime.search._replace(default_folders=(*runtime.search.default_folders, *added))
    return replace(runtime, python=python, torch=torch, numpy=numpy, search=search)
