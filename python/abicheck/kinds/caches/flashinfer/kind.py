"""Where FlashInfer's cache is, and which folders may be its entries."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from abicheck.diagnose.caches import CacheEntry, CacheKind
from abicheck.system.paths import names_in

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from abicheck.binary.walk import Found
    from abicheck.diagnose.scene import Scene
    from abicheck.findings import Finding
    from abicheck.machine.runtime import Runtime

_MODULES = "cached_ops"


class FlashInfer(CacheKind):
    title = "FlashInfer"

    def roots(self, runtime: Runtime) -> list[str]:
        chosen = runtime.environment.get(variable_of(runtime))
        if runtime.platform.system != "win32":
            base = os.path.abspath(chosen or os.path.expanduser("~"))
            return [os.path.join(base, ".cache", "flashinfer")]
        # Each account has a folder at the top of the system's drive, which only it can read.
        drive = os.environ.get("SYSTEMDRIVE", "C:") + os.sep
        folders = (drive + name for name in names_in(drive) if name.startswith("_fij_"))
        return [os.path.abspath(chosen)] if chosen else list(filter(names_in, folders))

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        for folder in dict.fromkeys([*found.build_folders, *found.binary_folders]):
            if os.path.dirname(folder).endswith(os.sep + _MODULES):
                from abicheck.kinds.caches.flashinfer.entries import read_entry

                yield from filter(None, [read_entry(folder, scene)])

    def findings(self, entries: Sequence[CacheEntry], scene: Scene) -> Iterator[Finding]:
        from abicheck.kinds.caches.shared.faults import unwritable

        why = "FlashInfer writes its log and takes a lock in it even to load a module"
        for modules in dict.fromkeys(os.path.dirname(entry.folder) for entry in entries):
            folders = [os.path.dirname(modules), os.path.join(modules, "tmp")]
            yield from unwritable(folders, why, variable_of(scene.runtime), scene)


def variable_of(runtime: Runtime) -> str:
    is_windows = runtime.platform.system == "win32"
    return "FLASHINFER_CACHE_DIR" if is_windows else "FLASHINFER_WORKSPACE_BASE"
