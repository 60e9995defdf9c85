"""tvm-ffi's modules, and the bridge that it builds for a torch that lacks DLPack's C interface."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from abicheck.binary.walk import Found
from abicheck.diagnose.caches import CacheEntry, CacheKind, Excuse
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Fix
from abicheck.kinds.caches.shared.build_file import BuildFile, read_build_file
from abicheck.kinds.caches.shared.entry import OwnedEntry, is_damaged, package_folder
from abicheck.kinds.caches.shared.faults import unwritable
from abicheck.kinds.caches.shared.ninja_entry import NinjaEntry
from abicheck.machine.runtime import Runtime
from abicheck.system.text import minor_release

VARIABLE = "TVM_FFI_CACHE_DIR"
BRIDGE = "libtorch_c_dlpack_addon_torch"
_OBJECT = r"(c|cpp|cuda)_\d+\.o"
_LINKED_FROM = r"(?:-L|/LIBPATH:)(.+?) (?:-ltvm_ffi|tvm_ffi\.lib)\b"


class TvmFfi(CacheKind):
    title = "tvm-ffi"

    def roots(self, runtime: Runtime) -> list[str]:
        chosen = runtime.environment.get(VARIABLE) or os.path.join("~", ".cache", "tvm-ffi")
        return [os.path.abspath(runtime.at_home(chosen))]

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        """Yield its modules, which may lie anywhere and are known by their build.ninja's flags."""
        walked = set(found.folders)
        named = (folder for folder in found.binary_folders if folder not in walked)
        hashed = filter(_is_named_like_an_entry, found.binary_folders)
        for folder in dict.fromkeys([*found.build_folders, *named, *hashed]):
            build_file = os.path.join(folder, "build.ninja")
            if _is_named_like_an_entry(folder) or "tvm_ffi" in scene.files.text(build_file):
                yield from _entry_in(folder, scene)
        for path in found.binaries:
            if BRIDGE in path and os.path.dirname(path) in self.roots(scene.runtime):
                yield Bridge(path, scene)

    def findings(self, entries: Sequence[CacheEntry], scene: Scene) -> Iterator[Finding]:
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


def _is_named_like_an_entry(folder: str) -> bool:
    """Tell whether the name ends with 16 digits of a hash, as a module's does in the cache."""
    return folder[-17:-16] == "_" and set(folder[-16:]) <= set("0123456789abcdef")


class Entry(NinjaEntry):
    kind, owner, variable = "tvm_ffi", "tvm-ffi", VARIABLE

    def __init__(
        self, folder: str, build: BuildFile | None, linked_from: str | None, scene: Scene
    ) -> None:
        super().__init__(folder, build, scene)
        self.lock = os.path.join(folder, "lock")
        if self.supplier is None:
            self.foreign = "an environment with tvm-ffi"
        elif linked_from and not scene.files.same_file(linked_from, os.path.dirname(self.supplier)):
            # With other paths in its commands, ninja builds all of it again.
            self.foreign = f"the tvm-ffi in {os.path.dirname(linked_from)}"

    @property
    def root(self) -> str:
        """The cache, or the entry itself if the user chose its folder, which then has no hash."""
        return super().root if _is_named_like_an_entry(self.folder) else self.folder


class Bridge(OwnedEntry):
    kind, owner, variable = "tvm_ffi", "tvm-ffi", VARIABLE

    def __init__(self, path: str, scene: Scene) -> None:
        self.folder, self.name = os.path.split(path)
        self.binaries = (path,)
        torch = scene.runtime.torch
        ours = BRIDGE + minor_release(torch.version).replace(".", "") + "-" if torch else None
        if not (ours and self.name.startswith(ours) and package_folder("tvm_ffi", scene)):
            self.foreign = "another release of torch"

    @property
    def root(self) -> str:
        return self.folder

    def holds(self, name: str) -> bool:
        return name == self.name

    def excuse(self, binary: str, errors: Sequence[Finding], scene: Scene) -> Excuse | None:
        return None if is_damaged(errors) else Excuse("unused", "tvm-ffi goes on without it")


def _entry_in(folder: str, scene: Scene) -> list[Entry]:
    build = read_build_file(folder, scene.files)
    if build is None or not build.steps:  # tvm-ffi writes the file again, and then trusts its log.
        names = scene.files.names_in(folder)
        is_ours = _is_named_like_an_entry(folder) and any(re.fullmatch(_OBJECT, n) for n in names)
        return [Entry(folder, None, None, scene)] if is_ours else []
    is_ours = "cxxflags" in build.variables
    linked = re.search(_LINKED_FROM, build.variables.get("ldflags", "")[:8192])
    return [Entry(folder, build, linked[1], scene)] if linked and is_ours else []
