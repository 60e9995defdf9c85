"""From a scan's errors to what could be changed about each broken package."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from abicheck.findings import Finding, Report
from abicheck.findings.actions import Install, Remedy, Uninstall, Way
from abicheck.findings.needs import (
    MeetRequirement,
    OlderNumpy,
    OwnRequirements,
    Reinstall,
    SupplyLibrary,
)
from abicheck.packages.distribution import canonical
from abicheck.scanning.confirm import Confirmation
from abicheck.scanning.failed_import import IMPORT_FAILS, OVERWRITTEN
from abicheck.system.text import numbers

_Need = TypeVar("_Need")

UNMET_PIN = "torch-abi/pin-mismatch"
# The package on the other side of a mismatch, by the finding's family.
_OTHER_SIDE = {"torch-abi": "torch", "cxx11-abi": "torch", "numpy-abi": "numpy"}
# Another build of the package may cure these. The rest are faults of the machine.
_OF_THE_BUILD = frozenset(
    {
        *_OTHER_SIDE,
        "bitsandbytes-setup",
        "cpu-isa",
        "cuda-libraries/missing",
        "cuda-libraries/mixed-versions",
        "cxx-runtime",
        "driver/ptx-too-new",
        "driver/too-old-for-runtime",
        "glibc",
        "gpu-arch",
        "missing-symbol",
        "python-abi",
    }
)


class Cause(NamedTuple):
    finding: Finding  # The package's first error.
    other_side: str | None
    is_of_the_build: bool
    is_a_pin: bool  # It loads, but beside a torch that it does not admit.
    wants_numpy_1: bool


def needs_of(kind: type[_Need], *findings: object) -> list[_Need]:
    """Return the needs of one kind that these findings state."""
    ways = (way for each in findings if isinstance(each, Finding) for way in each.advice)
    return [way for way in ways if isinstance(way, kind)]


def lacks_a_library(finding: Finding) -> bool:
    """Return whether a finding asks for a library of the system, whatever the package's build."""
    return finding.family == "missing-library" and bool(needs_of(SupplyLibrary, finding))


def broken_packages(report: Report) -> dict[str, list[Finding]]:
    """Return each package that has an error, with its errors.

    A package beside a torch that it does not admit counts too, since layouts change unseen.
    """
    found: dict[str, list[Finding]] = {}
    pairs = [(finding.owners[0], finding) for finding in report.findings if finding.owners]
    pairs += ((b.owner, finding) for b in report.binaries if b.owner for finding in b.findings)
    for owner, finding in pairs:
        if (
            finding.severity == "error" or finding.code == UNMET_PIN
        ) and owner.kind == "distribution":
            found.setdefault(owner.name, []).append(finding)
    return found


def followers(broken: Mapping[str, Sequence[Finding]]) -> dict[str, str]:
    """Return the packages that fail only inside another broken one, each with that one."""
    return {
        name: errors[0].owners[1].name
        for name, errors in broken.items()
        if all(error.code == IMPORT_FAILS and error.owners[1:] for error in errors)
        if errors[0].owners[1].name in broken
    }


def cause_of(name: str, errors: Sequence[Finding]) -> Cause:
    """Return what a package's most telling error says about how to cure it."""
    first = min(
        errors, key=lambda error: (error.code == UNMET_PIN, error.family not in _OTHER_SIDE)
    )
    other = _OTHER_SIDE.get(first.family)
    if first.code == "missing-symbol/other-package":
        other = first.owners[1].name
    is_of_the_build = not _OF_THE_BUILD.isdisjoint((first.family, first.code))
    other = None if other == name else other
    wants_numpy_1 = bool(needs_of(OlderNumpy, first))
    return Cause(first, other, is_of_the_build, first.code == UNMET_PIN, wants_numpy_1)


def fails_to_import(name: str, before: Confirmation) -> bool:
    return name in before.outcomes and before.outcomes[name].result == "fails"


def lacks_a_requirement(errors: Sequence[Finding]) -> bool:
    """Return whether one of these errors needs a requirement to be met."""
    return bool(needs_of(MeetRequirement, *errors) or needs_of(OwnRequirements, *errors))


def to_reinstall(broken: Mapping[str, Sequence[Finding]]) -> dict[str, Finding]:
    """Return the packages whose errors need them installed again as they are."""
    return {
        name: error
        for errors in broken.values()
        for error in errors
        if error.severity == "error" and error.code not in (IMPORT_FAILS, OVERWRITTEN)
        for name in _reinstalled_by(*error.advice[:1])
    }


def _reinstalled_by(way: Way | None = None) -> Iterator[str]:
    if isinstance(way, Reinstall):
        yield way.package.name
    for step in way.actions if isinstance(way, Remedy) else ():
        if isinstance(step, Install) and step.again and step.source == "conda":
            yield from (canonical(str(spec).partition("=")[0]) for spec in step.requirements)


def clashes(broken: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """Return the errors about packages that have overwritten each other."""
    return [error for errors in broken.values() for error in errors if error.code == OVERWRITTEN]


def choices_to_keep(clash: Finding) -> list[str]:
    """Return the packages of a clash, first the one that the scan's fix would keep."""
    actions = (step for way in clash.advice[:1] if isinstance(way, Remedy) for step in way.actions)
    removed = {name for step in actions if isinstance(step, Uninstall) for name in step.names}
    return sorted((owner.name for owner in clash.owners), key=removed.__contains__)


def for_an_older_torch(report: Report) -> set[str]:
    """Return the packages whose broken binaries fit only releases before the installed torch."""
    ours = numbers((report.runtime and report.runtime.torch) or "")[:2]
    return {
        binary.owner.name
        for binary in report.binaries
        if binary.owner and binary.status == "broken" and binary.built_for.torch
        if max(map(numbers, binary.built_for.torch)) < ours
    }
