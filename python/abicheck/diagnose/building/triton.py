"""An installed Triton, and the tools that it would find. Nothing of it is imported or run."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from abicheck.knowledge import triton as known
from abicheck.knowledge.cuda_libraries import DRIVER_SONAME
from abicheck.machine.runtime import Runtime
from abicheck.packages.distribution import Distribution
from abicheck.system.files import chunks
from abicheck.system.text import numbers

DRIVER_LINK = "libcuda.so"  # what `-lcuda` asks the linker for
_BANNER = rb"Cuda compilation tools, release (\d\d?)\.(\d\d?),"
_TOOL_FOLDERS = (("backends", "nvidia", "bin"), ("third_party", "cuda", "bin"))


class PtxasChoice(NamedTuple):
    """Where Triton looks for the ptxas for one GPU: in a variable, and then among its own files."""

    variable: str
    own: str | None  # None in a build that ships none, as conda-forge's does not


class Triton(NamedTuple):
    distribution: Distribution
    runtime: Runtime

    def __str__(self) -> str:
        return f"Triton {self.distribution.version}"

    @property
    def release(self) -> known.Release:
        return numbers(self.distribution.version)[:2]

    def file(self, *names: str) -> str:
        return os.path.join(self.distribution.site, "triton", *names)

    def ptxas_choice(self, gpu: int) -> PtxasChoice:
        suffix = ".exe" if self.runtime.platform.system == "win32" else ""
        name = f"ptxas-blackwell{suffix}"
        if gpu < known.FIRST_BLACKWELL or not self._shipped(name):
            name = f"ptxas{suffix}"
        word = name.replace("-", "_") if self.release >= known.RESPELLS_VARIABLE else name
        return PtxasChoice(f"TRITON_{word.upper()}_PATH", self._shipped(name))

    def _shipped(self, name: str) -> str | None:
        """Return the path of a tool that it has, or that it had when it was installed."""
        paths = [self.file(*folder, name) for folder in _TOOL_FOLDERS]
        if present := next(filter(os.path.exists, paths), None):
            return present
        return next(filter(self.distribution.lists, paths), None)

    @property
    def linked_driver(self) -> str:
        """The file name that its launcher is linked with."""
        return DRIVER_SONAME if self.release >= known.LINKS_SONAME else DRIVER_LINK

    def driver_folders(self) -> list[str]:
        """Return the folders that it gives the linker for libcuda. With none, it gives up."""
        runtime, searches_on = self.runtime, self.release >= known.SEARCHES_BEYOND_LD_CACHE
        if searches_on and (named := runtime.environment.get("TRITON_LIBCUDA_PATH")):
            return [named]
        name = DRIVER_SONAME if self.release >= known.LOOKS_FOR_SONAME else DRIVER_LINK
        cached = (p for key in {name, DRIVER_SONAME} for p in runtime.search.cache.get(key, ()))
        folders = [os.path.dirname(path) for path in cached]
        if searches_on and not folders:
            folders = runtime.folders_in("LD_LIBRARY_PATH")
        return [folder for folder in folders if os.path.exists(os.path.join(folder, name))]


def ptxas_release(path: str) -> known.Release | None:
    """Read the release from the text that `ptxas --version` prints. A wrapper script has none."""
    for chunk in chunks(path, overlap=len(_BANNER)):
        if found := re.search(_BANNER, chunk):
            return int(found[1]), int(found[2])
    return None
