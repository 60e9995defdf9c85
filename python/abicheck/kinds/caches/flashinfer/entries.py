"""FlashInfer's modules, in `VERSION/ARCHITECTURES/cached_ops/NAME`."""

from __future__ import annotations

import os
import re

from abicheck.diagnose.scene import Scene
from abicheck.kinds.caches.flashinfer.kind import variable_of
from abicheck.kinds.caches.shared.build_file import BuildFile, read_build_file
from abicheck.kinds.caches.shared.entry import package_folder
from abicheck.kinds.caches.shared.ninja_entry import NinjaEntry
from abicheck.machine.runtime import Runtime

_HEADERS = r"""-(?:isystem |I)"?([^\n"]*?[/\\]flashinfer)[/\\]data[/\\]include\b"""


class Entry(NinjaEntry):
    owner = "FlashInfer"

    def __init__(self, folder: str, build: BuildFile | None, scene: Scene) -> None:
        super().__init__(folder, build, scene)
        self.variable = variable_of(scene.runtime)
        self.lock = os.path.join(self.root, "tmp", f"{self.name}.lock")
        self.foreign = _other_owner(self.root, build, scene)

    def read_folder(self, scene: Scene) -> list[Entry]:
        return list(filter(None, [read_entry(self.folder, scene)]))


def read_entry(folder: str, scene: Scene) -> Entry | None:
    build = read_build_file(folder)
    if build and build.is_torchs:  # Up to 0.3 a module was an extension of torch's.
        return None
    return Entry(folder, build, scene)


def _other_owner(modules: str, build: BuildFile | None, scene: Scene) -> str | None:
    release_folder, architectures = os.path.split(os.path.dirname(modules))
    release = os.path.basename(release_folder)
    package = package_folder("flashinfer", scene)
    if package is None:
        return "an environment with FlashInfer"
    installed = scene.installed.distribution("flashinfer-python")
    ours = installed.version.partition("+")[0] if installed else None
    if ours and re.match(r"\d+\.", release) and release.partition("+")[0] != ours:
        return f"FlashInfer {release}"
    wanted = _architectures(scene.runtime)
    if wanted and set(re.findall(r"\d+", architectures)) != wanted:
        return f"other GPUs ({architectures or 'none'})"
    # With other paths in its commands, ninja builds all of it again.
    flags = re.split(r"\s+(?=-)", build.variables.get("common_cflags", "")) if build else []
    theirs = next((found[1] for flag in flags if (found := re.match(_HEADERS, flag))), None)
    if theirs and not scene.files.same_file(theirs, package):
        return f"the FlashInfer in {theirs}"
    return None


def _architectures(runtime: Runtime) -> set[str]:
    """Return the GPUs that would name the folder, such as "90". With none, any folder may be."""
    named = runtime.environment.get("FLASHINFER_CUDA_ARCH_LIST")
    text = named.replace(".", "") if named else " ".join(map(str, runtime.nvidia_chips))
    return set(re.findall(r"\d+", text))
