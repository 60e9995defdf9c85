"""What installed packages declare, against what is installed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from abicheck.diagnose.scene import Scene
from abicheck.findings import BinaryReport, Finding, Owner
from abicheck.findings.actions import Remedy
from abicheck.findings.needs import MeetRequirement
from abicheck.knowledge.installers import PATCHED_FOLDERS, PATCHING_INSTALLERS
from abicheck.packages.dependencies import Unmet
from abicheck.packages.distribution import Distribution
from abicheck.system.paths import is_within

UNMET = "packaging/requirement-unmet"
# A finding of one of these families already says that its package does not fit that other one.
_FAMILIES_ABOUT = {"numpy": ("numpy-abi",), "torch": ("torch-abi", "cxx11-abi")}


def unmet_of(owners: Iterable[Distribution], scene: Scene) -> list[Unmet]:
    """Return the unmet requirements of those packages that Python imports here."""
    installed = scene.installed
    used = (owner for owner in owners if installed.distribution(owner.name) is owner)
    found = chain.from_iterable(map(installed.dependencies.unmet, used))
    return [unmet for unmet in found if _is_for_us_to_judge(unmet, scene)]


def _is_for_us_to_judge(unmet: Unmet, scene: Scene) -> bool:
    """Return whether an unmet requirement is not settled elsewhere.

    conda and Linux distributions go by their own lists of dependencies, often under other names.
    A torch that is absent, or only supposed, has findings of its own.
    """
    has_torch = unmet.found and scene.runtime.torch and "torch" not in scene.runtime.assumed
    if unmet.name == "torch" and not has_torch:
        return False
    return not all(map(_is_a_packagers, filter(None, (unmet.owner, unmet.found))))


def _is_a_packagers(found: Distribution) -> bool:
    is_in_their_place = any(is_within(found.folder, folder) for folder in PATCHED_FOLDERS)
    return found.installer in PATCHING_INSTALLERS or is_in_their_place


def diagnose(unmet: Sequence[Unmet], binaries: Sequence[BinaryReport]) -> Iterator[Finding]:
    """Warn of each unmet requirement, unless a binary's finding says the same."""
    said = {
        (binary.owner.name, finding.family)
        for binary in (binaries if unmet else ())
        for finding in binary.findings
        if binary.owner and finding.severity != "note"
    }
    for each in unmet:
        if not any((each.owner.name, f) in said for f in _FAMILIES_ABOUT.get(each.name, ())):
            yield finding(each)


def finding(unmet: Unmet) -> Finding:
    owner, found, wanted = unmet.owner, unmet.found, unmet.requirement.parsed
    by_url = Remedy(f"install {unmet.name} from the address that {owner.name} gives for it")
    way = by_url if wanted.url else MeetRequirement(unmet.name, str(wanted.specifier))
    other = found.as_owner if found else Owner("distribution", unmet.name)
    return Finding(UNMET, str(unmet), "warning", advice=(way,), owners=(owner.as_owner, other))
