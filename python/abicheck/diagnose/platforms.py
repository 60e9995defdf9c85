"""Operating systems. Each has a folder with its loader and its own diagnoses.

To add one, subclass `Platform` in `NAME/platform.py`, and give it a row in `_FOLDERS`.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    from packaging.tags import Tag

    from abicheck.diagnose.case import Case
    from abicheck.diagnose.scene import Scene
    from abicheck.findings import Finding, Fix
    from abicheck.loader.process import MissingLibrary, Process
    from abicheck.machine.files import FileSystem
    from abicheck.machine.runtime import Runtime, Search

# By `sys.platform`. Any other system gets Linux's, which then says that it has no model of it.
_FOLDERS = {"linux": "glibc", "win32": "windows"}


class Platform(ABC):
    binary_format: Literal["elf", "pe"]
    torch_kernels: str  # The library in torch/lib that holds torch's CUDA code.
    driver_advice: str  # What to do about a missing NVIDIA driver.
    shell: Literal["posix", "cmd"] = "posix"
    pypi_torch_has_cuda = True
    torch_bundles_cuda = False  # NVIDIA's libraries are inside torch's wheel.
    has_cuda_compat = True  # NVIDIA has a forward-compatibility package for it.
    imports_name_their_library = False  # The loader looks for each symbol in one library only.
    uses_msvc = False  # torch can set that compiler up, and abicheck cannot.
    blind_spots: tuple[str, ...] = ()  # What its model leaves out on every machine.

    @abstractmethod
    def read_search(self, facts: Mapping[str, Any]) -> Search:
        """Find where the loader looks, given what an interpreter said about itself."""

    @abstractmethod
    def start(self, runtime: Runtime, files: FileSystem) -> Process:
        """Replay the start of the interpreter, and `import torch`, on the model of the loader."""

    @abstractmethod
    def diagnose(self, case: Case) -> Iterator[Finding]:
        """Report the failures that only this platform has."""

    @abstractmethod
    def finds_driver(self, scene: Scene) -> bool: ...

    @abstractmethod
    def likely_copies(self, name: str, case: Case, packaged: Iterable[str]) -> Iterator[str]:
        """Yield the paths where a missing library may lie, the packages' own copies among them."""

    @abstractmethod
    def search_path_fix(
        self, case: Case, problems: Sequence[MissingLibrary], folders: Sequence[str]
    ) -> Fix | None:
        """Return how to have these folders searched, if the model shows that this is a cure."""

    @abstractmethod
    def library_install_fix(self, runtime: Runtime, names: Sequence[str]) -> Fix:
        """Return how to get libraries that are nowhere on the machine."""

    @abstractmethod
    def cuda_install_fix(self, runtime: Runtime, names: Sequence[str], cuda: int) -> Fix:
        """Return how to get these libraries of NVIDIA's without harming torch's own."""

    def why_unsupported(self, runtime: Runtime) -> str | None:  # noqa: ARG002
        return None

    def folders_added_for(self, sites: Sequence[str], files: FileSystem) -> list[str]:  # noqa: ARG002
        """Return the folders that a program would add to the search for these packages' sake."""
        return []

    def runtime_for(self, tags: Sequence[Tag], python: str) -> Runtime | None:  # noqa: ARG002
        """Make up a machine of this platform for wheels, where another platform must judge them."""
        return None

    def assumptions(self, runtime: Runtime) -> Iterator[str]:  # noqa: ARG002
        """Say what is taken for granted about a machine from `runtime_for`."""
        yield from ()

    def annotated(self, finding: Finding, case: Case) -> Finding:  # noqa: ARG002
        """Add what the system itself would have said to the user."""
        return finding


@functools.cache
def platform_named(system: str) -> Platform:
    module = import_module(f"abicheck.kinds.platforms.{_FOLDERS.get(system, 'glibc')}.platform")
    platform: Platform = module.PLATFORM
    return platform


def platform_of(runtime: Runtime) -> Platform:
    return platform_named(runtime.platform.system)


def runtime_for_wheels(tags: Sequence[Tag], ours: Runtime) -> Runtime | None:
    """Return a made-up machine for wheels that are built for another platform than ours."""
    others = (system for system in _FOLDERS if system != ours.platform.system) if tags else ()
    runtimes = (platform_named(system).runtime_for(tags, ours.python.version) for system in others)
    return next(filter(None, runtimes), None)
