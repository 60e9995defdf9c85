"""The CPU and CUDA builds of each release of torch, on PyPI and on PyTorch's index."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from abicheck.knowledge.architectures import GpuArch, Sm
from abicheck.knowledge.torch_facts import is_known, listed_version, tables
from abicheck.knowledge.torch_wheels import is_vendor_build
from abicheck.system.text import minor_release, numbers


class Build(NamedTuple):
    release: str  # a minor release, such as "2.11"
    label: str  # "cpu", or such as "cu126"
    cuda: str | None  # such as "12.6"
    is_on_pypi: bool  # It is what PyPI has of this release for this platform.
    versions: tuple[str, ...]  # the patch releases that have this build, oldest first
    pythons: tuple[str, ...]  # those that the last patch release has wheels for
    gpus: tuple[Sm, ...]
    platform: str

    @property
    def version(self) -> str:
        """Return the last patch release that has this build."""
        return self.versions[-1]

    def runs_on(self, gpu: GpuArch) -> bool:
        """Return whether it has code for a GPU. torch refuses a Tegra that it was not built for."""
        is_tegra = isinstance(gpu, Sm) and gpu.is_tegra
        return not is_tegra and any(code.runs_on(gpu) for code in self.gpus)

    def has_wheels_for(self, python: str) -> bool:
        return minor_release(python) in self.pythons


@cache
def builds(system: str = "linux", machine: str = "x86_64") -> Sequence[Build]:
    """Return a platform's builds, from the oldest release, and in each from the oldest CUDA."""
    platform = f"{system}-{machine}"
    on_pypi, on_index, gpus = (tables()[n].get(platform, {}) for n in ("pypi", "index", "gpus"))
    patches: dict[tuple[str, str], dict[str, str]] = {}
    for name, pythons in {**on_index, **on_pypi}.items():
        version, label = name.split("+")
        if is_known(version):
            patches.setdefault((minor_release(version), label), {})[version] = pythons
    found = []
    for (release, label), by_version in patches.items():
        versions = tuple(sorted(by_version, key=numbers))
        build = Build(
            release,
            label,
            cuda=None if label == "cpu" else f"{label[2:-1]}.{label[-1]}",
            is_on_pypi=f"{versions[-1]}+{label}" in on_pypi,
            versions=versions,
            pythons=tuple(by_version[versions[-1]].split()),
            gpus=tuple(Sm(int(gpu)) for gpu in gpus.get(f"{release}+{label}", "").split()),
            platform=platform,
        )
        found.append(build)
    return tuple(sorted(found, key=lambda b: (numbers(b.release), numbers(b.cuda or ""))))


def build_of(torch_version: str, system: str = "linux", machine: str = "x86_64") -> Build | None:
    """Return the build that a version's label names, or PyPI's if it has no label.

    Return None if that patch release lacks the build, and for a nightly or a vendor's torch.
    """
    public, _, label = torch_version.partition("+")
    listed = None if is_vendor_build(torch_version) else listed_version(public)
    for build in builds(system, machine) if listed else ():
        is_named = build.label == label if label else build.is_on_pypi
        if is_named and (listed in build.versions or public == build.release):
            return build
    return None


def latest_patch(release: str) -> str:
    """Return a minor release's last patch release, or its first if it is not known.

    Some builds lack it. `Build.version` is the last that a build has.
    """
    return listed_version(minor_release(release)) or f"{minor_release(release)}.0"


def triton_for(torch_version: str, package: str = "triton") -> str | None:
    """Return the minor release of Triton that this torch goes with, if `package` has it.

    triton-windows is published by others, and later.
    """
    listed = listed_version(torch_version)
    wanted = listed and tables()["brings"][listed]["triton"]
    published = tables()["ports"].get(package)
    return wanted if wanted and (published is None or wanted in published) else None


def has_new_string_abi(build: Build) -> bool | None:
    """Return whether a build has GCC's C++11 `std::string`, or None on Windows.

    Every build has it from 2.7 on. Source: the announcements of torch 2.6 and 2.7.
    """
    if not build.platform.startswith("linux"):
        return None
    if build.release == "2.6":
        return build.label == "cu126" or build.platform == "linux-aarch64"
    return numbers(build.release) > (2, 6)
