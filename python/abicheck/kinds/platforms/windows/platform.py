"""Windows, as a `Platform`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from abicheck.diagnose import commands
from abicheck.diagnose.case import Case
from abicheck.diagnose.platforms import Platform
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Fix
from abicheck.findings.actions import Install
from abicheck.kinds.platforms.windows import dll_faults, search, startup
from abicheck.knowledge import windows
from abicheck.knowledge.cuda_libraries import cuda_library, file_version
from abicheck.loader.process import MissingLibrary, Process
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Host, Python, Runtime, Search
from abicheck.system.text import listed, minor_release

if TYPE_CHECKING:
    from packaging.tags import Tag

_MACHINES = {"win_amd64": "x86_64", "win_arm64": "aarch64", "win32": "i686"}
_DLL_FOLDERS = ("bin", "bin/x64", "Library/bin", "extras/CUPTI/lib64")


class Windows(Platform):
    binary_format = "pe"
    blind_spots = ("what Windows' own DLLs export, and DLLs that a manifest redirects",)
    torch_kernels = "torch_cuda.dll"
    driver_advice = "install NVIDIA's driver"
    shell = "cmd"
    pypi_torch_has_cuda = False
    torch_bundles_cuda = True
    has_cuda_compat = False
    imports_name_their_library = True
    uses_msvc = True

    def read_search(self, facts: Mapping[str, Any]) -> Search:  # noqa: ARG002
        return Search()

    def start(self, runtime: Runtime, files: FileSystem) -> Process:
        return startup.start(runtime, files)

    def diagnose(self, case: Case) -> Iterator[Finding]:
        return dll_faults.diagnose(case)

    def annotated(self, finding: Finding, case: Case) -> Finding:
        return dll_faults.with_error_number(finding, case)

    def folders_added_for(self, sites: Sequence[str], files: FileSystem) -> list[str]:
        folders = (
            os.path.join(site, "nvidia", name, *inner)
            for site in sites
            for name in files.names_in(os.path.join(site, "nvidia"))
            for inner in (["bin"], ["bin", "x86_64"])
        )
        return list(filter(files.is_folder, folders))

    def runtime_for(self, tags: Sequence[Tag], python: str) -> Runtime | None:
        ours = [tag for tag in tags if tag.platform in _MACHINES]
        exact = (re.fullmatch(r"cp(3)(\d{1,3})[a-z]*", tag.abi) for tag in ours)
        version = next((f"{m[1]}.{m[2]}" for m in exact if m), minor_release(python))
        return bare_windows(ours[0].platform, version) if ours else None

    def assumptions(self, runtime: Runtime) -> Iterator[str]:
        yield "the Windows machine: its own DLLs and Visual C++ runtime are taken as present"
        if runtime.search.default_folders:
            yield "that NVIDIA's wheels' bin folders are given to os.add_dll_directory"

    def finds_driver(self, scene: Scene) -> bool:
        return scene.runtime.libcuda is not None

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


def bare_windows(platform_tag: str, python_version: str) -> Runtime:
    """A Windows with this Python and nothing installed."""
    digits = python_version.replace(".", "")
    python = Python(
        executable="python",
        image="",
        version=python_version,
        prefix="",
        base_prefix="",
        extension_suffixes=(f".cp{digits}-{platform_tag}.pyd", ".pyd"),
        path=(),
        site_folders=(),
        user_site=None,
    )
    platform = Host("win32", _MACHINES[platform_tag], None)
    return Runtime(python, platform, Search(), None, None, {}, from_tags=True)


def _dll_folders(runtime: Runtime) -> Iterator[str]:
    for variable in runtime.environment:
        if variable.startswith(("CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX")):
            prefix = runtime.environment[variable]
            yield from (os.path.join(prefix, *folder.split("/")) for folder in _DLL_FOLDERS)
    if not runtime.from_tags:
        yield os.path.join(runtime.python.prefix, "Library", "bin")


PLATFORM = Windows()
