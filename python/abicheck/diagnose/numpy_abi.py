"""numpy-abi: built against NumPy 1 and run with NumPy 2, or run with too old a NumPy."""

from collections.abc import Iterator

from abicheck.diagnose import remedies
from abicheck.diagnose.case import Case
from abicheck.findings import Finding
from abicheck.findings.actions import CurePackages, Remedy
from abicheck.findings.needs import MeetRequirement, OlderNumpy
from abicheck.packages.numpy_builds import needs_numpy_1, newer_numpy_needed
from abicheck.packages.origin import origin_of
from abicheck.system.text import numbers


def diagnose(case: Case) -> Iterator[Finding]:
    numpy, binary = case.runtime.numpy, case.binary
    if numpy is None or binary is None:
        return
    is_numpy_2 = numbers(numpy.version) >= (2,)
    if is_numpy_2 and needs_numpy_1(binary, case.scene.files):
        yield built_for_numpy_1(case, numpy.version)
    elif not (is_numpy_2 and _admits_this_numpy(case, numpy.version)) and (
        oldest := newer_numpy_needed(binary, numpy.version, case.scene.files)
    ):
        message = f"needs NumPy {oldest} or newer, so it refuses to work with NumPy {numpy.version}"
        yield Finding(
            "numpy-abi/mismatch", message, advice=(MeetRequirement("numpy", f">={oldest}"),)
        )


def _admits_this_numpy(case: Case, version: str) -> bool:
    """Return whether a package's own requirement vouches for it, which spares a second search."""
    owner = case.target.distribution
    return owner is not None and all(r.admits(version) for r in owner.requirements_on("numpy"))


def built_for_numpy_1(case: Case, version: str) -> Finding:
    owner = case.target.distribution
    if owner is None or origin_of(owner):
        newer = remedies.rebuild(case)
    else:
        summary = f"install a release of {owner.name} that was built for NumPy 2"
        newer = Remedy(summary, (CurePackages(owner.subject, ("--keep", "numpy")),))
    # One step back cures every such package at once. A user's own build is best built again.
    is_own = owner is None or owner.editable_project
    advice = (newer, OlderNumpy()) if is_own else (OlderNumpy(), newer)
    message = f"built against NumPy 1, so it refuses to work with NumPy {version}"
    return Finding("numpy-abi/built-for-numpy-1", message, advice=advice)
