"""Linux with the GNU C library, as a `Platform`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from abicheck.binary.model import Binary
from abicheck.diagnose import commands, remedies
from abicheck.diagnose.case import Case
from abicheck.diagnose.platforms import Platform
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Fix
from abicheck.findings.actions import Install, prepend_to_variable
from abicheck.kinds.platforms.glibc import ld_so, startup
from abicheck.kinds.platforms.glibc.likely_folders import likely_folders
from abicheck.knowledge.cuda_libraries import DRIVER_SONAME, cuda_library, file_version
from abicheck.knowledge.packages import SYSTEM_PACKAGES
from abicheck.knowledge.symbols import library_stem, origin_of
from abicheck.loader.process import MissingLibrary, MissingSymbol, Problem, Process
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime, Search
from abicheck.system.text import listed

_MODELLED_MACHINES = ("x86_64", "aarch64")


class Glibc(Platform):
    binary_format = "elf"
    torch_kernels = "libtorch_cuda.so"
    driver_advice = "run it on a machine with the driver; give a container `--gpus all`"

    def why_unsupported(self, runtime: Runtime) -> str | None:
        host = runtime.platform
        if host.system != "linux":
            system = {"darwin": "macOS"}.get(host.system, host.system)
            return f"there is no model of the loader of {system}"
        if host.glibc is None:
            return "this Python does not use glibc, and there is no model of musl's loader"
        if host.machine not in _MODELLED_MACHINES:
            return f"there is no model of the loader on {host.machine}"
        return None

    def read_search(self, facts: Mapping[str, Any]) -> Search:
        if not facts["glibc"]:
            return Search()

        def mapped(*starts: str) -> str | None:
            return next(
                (p for p in facts["loaded"] if os.path.basename(p).startswith(starts)), None
            )

        loader, subject = mapped("ld-linux", "ld-2.", "ld64."), mapped("libc.so", "libc-2.")
        if not (loader and subject):  # Without /proc, only the interpreter's file names its loader.
            subject = facts["image"]
            loader = getattr(FileSystem().read(subject), "interpreter", None)
        return ld_so.read_search(loader, subject, facts["environment"])

    def start(self, runtime: Runtime, files: FileSystem) -> Process:
        return startup.start(runtime, files)

    def diagnose(self, case: Case) -> Iterator[Finding]:
        if not case.resolution.loads:
            from abicheck.kinds.platforms.glibc import c_library, cxx_runtime

            yield from c_library.diagnose(case)
            yield from cxx_runtime.diagnose(case)

    def finds_driver(self, scene: Scene) -> bool:
        search = scene.runtime.search
        folders = [*scene.runtime.folders_in("LD_LIBRARY_PATH"), *search.default_folders]
        paths = [*(f"{f}/{DRIVER_SONAME}" for f in folders), *search.cache.get(DRIVER_SONAME, ())]
        return any(isinstance(scene.files.read(path), Binary) for path in paths)

    def likely_copies(self, name: str, case: Case, packaged: Iterable[str]) -> Iterator[str]:
        yield from packaged
        folders = filter(case.scene.files.is_folder, likely_folders(case))
        yield from (os.path.join(folder, name) for folder in folders)
        yield from case.runtime.search.cache.get(name, ())

    def search_path_fix(
        self, case: Case, problems: Sequence[MissingLibrary], folders: Sequence[str]
    ) -> Fix | None:
        to_cure: list[Problem] = [
            *problems,
            *_symbols_expected_from(case, {p.name for p in problems}),
        ]
        command = remedies.with_first(case, to_cure, "LD_LIBRARY_PATH", os.pathsep.join(folders))
        return Fix("let the loader see the copy on this machine", (command,)) if command else None

    def library_install_fix(self, runtime: commands.Where, names: Sequence[str]) -> Fix:
        known = list(filter(None, map(SYSTEM_PACKAGES.get, map(library_stem, names))))
        if not known:
            return Fix(f"install {listed(names)}, or add the folder that has it to LD_LIBRARY_PATH")
        debian, conda = (list(dict.fromkeys(column)) for column in zip(*known, strict=True))
        return Fix(f"install {listed(debian)}", commands.system_install(runtime, debian, conda))

    def cuda_install_fix(self, runtime: Runtime, names: Sequence[str], cuda: int) -> Fix:
        # A folder of their own: beside torch's, wheels of another version overwrite its files.
        home = os.path.join(runtime.python.prefix, f"cuda{cuda}")
        wheels = {
            library.requirement(cuda, file_version(name)): library.folder_for(cuda)
            for name in names
            if (library := cuda_library(name))
        }
        action = Install(tuple(wheels), with_dependencies=True, target=home)
        folders = os.pathsep.join(os.path.join(home, f) for f in dict.fromkeys(wheels.values()))
        steps = (
            *commands.install(runtime, action),
            prepend_to_variable("LD_LIBRARY_PATH", folders),
        )
        return Fix(f"install NVIDIA's CUDA {cuda} libraries, apart from torch's", steps)


def _symbols_expected_from(case: Case, libraries: set[str]) -> Iterator[MissingSymbol]:
    """Yield the symbols that only these libraries can supply. A copy without them is no cure."""
    no_others = libraries == set(case.missing_libraries)
    for problem in case.resolution.problems:
        if isinstance(problem, MissingSymbol):
            name, _, library = problem.symbol
            unattributed = library is None and origin_of(name) in (None, "cuda")
            if library in libraries or (no_others and unattributed):
                yield problem


PLATFORM = Glibc()
