"""packaging/file-overwritten: packages own the same files, and only one's copies are there."""

from __future__ import annotations

from collections.abc import Sequence

from abicheck.diagnose.scene import Scene
from abicheck.findings import BinaryReport, Evidence, Finding, Owner
from abicheck.findings.actions import Install, Remedy, Uninstall, Way
from abicheck.findings.needs import Reinstall
from abicheck.knowledge.installers import CHECKED_BY_TORCH, is_gpu_build_of, without_cuda
from abicheck.packages.damage import Clash
from abicheck.packages.inventory import Inventory
from abicheck.system.text import count, listed, minor_release, numbers

_SHOWN_FILES = 3


def finding(clash: Clash, scene: Scene, binaries: Sequence[BinaryReport]) -> Finding:
    ranked = sorted(clash.owners, key=lambda o: _claim_to_stay(o, clash, scene), reverse=True)
    losers = [owner for owner in ranked if clash.overwritten(owner)]
    paths = list(clash.on_disk)
    harm = None
    if losers:
        loser, paths = losers[0], clash.overwritten(losers[0])
        winners = list(dict.fromkeys(owner for path in paths for owner in clash.on_disk[path]))
        harm = _harm(loser, winners, scene, binaries)
        message = f"{listed(map(str, winners))} has overwritten {count(len(paths), 'file')}"
        message += f" of {listed(map(str, losers))}" + (f": {harm}" if harm else "")
    else:
        message = f"{listed(map(str, ranked))} own {count(len(paths), 'file')} together"
        message += ", with different contents, and the copies on disk match no record"
    evidence = [Evidence("file", path) for path in paths[:_SHOWN_FILES]]
    evidence += filter(None, (_wanted_by(owner, scene) for owner in ranked[1:]))
    # Where nothing fails and torch has no stake, which one to keep is the user's choice.
    choices = ranked[:1] if harm or _is_torchs(ranked[0], scene) else ranked
    return Finding(
        "packaging/file-overwritten",
        message,
        severity="error" if harm else "warning",
        evidence=tuple(evidence),
        advice=tuple(_keeping(kept, ranked) for kept in choices),
        path=paths[0],
        owners=tuple(map(owner_of, dict.fromkeys([*losers, *ranked]))),
    )


def owner_of(inventory: Inventory) -> Owner:
    found = inventory.distribution or inventory
    return Owner("distribution", found.name, found.version)


def reinstalling(owner: Inventory) -> Way:
    """Return the way to install a package again, which may be a library that only conda knows."""
    if owner.distribution and not owner.from_conda:
        return Reinstall(owner.distribution.subject)
    action = Install((f"{owner.name}={owner.version}",), "conda", again=True, restores=True)
    return Remedy(f"reinstall {owner.name}", (action,))


def _claim_to_stay(owner: Inventory, clash: Clash, scene: Scene) -> tuple[bool, ...]:
    """Rank a package. One with a word more in its name, such as "contrib", was likely chosen."""
    others = [other.name for other in clash.owners if other is not owner]
    return (
        _is_torchs(owner, scene),
        owner.from_conda,
        any(is_gpu_build_of(owner.name, other) for other in others),
        any(set(other.split("-")) < set(owner.name.split("-")) for other in others),
        bool(clash.overwritten(owner)),
    )


def _is_torchs(owner: Inventory, scene: Scene) -> bool:
    torch = scene.installed.distribution("torch")
    return torch is not None and bool(torch.requirements_on(owner.name))


def _harm(
    loser: Inventory, winners: list[Inventory], scene: Scene, binaries: Sequence[BinaryReport]
) -> str | None:
    """Say what fails because these have overwritten its files, if anything is known to."""
    project, cuda = without_cuda(loser.name)
    for winner in winners:
        # Whoever installs a package with "gpu" in its name means to use one, if not from here.
        is_wanted = scene.runtime.gpus or "gpu" in loser.name.split("-")
        if is_wanted and is_gpu_build_of(loser.name, winner.name):
            return "the build on disk is for the CPU, so the GPU goes unused"
        their_project, their_cuda = without_cuda(winner.name)
        if project in CHECKED_BY_TORCH and project == their_project and _is_torchs(loser, scene):
            library = CHECKED_BY_TORCH[project]
            ours, theirs = numbers(loser.version)[:2], numbers(winner.version)[:2]
            if theirs < ours or theirs[:1] != ours[:1]:
                built, found = minor_release(loser.version), minor_release(winner.version)
                return f"torch was built for {library} {built}, and refuses {found}"
            if cuda != their_cuda:
                return f"torch needs the {library} for CUDA {cuda}, not for CUDA {their_cuda}"
    for binary in binaries:
        is_its_own = binary.status == "broken" and binary.owner == owner_of(loser)
        if is_its_own and any(found.family == "missing-symbol" for found in binary.findings):
            return f"{loser.name} cannot load with those copies"
    return None


def _wanted_by(owner: Inventory, scene: Scene) -> Evidence | None:
    users = [d.name for d in scene.installed.distributions if d.requirements_on(owner.name)]
    return Evidence("required", f"{owner.name}, by {listed(users)}") if users else None


def _keeping(kept: Inventory, owners: list[Inventory]) -> Remedy:
    """Return the way to keep only this one. Removing the others deletes the shared files too."""
    others, again = [owner for owner in owners if owner is not kept], reinstalling(kept)
    names = tuple(other.name for other in others)
    steps = (Uninstall(names), *(again.actions if isinstance(again, Remedy) else [again]))
    summary = f"uninstall {listed(names)}, then reinstall {kept.name}"
    return Remedy(summary, () if any(other.from_conda for other in others) else steps)
