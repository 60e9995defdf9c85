"""Windows, as a `Platform`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from abicheck.diagnose.platforms import Platform
from abicheck.kinds.platforms.windows import startup
from abicheck.loader.process import Process
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import WINDOWS_TAGS, Host, Python, Runtime, Search
from abicheck.system.text import minor_release

if TYPE_CHECKING:
    from packaging.tags import Tag


class Windows(Platform):
    binary_format = "pe"
    blind_spots = ("what Windows' own DLLs export, and DLLs that a manifest redirects",)
    torch_kernels = "torch_cuda.dll"
    shell = "cmd"
    torch_bundles_cuda = True
    imports_name_their_library = True

    def start(self, runtime: Runtime, files: FileSystem) -> Process:
        return startup.start(runtime, files)

    def folders_added_for(self, sites: Sequence[str], files: FileSystem) -> list[str]:
        folders = (
            os.path.join(site, "nvidia", name, *inner)
            for site in sites
            for name in files.names_in(os.path.join(site, "nvidia"))
            for inner in (["bin"], ["bin", "x86_64"])
        )
        return list(filter(files.is_folder, folders))

    def runtime_for(self, tags: Sequence[Tag], python: str) -> Runtime | None:
        ours = [tag for tag in tags if tag.platform in WINDOWS_TAGS]
        exact = (re.fullmatch(r"cp(3)(\d{1,3})[a-z]*", tag.abi) for tag in ours)
        version = next((f"{m[1]}.{m[2]}" for m in exact if m), minor_release(python))
        return bare_windows(ours[0].platform, version) if ours else None

    def assumptions(self, runtime: Runtime) -> Iterator[str]:
        yield "the Windows machine: its own DLLs and Visual C++ runtime are taken as present"
        if runtime.search.default_folders:
            yield "that NVIDIA's wheels' bin folders are given to os.add_dll_directory"


def bare_windows(platform_tag: str, python_version: str) -> Runtime:
    """Return a Windows with this Python and nothing installed."""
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
    platform = Host("win32", WINDOWS_TAGS[platform_tag], None)
    return Runtime(python, platform, Search(), None, None, {})
