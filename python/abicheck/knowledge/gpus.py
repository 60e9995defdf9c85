"""Which GPU code runs where, and with which driver.

Sources: NVIDIA's CUDA Compatibility guide, its per-architecture compatibility guides, the PTX
ISA's release history and the CUDA release notes; for PyTorch's builds, its release scripts.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from abicheck.binary.fatbin import Code
from abicheck.knowledge.architectures import GpuArch, Sm
from abicheck.knowledge.torch_wheels import has_wheels
from abicheck.system.text import numbers

# The oldest driver for each CUDA major, on Linux and on Windows. From CUDA 11 on, every minor
# release runs on that driver.
_LEAST_DRIVER = {
    10: ("410.48", "411.31"),
    11: ("450.80.02", "452.39"),
    12: ("525.60.13", "528.33"),
    13: ("580", "580"),
}
# The first driver branch that compiles each PTX ISA.
_PTX_BRANCHES = {
    (7, 0): 450, (7, 1): 455, (7, 2): 460, (7, 3): 465, (7, 4): 470, (7, 5): 495, (7, 6): 510,
    (7, 7): 515, (7, 8): 520, (8, 0): 525, (8, 1): 530, (8, 2): 535, (8, 3): 545, (8, 4): 550,
    (8, 5): 555, (8, 6): 565, (8, 7): 570, (8, 8): 575, (9, 0): 580, (9, 1): 590,
    (9, 2): 595,
}  # fmt: skip
# The driver branch of the first CUDA release that has each GPU.
_FIRST_BRANCHES = {80: 450, 86: 455, 89: 520, 90: 520, 100: 570, 103: 575, 120: 570, 121: 575}
NEWEST_CUDA = max(_LEAST_DRIVER)
DRIVER_FOR_ANY_CUDA = _LEAST_DRIVER[NEWEST_CUDA][0]
DRIVER_FOR_KNOWN_PTX = str(max(_PTX_BRANCHES.values()))


class TorchBuild(NamedTuple):
    label: str  # the name of its package index, such as "cu126"
    gpus: range
    minors: range  # The releases of torch 2 that the index has.
    default_in: range = range(0)  # Those in which it is also the build on PyPI.

    @property
    def cuda(self) -> int:
        return int(self.label[2:-1])


_LATEST = 999
_TORCH_BUILDS = (  # The one to recommend comes first.
    TorchBuild("cu130", range(75, 130), range(9, _LATEST), range(11, 15)),
    TorchBuild("cu132", range(75, 130), range(12, _LATEST), range(15, _LATEST)),
    TorchBuild("cu126", range(50, 100), range(6, _LATEST), range(7, 8)),
    TorchBuild("cu128", range(75, 130), range(11, 12)),
    TorchBuild("cu128", range(70, 130), range(8, 11), range(8, 11)),
    TorchBuild("cu128", range(75, 130), range(7, 8)),
    TorchBuild("cu118", range(50, 100), range(8)),
    TorchBuild("cu124", range(50, 100), range(4, 7), range(5, 7)),
    TorchBuild("cu121", range(50, 100), range(1, 6), range(1, 5)),
    TorchBuild("cu117", range(37, 90), range(1), range(1)),
)


def runs_on(code: Code, gpu: GpuArch) -> bool:
    """Return whether the code runs on the GPU. For PTX, the driver is assumed to be new enough."""
    built = Sm(code.number)
    if code.suffix == "a" or not isinstance(gpu, Sm):
        return built == gpu
    if code.kind == "sm":
        return built.runs_on(gpu)
    return built <= gpu and (code.suffix != "f" or built.family == gpu.family)


def least_driver(cuda: int, system: str) -> str | None:
    known = _LEAST_DRIVER.get(cuda)
    return known[system == "win32"] if known else None


def first_driver_for(gpu: Sm) -> str:
    return str(_FIRST_BRANCHES.get(gpu.number, 0))


def is_older(driver: str, least: str) -> bool:
    """Return whether a driver is older than `least`. A bare "525" means that branch's latest."""
    have = numbers(driver)
    return have < numbers(least)[: len(have)]


def driver_for_ptx(isa: tuple[int, int]) -> str:
    """Return the first driver that compiles this PTX, or a lower bound if the table is too old."""
    branches = [branch for known, branch in _PTX_BRANCHES.items() if known <= isa]
    return str(max(branches, default=0) + (isa > max(_PTX_BRANCHES)))


def torch_build_for(
    gpus: Iterable[int], driver: str | None, system: str, python_minor: int | None = None
) -> TorchBuild | None:
    wanted = list(gpus)
    for build in _TORCH_BUILDS:
        too_old = driver and is_older(driver, least_driver(build.cuda, system) or "0")
        has_wheel = not python_minor or any(
            has_wheels(f"2.{n}", python_minor) for n in build.minors
        )
        if has_wheel and not too_old and all(gpu in build.gpus for gpu in wanted):
            return build
    return None


def torch_build(label: str, version: str) -> TorchBuild | None:
    """Return the CUDA build of a release on the index with this label. "" stands for PyPI."""
    major, minor, *_ = (*numbers(version), 0, 0)
    for build in _TORCH_BUILDS if major == 2 else ():
        if (build.label == label and minor in build.minors) or (
            not label and minor in build.default_in
        ):
            return build
    return None


def is_known_torch_build(label: str) -> bool:
    return any(build.label == label for build in _TORCH_BUILDS)
