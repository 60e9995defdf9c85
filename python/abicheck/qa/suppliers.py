"""Who supplies a library that a binary needs: the wheel, its platform, or a dependency."""

import posixpath
import re

from abicheck.knowledge import manylinux, torch_facts, windows
from abicheck.knowledge.cuda_libraries import cuda_library, cuda_major_of, is_driver_library
from abicheck.knowledge.symbols import library_stem
from abicheck.knowledge.torch_wheels import comes_with_torch
from abicheck.packages.distribution import canonical
from abicheck.qa.contents import Contents, Member
from abicheck.qa.torch_fit import TorchFit
from abicheck.system.text import minor_release, numbers

_WINDOWS_DLLS = windows.KNOWN_DLLS | windows.SYSTEM_DLLS | windows.DRIVER_DLLS
_BRING_ALL_OF_CUDA = ("cuda-toolkit",)
_SHORTEST_DISTINCTIVE_NAME = 3


def expected_torch(fit: TorchFit) -> str | None:
    """Return the torch that a new installation of the wheel has, if the tables tell.

    That is the newest that the wheel admits, unless its name or its binaries ask for another.
    """
    named = fit.wheel.promises.torch
    fitting = {release.minor for release in fit.releases if fit.supports(release)}

    def preference(version: str) -> tuple[bool, bool, tuple[int, ...]]:
        return minor_release(version) in named, minor_release(version) in fitting, numbers(version)

    return next(filter(fit.admits, sorted(torch_facts.versions(), key=preference)[::-1]), None)


def from_outside(
    wheel: Contents, member: Member, torch: str | None = None
) -> dict[str, str | None]:
    """Return the needed libraries that are not known to be there, each with its likely supplier.

    The supplier is a dependency of the wheel, or None if no dependency looks like one. Without
    `torch`, a library counts as torch's if any release brings it.
    """
    # A binary linked to an undeclared torch has one finding for that, not one for each library.
    has_torch = "torch" in wheel.promises.dependencies or member.links_torch
    return {
        name: _likely_supplier(wheel, member, name)
        for name in member.binary.needed
        if not (wheel.holds(name) or _comes_with_platform(name, member) or is_declared(wheel, name))
        and not (has_torch and comes_with_torch(name, torch))
    }


def is_declared(wheel: Contents, library: str) -> bool:
    """Return whether the wheel depends on one of NVIDIA's wheels that holds this library."""
    nvidia, major = cuda_library(library), cuda_major_of(library)
    if nvidia is None:
        return False
    suffix = r"(?:-cu\d+)?" if major is None else f"-cu{major}" if major < 13 else "(?:-cu13)?"
    return any(
        name in _BRING_ALL_OF_CUDA or re.fullmatch(nvidia.project + suffix, name)
        for name in wheel.promises.dependencies
    )


def _comes_with_platform(name: str, member: Member) -> bool:
    if member.binary.format == "elf":
        return manylinux.is_allowed(name) or is_driver_library(name)
    return (
        name.lower() in _WINDOWS_DLLS
        or windows.is_api_set(name)
        or windows.is_vc_runtime(name)
        or re.fullmatch(r"python3\d*t?\.dll", name.lower()) is not None
    )


def _likely_supplier(wheel: Contents, member: Member, library: str) -> str | None:
    """Return a dependency named like the library, or else one that the binary's RPATH leads to."""
    if cuda_library(library) or library.startswith("libpython"):
        return None
    # An extra may require the wheel's own project, to include another extra.
    others = [x for x in wheel.promises.dependencies if x not in ("torch", wheel.promises.name)]
    named = (name for name in others if _is_named_like(name, library))
    # An RPATH entry that is explained by one library says nothing about the binary's other ones.
    reached = (
        name
        for name in others
        if _leads_to(wheel, member, name)
        and not any(_is_named_like(name, other) for other in member.binary.needed)
    )
    companions = (name for name in others if _is_companion_for(wheel, name, library))
    return next(named, None) or next(reached, None) or next(companions, None)


def _is_companion_for(wheel: Contents, dependency: str, library: str) -> bool:
    """Return whether a project `a` depends on `a-kit` for a library such as KitCore.dll."""
    kit = dependency.removeprefix(f"{wheel.promises.name}-")
    stem = canonical(library_stem(library)).removeprefix("lib")
    return kit != dependency and len(kit) >= _SHORTEST_DISTINCTIVE_NAME and stem.startswith(kit)


def _is_named_like(dependency: str, library: str) -> bool:
    whole = canonical(library_stem(library)).removeprefix("lib")
    stem = whole.rstrip("0123456789-")
    distinctive = min(len(stem), len(dependency)) >= _SHORTEST_DISTINCTIVE_NAME
    alike = distinctive and (stem in dependency or stem.startswith(dependency))
    return alike or whole in dependency.split("-")


def _leads_to(wheel: Contents, member: Member, dependency: str) -> bool:
    """Return whether the RPATH has a folder that is not the wheel's, and is named like this."""
    own = {posixpath.dirname(other.name) for other in wheel.members}
    names = {dependency, f"{dependency}-libs", *dependency.split("-")}
    return any(
        canonical(folder.partition("/")[0]) in names
        for folder in member.relative_folders
        if folder not in own
    )
