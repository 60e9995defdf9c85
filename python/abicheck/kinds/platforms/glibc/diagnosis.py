"""Why a binary does not load under glibc, and where its missing libraries may be had."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from abicheck.diagnose import commands, remedies
from abicheck.diagnose.case import Case
from abicheck.diagnose.platform_diagnosis import PlatformDiagnosis
from abicheck.findings import Finding, Fix
from abicheck.findings.actions import Install, prepend_to_variable
from abicheck.kinds.platforms.glibc.likely_folders import likely_folders
from abicheck.knowledge.cuda_libraries import cuda_library, file_version
from abicheck.knowledge.packages import SYSTEM_PACKAGES
from abicheck.knowledge.symbols import library_stem, origin_of
from abicheck.loader.process import MissingLibrary, MissingSymbol, Problem
from abicheck.machine.runtime import Runtime
from abicheck.system.text import listed


class GlibcDiagnosis(PlatformDiagnosis):
    def diagnose(self, case: Case) -> Iterator[Finding]:
        if not case.resolution.loads:
            from abicheck.kinds.platforms.glibc import c_library, cxx_runtime

            yield from c_library.diagnose(case)
            yield from cxx_runtime.diagnose(case)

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
