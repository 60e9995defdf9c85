"""Why a binary does not load on Windows, and where its missing libraries may be had."""

import os
from collections.abc import Iterable, Iterator, Sequence

from abicheck.diagnose.case import Case, PlatformDiagnosis
from abicheck.findings import Finding
from abicheck.findings.actions import Remedy
from abicheck.kinds.platforms.windows import dll_faults, search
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
        yield from filter(
            None, (search.find(case.scene.files, f, name) for f in _dll_folders(case.runtime))
        )

    def searching(
        self, case: Case, problems: Sequence[MissingLibrary], folders: Sequence[str]
    ) -> Remedy | None:
        """Return the calls that add these folders, since no variable does that on Windows."""
        if not case.is_cured_in(case.scene.with_default_folders(tuple(folders)), problems):
            return None
        calls = listed((f"`os.add_dll_directory({folder!r})`" for folder in folders), len(folders))
        return Remedy(f"call {calls} before the import")


def _dll_folders(runtime: Runtime) -> Iterator[str]:
    for variable in runtime.environment:
        if variable.startswith(("CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX")):
            prefix = runtime.environment[variable]
            yield from (os.path.join(prefix, *folder.split("/")) for folder in _DLL_FOLDERS)
    if runtime.python.is_located:
        yield os.path.join(runtime.python.prefix, "Library", "bin")
