"""Where tvm-ffi's cache is, and which folders may be its entries."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from abicheck.diagnose.caches import CacheEntry, CacheKind
from abicheck.findings import Finding, Fix

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from abicheck.binary.walk import Found
    from abicheck.diagnose.scene import Scene
    from abicheck.machine.runtime import Runtime

VARIABLE = "TVM_FFI_CACHE_DIR"
BRIDGE = "libtorch_c_dlpack_addon_torch"


class TvmFfi(CacheKind):
    title = "tvm-ffi"

    def roots(self, runtime: Runtime) -> list[str]:
        chosen = runtime.environment.get(VARIABLE) or os.path.join("~", ".cache", "tvm-ffi")
        return [os.path.abspath(os.path.expanduser(chosen))]

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        """A module may be built in any folder, so it is known by the flags in its build.ninja."""
        walked = set(found.folders)
        named = (folder for folder in found.binary_folders if folder not in walked)
        hashed = filter(is_named_like_an_entry, found.binary_folders)
        for folder in dict.fromkeys([*found.build_folders, *named, *hashed]):
            build_file = os.path.join(folder, "build.ninja")
            if is_named_like_an_entry(folder) or "tvm_ffi" in scene.files.text(build_file):
                from abicheck.kinds.caches.tvm_ffi.entries import read_entry

                yield from filter(None, [read_entry(folder, scene)])
        for path in found.binaries:
            if BRIDGE in path and os.path.dirname(path) in self.roots(scene.runtime):
                from abicheck.kinds.caches.tvm_ffi.entries import Bridge

                yield Bridge(path, scene)

    def findings(self, entries: Sequence[CacheEntry], scene: Scene) -> Iterator[Finding]:
        from abicheck.kinds.caches.shared.faults import unwritable

        folders = [entry.folder for entry in entries if not entry.name.startswith(BRIDGE)]
        yield from unwritable(folders, "tvm-ffi takes a lock in it even to load", VARIABLE, scene)
        failed = (entry.folder for entry in entries if " " in entry.folder and not entry.binaries)
        if folder := next(failed, None):
            yield Finding(
                "jit-cache/half-built",
                "its build left no library, as tvm-ffi cannot build in a path with a space",
                "warning",
                fix=Fix(f"set {VARIABLE} to a folder with no space in its path"),
                path=folder,
            )


def is_named_like_an_entry(folder: str) -> bool:
    """In the cache, a module's name is followed by 16 digits of a hash."""
    return folder[-17:-16] == "_" and set(folder[-16:]) <= set("0123456789abcdef")
