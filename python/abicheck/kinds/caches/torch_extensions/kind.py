"""Where torch's cache is, and which folders may be its entries."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from abicheck.binary.walk import Found
from abicheck.diagnose.caches import CacheEntry, CacheKind
from abicheck.diagnose.scene import Scene
from abicheck.machine.runtime import Runtime
from abicheck.system.folders import is_own

if TYPE_CHECKING:
    from abicheck.repair.caches.journal import Record

CACHE_NAME = "torch_extensions"
TAG = r"py(\d)(\d+)[a-z]*_(cpu|cu\d+|rocm[\w-]+)"
_ON_WINDOWS = (CACHE_NAME, "Cache")  # On Windows the cache is two folders deeper.
_DEEPEST = 5


class TorchExtensions(CacheKind):
    title = "torch extensions"
    judges_every_binary = True

    def roots(self, runtime: Runtime) -> list[str]:
        """Return the folder that torch uses now, then the default if that is another."""
        variables = runtime.environment
        home = [variables.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), CACHE_NAME]
        if runtime.platform.system == "win32":
            local = variables.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local")
            home = [local, CACHE_NAME, *_ON_WINDOWS]
        roots = (variables.get("TORCH_EXTENSIONS_DIR"), os.path.join(*home))
        return list(dict.fromkeys(os.path.abspath(root) for root in roots if root))

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        below = (folder for root in roots for folder in _folders_in_caches(root, scene))
        candidates = [*found.binary_folders, *found.build_folders, *below]
        for folder in dict.fromkeys(candidates):
            has_build_file = scene.files.is_file(os.path.join(folder, "build.ninja"))
            if has_build_file or holds_entries(os.path.dirname(folder), scene):
                from abicheck.kinds.caches.torch_extensions.entries import read_entry

                yield from filter(None, [read_entry(folder, scene)])

    def is_tuned_to_a_cpu(self, binary: str) -> bool:
        from abicheck.kinds.caches.shared.build_file import read_build_file
        from abicheck.knowledge.cpu import NATIVE

        build = read_build_file(os.path.dirname(binary))
        return build is not None and NATIVE in build.words("cflags", "post_cflags")

    def owns(self, folder: str, record: Record | None, scene: Scene) -> bool:
        from abicheck.kinds.caches.shared.build_file import read_build_file
        from abicheck.kinds.caches.torch_extensions.entries import other_owner

        # The build.ninja of an entry that was cleared is among the backups.
        build = read_build_file(folder) or (read_build_file(record.backup("")) if record else None)
        if other_owner(folder, build, scene):
            return False
        if record is None or (build and build.torch_root):
            return True
        return record.is_for_torch_of(scene.runtime) and record.action != "rebuild"

    def becomes_idle(self, folder: str, runtime: Runtime) -> bool:
        from abicheck.kinds.caches.torch_extensions.torch_lock import becomes_free

        return becomes_free(folder, runtime)


def holds_entries(folder: str, scene: Scene) -> bool:
    name = os.path.basename(folder)
    if (os.path.basename(os.path.dirname(folder)), name) == _ON_WINDOWS:
        return True
    return name == CACHE_NAME or bool(re.fullmatch(TAG, name)) or is_chosen_root(folder, scene)


def is_chosen_root(folder: str, scene: Scene) -> bool:
    chosen = scene.runtime.environment.get("TORCH_EXTENSIONS_DIR")
    return bool(chosen and scene.files.same_file(folder, chosen))


def _folders_in_caches(root: str, scene: Scene) -> list[str]:
    """An entry whose build died at once holds only a lock, so a walk for binaries misses it."""
    found, level = [root], [root]
    for _ in range(_DEEPEST):
        level = [
            path
            for parent in level
            for name in (
                scene.files.names_in(parent) if holds_entries(parent, scene) else [CACHE_NAME]
            )
            if not is_own(name) and scene.files.is_folder(path := os.path.join(parent, name))
        ]
        found += level
    return found
