"""What a scan looks at."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from abicheck import caches
from abicheck.binary.walk import is_binary_name
from abicheck.caches import CacheEntry
from abicheck.diagnose.target import Target
from abicheck.machine.scene import Scene
from abicheck.scanning import declarations
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import is_within
from abicheck.system.second_core import SharedWork


class Collection(NamedTuple):
    targets: list[Target]
    entries: list[CacheEntry]
    unreadable: list[tuple[str, str]]
    is_everything: bool  # no path was given


def collect(
    paths: Sequence[str], scene: Scene, meanwhile: Callable[[], object] = lambda: None
) -> Collection:
    """Find the binaries under `paths`; with none, those of the runtime's caches and packages.

    `meanwhile` is work for this process while another one walks the folders.
    """
    runtime, files = scene.runtime, scene.files
    roots = [_existing(path) for path in paths]
    if not roots:
        roots = [*filter(files.is_folder, caches.roots(runtime)), *scene.installed.roots()]
    folders = dict.fromkeys(filter(files.is_folder, roots))
    with SharedWork([partial(files.walk, folders)], is_worth_a_fork=not paths) as walk:
        meanwhile()
        (found,) = walk.results()
    loose = dict.fromkeys(root for root in roots if root not in folders)
    binaries = list(dict.fromkeys([*loose, *found.binaries]))
    if "torch" in runtime.assumed and runtime.torch:  # Its own files would be replaced.
        binaries = [path for path in binaries if not is_within(path, runtime.torch.root)]
    found = found._replace(binaries=binaries)
    entries = [entry for kind in caches.kinds() for entry in kind.entries(folders, found, scene)]
    by_path = {path: entry for entry in entries for path in (entry.folder, *entry.binaries)}
    targets = []
    for path in binaries:
        entry = by_path.get(path if is_binary_name(path) else os.path.dirname(path))
        package = None if entry else scene.installed.package_of(path)
        targets.append(Target(path, bool(paths) and path in loose, entry, package))
    return Collection(targets, entries, found.unreadable, not paths)


def _existing(path: str) -> str:
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:
        raise AbicheckError(f"{path}: {getattr(error, 'strerror', error)}") from None
    if kind := declarations.kind_of(os.path.abspath(path)):
        raise AbicheckError(
            f"{path} is {kind}, and only installed packages or wheels can be judged. "
            "Install what it lists into an environment, then run `abicheck scan --python ENV`"
        )
    return os.path.abspath(path)
