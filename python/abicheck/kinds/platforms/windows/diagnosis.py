"""Why a binary does not load on Windows, and where its missing libraries may be had."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from abicheck.diagnose import commands
from abicheck.diagnose.case import Case
from abicheck.diagnose.platform_diagnosis import PlatformDiagnosis
from abicheck.findings import Finding, Fix
from abicheck.findings.actions import Install
from abicheck.kinds.platforms.windows import dll_faults, search
from abicheck.knowledge import windows
from abicheck.knowledge.cuda_libraries import cuda_library, file_version
from abicheck.loader.process import MissingLibrary
from abicheck.machine.runtime import Runtime
from abicheck.system.text import listed

_DLL_FOLDERS = ("bin", "bin/x64", "Library/bin", "extras/CUPTI/lib64")


class WindowsDiagnosis(PlatformDiagnosis):
    def diagnose(self, case: Case) -> Iterator[Finding]:
        return dll_faults.diagnose(case)

    def annotated(self, finding: Finding, case: Case) -> Finding:
        return dll_faults.with_error_number(finding, case)

    def likely_copies(self, name: str, case: Case, packaged: Iterable[str]) -> Iterator[str]:
        yield from filter(None, [dll_faults.dll_on_path(name, case)])
        yield from packaged
        folders = search.Folders(case.scene.files)
        yield from filter(None, (folders.find(f, name) for f in _dll_folders(case.runtime)))

    def search_path_fix(
        self, case: Case, problems: Sequence[MissingLibrary], folders: Sequence[str]
    ) -> Fix | None:
        """No variable does this on Windows, so the program has to."""
        if not case.is_cured_in(case.scene.with_default_folders(tuple(folders)), problems):
            return None
        calls = listed((f"`os.add_dll_directory({folder!r})`" for folder in folders), len(folders))
        return Fix(f"call {calls} before the import")

    def library_install_fix(self, runtime: Runtime, names: Sequence[str]) -> Fix:
        if wheel := next(filter(None, map(windows.requirement_for, names)), None):
            install = commands.install(runtime, Install((wheel,), with_dependencies=True))
            return Fix(f"install the package that has {listed(names)}", install)
        return Fix(
            f"install the software that {listed(names)} comes with, "
            "and pass its folder to os.add_dll_directory before the import"
        )

    def cuda_install_fix(self, runtime: Runtime, names: Sequence[str], cuda: int) -> Fix:
        """Windows torch has its own copies in torch/lib, so these overwrite nothing."""
        wheels = (x.requirement(cuda, file_version(n)) for n in names if (x := cuda_library(n)))
        action = Install(tuple(dict.fromkeys(wheels)), with_dependencies=True)
        return Fix(
            f"install NVIDIA's CUDA {cuda} libraries, and before the import pass their folders, "
            r"under site-packages\nvidia, to os.add_dll_directory",
            commands.install(runtime, action),
        )


def _dll_folders(runtime: Runtime) -> Iterator[str]:
    for variable in runtime.environment:
        if variable.startswith(("CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX")):
            prefix = runtime.environment[variable]
            yield from (os.path.join(prefix, *folder.split("/")) for folder in _DLL_FOLDERS)
    if runtime.python.is_located:
        yield os.path.join(runtime.python.prefix, "Library", "bin")
