"""What a scan looks at."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from abicheck import caches
from abicheck.binary.walk import is_binary_name
from abicheck.caches import CacheEntry, CacheKind
from abicheck.diagnose.target import Target
from abicheck.machine.scene import Scene
from abicheck.scanning import declarations
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import is_within


class Collection(NamedTuple):
    targets: list[Target]
    entries: list[CacheEntry]
    unreadable: list[tuple[str, str]]
    is_everything: bool  # no path was given
    by_kind: dict[CacheKind, list[CacheEntry]]
    folders: list[str]  # those that were searched


def collect(
    paths: Sequence[str], scene: Scene, meanwhile: Callable[[], object] = lambda: None
) -> Collection:
    """Find the binaries under `paths`; with none, those of the runtime's caches and packages.

    `meanwhile` is work to do first, while the folders may still be being listed ahead.
    """
    runtime, files = scene.runtime, scene.files
    roots = [_existing(path) for path in paths]
    if not roots:
        roots = [*filter(files.is_folder, caches.roots(runtime)), *scene.installed.roots()]
    folders = dict.fromkeys(filter(files.is_folder, roots))
    meanwhile()
    found = files.walk(folders)
    loose = dict.fromkeys(root for root in roots if root not in folders)
    binaries = list(dict.fromkeys([*loose, *found.binaries]))
    if "torch" in runtime.assumed and runtime.torch:  # Its own files would be replaced.
        binaries = [path for path in binaries if not is_within(path, runtime.torch.root)]
    found = replace(found, binaries=binaries)
    by_kind = {kind: list(kind.entries(folders, found, scene)) for kind in caches.kinds()}
    entries = [entry for of_kind in by_kind.values() for entry in of_kind]
    by_path = {path: entry for entry in entries for path in (entry.folder, *entry.binaries)}
    if not paths:
        binaries = _without_strays(binaries, by_path, scene)
    targets = []
    for path in binaries:
        entry = by_path.get(path if is_binary_name(path) else os.path.dirname(path))
        package = None if entry else scene.installed.package_of(path)
        targets.append(Target(path, bool(paths) and path in loose, entry, package))
    return Collection(targets, entries, found.unreadable, not paths, by_kind, list(folders))


def _without_strays(binaries: list[str], in_entries: Container[str], scene: Scene) -> list[str]:
    """Leave out what merely lies in a cache, such as a library that was built for export."""
    kinds = [kind for kind in caches.kinds() if not kind.judges_every_binary]
    roots = tuple(root + os.sep for kind in kinds for root in kind.roots(scene.runtime))
    strays = {path for path in binaries if path.startswith(roots) and path not in in_entries}
    if not strays:
        return binaries
    wanted = [
        root for kind in caches.kinds() if kind not in kinds for root in kind.roots(scene.runtime)
    ]
    wanted += scene.installed.roots()
    return [p for p in binaries if p not in strays or any(is_within(p, root) for root in wanted)]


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
