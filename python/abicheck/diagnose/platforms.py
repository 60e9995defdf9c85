"""An operating system with its C library, and the model of its loader.

To add one, subclass `Platform` and `PlatformDiagnosis` in a folder of `kinds/platforms/`, and give
both a row in `kinds/table.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

from abicheck.system.errors import AbicheckError

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from packaging.tags import Tag

    from abicheck.diagnose.kinds import Kinds
    from abicheck.loader.process import Process
    from abicheck.machine.files import FileSystem
    from abicheck.machine.runtime import Runtime


class Platform(ABC):
    binary_format: Literal["elf", "pe"] | None = None
    torch_kernels = ""  # The library in torch/lib that holds torch's CUDA code.
    driver_advice = "install NVIDIA's driver"  # What to do about a missing NVIDIA driver.
    shell: Literal["posix", "cmd"] = "posix"
    torch_bundles_cuda = False  # NVIDIA's libraries are inside torch's wheel.
    imports_name_their_library = False  # The loader looks for each symbol in one library only.
    blind_spots: tuple[str, ...] = ()  # What its model leaves out on every machine.

    @abstractmethod
    def start(self, runtime: Runtime, files: FileSystem) -> Process:
        """Replay the start of the interpreter, and `import torch`, on the model of the loader."""

    def why_unsupported(self, runtime: Runtime) -> str | None:  # noqa: ARG002
        """Return why nothing can be judged on this machine, if that is so."""
        return None

    def finds_driver(self, runtime: Runtime, files: FileSystem) -> bool:  # noqa: ARG002
        """Return whether the loader would find the library of NVIDIA's driver."""
        return runtime.libcuda is not None

    def folders_added_for(self, sites: Sequence[str], files: FileSystem) -> list[str]:  # noqa: ARG002
        """Return the folders that a program would add to the search for these packages' sake."""
        return []

    def runtime_for(self, tags: Sequence[Tag], python: str) -> Runtime | None:  # noqa: ARG002
        """Make up a machine of this platform for wheels, where another platform must judge them."""
        return None

    def assumptions(self, runtime: Runtime) -> Iterator[str]:  # noqa: ARG002
        """Say what is taken for granted about a machine from `runtime_for`."""
        yield from ()


class _Unmodelled(Platform):
    """Any platform that has no row in the table, such as macOS or Linux with musl."""

    def start(self, runtime: Runtime, files: FileSystem) -> Process:  # noqa: ARG002
        raise AbicheckError(self.why_unsupported(runtime))

    def why_unsupported(self, runtime: Runtime) -> str:
        system = runtime.platform.system
        if system == "linux":
            return "this Python does not use glibc, and there is no model of musl's loader"
        return f"there is no model of the loader of {'macOS' if system == 'darwin' else system}"


def platform_of(runtime: Runtime, kinds: Kinds) -> Platform:
    platform: Platform = kinds.platforms.get(runtime.platform.key, _Unmodelled)()
    return platform


def runtime_for_wheels(tags: Sequence[Tag], ours: Runtime, kinds: Kinds) -> Runtime | None:
    """Return a made-up machine for wheels that are built for another platform than ours."""
    others = (load for key, load in kinds.platforms.items() if tags and key != ours.platform.key)
    return next(
        filter(None, (load().runtime_for(tags, ours.python.version) for load in others)), None
    )
