"""What installed packages declare, against what is installed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from abicheck.diagnose import local_plan, remedies
from abicheck.diagnose.scene import Scene
from abicheck.findings import BinaryReport, Finding, Fix, Owner
from abicheck.findings.actions import Install
from abicheck.knowledge import torch_wheels
from abicheck.knowledge.conda_names import conda_name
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
    """Leave out what is settled elsewhere.

    conda and Linux distributions go by their own lists of dependencies, often under other names.
    A torch that is absent, or only supposed, has findings of its own.
    """
    if unmet.name == "torch" and not (unmet.found and scene.runtime.torch):
        return False
    if unmet.name == "torch" and "torch" in scene.runtime.assumed:
        return False
    return not all(map(_is_a_packagers, filter(None, (unmet.owner, unmet.found))))


def _is_a_packagers(found: Distribution) -> bool:
    is_in_their_place = any(is_within(found.folder, folder) for folder in PATCHED_FOLDERS)
    return found.installer in PATCHING_INSTALLERS or is_in_their_place


def diagnose(
    unmet: Sequence[Unmet], scene: Scene, binaries: Sequence[BinaryReport]
) -> Iterator[Finding]:
    """Warn of each unmet requirement, unless a binary's finding says the same."""
    said = {
        (binary.owner.name, finding.family)
        for binary in (binaries if unmet else ())
        for finding in binary.findings
        if binary.owner and finding.severity != "note"
    }
    for each in unmet:
        if not any((each.owner.name, f) in said for f in _FAMILIES_ABOUT.get(each.name, ())):
            yield finding(each, scene)


def finding(unmet: Unmet, scene: Scene) -> Finding:
    owner, found = unmet.owner, unmet.found
    return Finding(
        UNMET,
        str(unmet),
        "warning",
        fix=meeting(scene, unmet.name, found, str(unmet.requirement.parsed.specifier))
        if not unmet.requirement.parsed.url
        else Fix(f"install {unmet.name} from the address that {owner.name} gives for it"),
        owners=(
            Owner("distribution", owner.name, owner.version),
            Owner("distribution", unmet.name, found.version if found else None),
        ),
    )


def meeting(scene: Scene, name: str, found: Distribution | None, specifier: str) -> Fix:
    """Return the fix that installs a release within `specifier` that other packages admit too.

    What that release needs comes with it. torch is named as it is, so that it stays.
    """
    installed, summary = scene.installed, f"install {name}{specifier}"
    met = (
        requirement
        for other in installed.distributions
        for requirement in other.requirements_on(name)
        if found and requirement.is_met_by(found.version)
    )
    clauses = {*specifier.split(","), *(str(c) for each in met for c in each.parsed.specifier)}
    bounds = ",".join(sorted(filter(None, clauses)))
    if not local_plan.is_admitted(scene, name, specifier) and specifier:
        return Fix(f"other packages rule out {name}{specifier}, so change one that requires it")
    if found and found.installer == "conda":
        return remedies.change(scene, summary, Install((conda_name(name) + bounds,), "conda"))
    if found and found.direct_url:  # Its name may be private, so no index is asked for it.
        return Fix(f"{summary}, from where your copy came")
    torch = installed.distribution("torch")
    if name == "torch":
        origin = torch_wheels.index_for(torch.version) if torch else None
        action = Install((name + bounds,), origin=origin, with_dependencies=True)
        return remedies.change(scene, f"{summary}; other packages may then not fit", action, found)
    held = [f"torch=={torch.version}"] if torch else []
    action = Install((name + bounds, *held), with_dependencies=True)
    return remedies.change(scene, summary, action, found)
