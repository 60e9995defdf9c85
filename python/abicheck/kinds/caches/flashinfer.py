"""The modules that FlashInfer builds on first use, in `VERSION/ARCHITECTURES/cached_ops/NAME`."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from abicheck.binary.walk import Found
from abicheck.diagnose.caches import CacheEntry, CacheKind
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.shared.build_file import BuildFile, read_build_file
from abicheck.kinds.caches.shared.entry import package_folder
from abicheck.kinds.caches.shared.faults import unwritable
from abicheck.kinds.caches.shared.ninja_entry import NinjaEntry
from abicheck.machine.runtime import Runtime
from abicheck.system.paths import names_in

_MODULES = "cached_ops"
_HEADERS = r"""-(?:isystem |I)"?([^\n"]*?[/\\]flashinfer)[/\\]data[/\\]include\b"""


class FlashInfer(CacheKind):
    title = "FlashInfer"

    def roots(self, runtime: Runtime) -> list[str]:
        chosen = runtime.environment.get(_variable_of(runtime))
        if not runtime.is_windows:
            base = os.path.abspath(chosen or runtime.account.home)
            return [os.path.join(base, ".cache", "flashinfer")]
        # Each account has a folder at the top of the system's drive, which only it can read.
        drive = os.environ.get("SYSTEMDRIVE", "C:") + os.sep
        folders = (drive + name for name in names_in(drive) if name.startswith("_fij_"))
        return [os.path.abspath(chosen)] if chosen else list(filter(names_in, folders))

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        for folder in dict.fromkeys([*found.build_folders, *found.binary_folders]):
            if os.path.dirname(folder).endswith(os.sep + _MODULES):
                build = read_build_file(folder, scene.files)
                if not (build and build.is_torchs):  # Up to 0.3 a module was torch's extension.
                    yield Entry(folder, build, scene)

    def findings(self, entries: Sequence[CacheEntry], scene: Scene) -> Iterator[Finding]:
        why = "FlashInfer writes its log and takes a lock in it even to load a module"
        for modules in dict.fromkeys(os.path.dirname(entry.folder) for entry in entries):
            folders = [os.path.dirname(modules), os.path.join(modules, "tmp")]
            yield from unwritable(folders, why, _variable_of(scene.runtime), scene)


def _variable_of(runtime: Runtime) -> str:
    return "FLASHINFER_CACHE_DIR" if runtime.is_windows else "FLASHINFER_WORKSPACE_BASE"


class Entry(NinjaEntry):
    kind, owner = "flashinfer", "FlashInfer"

    def __init__(self, folder: str, build: BuildFile | None, scene: Scene) -> None:
        super().__init__(folder, build, scene)
        self.variable = _variable_of(scene.runtime)
        self.lock = os.path.join(self.root, "tmp", f"{self.name}.lock")
        self.foreign = _other_owner(self.root, build, scene)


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
