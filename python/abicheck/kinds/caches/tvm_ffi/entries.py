"""tvm-ffi's modules, and the bridge that it builds for a torch that lacks DLPack's C interface."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from abicheck.diagnose.caches import Excuse
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.shared.build_file import BuildFile, read_build_file
from abicheck.kinds.caches.shared.entry import Mending, OwnedEntry, is_damaged, package_folder
from abicheck.kinds.caches.shared.ninja_entry import NinjaEntry
from abicheck.kinds.caches.tvm_ffi.kind import BRIDGE, VARIABLE, is_named_like_an_entry
from abicheck.system.text import minor_release

if TYPE_CHECKING:
    from abicheck.repair.caches.options import Options

_OBJECT = r"(c|cpp|cuda)_\d+\.o"
_LINKED_FROM = r"(?:-L|/LIBPATH:)(.+?) (?:-ltvm_ffi|tvm_ffi\.lib)\b"


class Entry(NinjaEntry):
    owner, variable = "tvm-ffi", VARIABLE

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
        """A folder that the user chose to build in has no hash, and lies in no cache."""
        return super().root if is_named_like_an_entry(self.folder) else self.folder

    def read_folder(self, scene: Scene) -> list[Entry]:
        return list(filter(None, [read_entry(self.folder, scene)]))


class Bridge(OwnedEntry):
    owner, variable = "tvm-ffi", VARIABLE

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

    def read_folder(self, scene: Scene) -> list[Bridge]:
        return [Bridge(path, scene) for path in self.binaries if scene.files.exists(path)]

    def excuse(self, binary: str, errors: Sequence[Finding], scene: Scene) -> Excuse | None:
        return None if is_damaged(errors) else Excuse("unused", "tvm-ffi goes on without it")

    def mending(self, causes: Sequence[Finding], scene: Scene, options: Options) -> Mending:
        return Mending("clear", [self.name])


def read_entry(folder: str, scene: Scene) -> Entry | None:
    build = read_build_file(folder)
    if build is None or not build.steps:  # tvm-ffi writes the file again, and then trusts its log.
        names = scene.files.names_in(folder)
        is_ours = is_named_like_an_entry(folder) and any(re.fullmatch(_OBJECT, n) for n in names)
        return Entry(folder, None, None, scene) if is_ours else None
    linked = re.search(_LINKED_FROM, build.variables.get("ldflags", "")[:8192])
    return (
        Entry(folder, build, linked[1], scene) if linked and "cxxflags" in build.variables else None
    )
