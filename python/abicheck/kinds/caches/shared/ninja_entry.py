"""An entry that ninja builds and tvm-ffi loads, as FlashInfer's and tvm-ffi's own are."""

import os
from collections.abc import Sequence

from abicheck.binary.walk import is_binary_name
from abicheck.diagnose.caches import Excuse
from abicheck.diagnose.gpu_arch import lacks_code
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.shared import damage
from abicheck.kinds.caches.shared.build_file import BuildFile
from abicheck.kinds.caches.shared.entry import Damage, OwnedEntry, package_folder

_RUNTIME_LIBRARIES = ("lib/libtvm_ffi.so", "lib/tvm_ffi.dll", "libtvm_ffi.so")


class NinjaEntry(OwnedEntry):
    def __init__(self, folder: str, build: BuildFile | None, scene: Scene) -> None:
        self.folder, self.name = folder, os.path.basename(folder)
        self.build = build
        self._names = scene.files.names_in(folder)
        self._steps = build.steps if build else ()
        self._outputs = [os.path.basename(step.output) for step in self._steps]
        libraries = (name for name in self._names if is_binary_name(name))
        # A folder that the user chose to build in may hold other libraries.
        own = (name for name in libraries if name in self._outputs or not self._outputs)
        self.binaries = tuple(os.path.join(folder, name) for name in own)
        package = package_folder("tvm_ffi", scene)
        paths = (os.path.join(package, *name.split("/")) for name in _RUNTIME_LIBRARIES if package)
        self.supplier = next(filter(scene.files.is_file, paths), None)
        if not self.binaries:
            # ninja trusts an object that its log lists, unless it was written after that.
            logged = scene.files.modified(os.path.join(folder, ".ninja_log")) or 0
            found = self.damaged_objects(scene)
            self.damage = [d for d in found if (scene.files.modified(d.path) or 0) <= logged]

    def objects(self) -> list[str]:
        is_known = bool(self._outputs)
        return [n for n in self._names if n.endswith(".o") and (n in self._outputs or not is_known)]

    def damaged_objects(self, scene: Scene) -> list[Damage]:
        paths = (os.path.join(self.folder, name) for name in self.objects())
        return [Damage(path, what) for path in paths if (what := damage.of_elf(path, scene.files))]

    def excuse(self, binary: str, errors: Sequence[Finding], scene: Scene) -> Excuse | None:
        if all(map(lacks_code, errors)):
            return Excuse("unused", f"{self.owner} builds for the GPU that it finds")
        comes_back = any(error.family == "cxx-runtime" for error in errors)
        # A job's script may set a CXX that this shell lacks, so only one that is set counts.
        chosen = scene.runtime.environment.get("CXX")
        has_moved_on = chosen and self.build and self.build.variables.get("cxx", chosen) != chosen
        if has_moved_on or (not comes_back and self._is_out_of_date(binary, scene)):
            return Excuse("unused", f"{self.owner} builds it again before it loads it")
        return super().excuse(binary, errors, scene)

    def _is_out_of_date(self, binary: str, scene: Scene) -> bool:
        """Tell whether ninja's log lacks the library, or it is older than one of its inputs."""
        if self.build is None or not self._steps:
            return False  # The owner writes the file again, and ninja's log may still match it.
        if ".ninja_log" not in self._names:
            return True
        inputs = (name for step in self._steps for name in step.inputs if name != "|")
        dates = [scene.files.modified(os.path.join(self.folder, name)) for name in inputs]
        built = scene.files.modified(binary) or 0
        return any(date is None or date > built for date in dates)
