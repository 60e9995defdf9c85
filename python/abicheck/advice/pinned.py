"""Finds the torch to go back to, where installed packages pin another than is there."""

from abicheck.advice import torch
from abicheck.advice.setup import Setup, public_version
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.torch import torch_release
from abicheck.findings.actions import Install, Remedy
from abicheck.knowledge.torch_index import Release, index_for
from abicheck.packages.distribution import Distribution
from abicheck.system.text import listed


def unmet_pins(setup: Setup) -> list[Distribution]:
    """Return the packages that ask for another torch, but for those released with each torch."""
    return [
        owner
        for owner, pin in setup.declared("torch")
        if setup.torch and owner.name not in torch.MOVE_WITH_TORCH and not pin.admits(setup.torch)
    ]


def torch_to_restore(setup: Setup) -> str | None:
    """Return the newest torch that is pinned, suits the machine, and breaks no other package."""
    scene, pinning = setup.scene, unmet_pins(setup)
    is_ours = not (setup.is_supposed or (setup.build or "").startswith(("rocm", "xpu")))
    index = index_for(setup.system or "", setup.machine) if pinning and is_ours else None
    if scene is None or index is None:
        return None
    pins = setup.declared("torch")
    others = [owner for owner in dict(pins) if owner not in pinning]
    ours = index.release(public_version(setup.torch or ""))
    for release in reversed(index.releases):
        if (
            all(pin.admits(release.version) for _, pin in pins)
            and not torch.obstacle(release.version, setup)
            and not any(_would_break(scene, owner, ours, release) for owner in others)
        ):
            return release.version
    return None


def _would_break(scene: Scene, owner: Distribution, ours: Release | None, new: Release) -> bool:
    """Return whether fewer of a package's binaries fit the new torch. It may hold one for each."""
    both = [new, *([ours] if ours else [])]
    binaries = torch_release.users_of_torch(scene.files, owner.binaries)
    fitted = [r for binary in binaries for r in torch_release.fitted_by_all([binary], both)]
    return fitted.count(new) < len(fitted) - fitted.count(new)


def restoring(version: str, setup: Setup) -> Remedy:
    """Return the way back to that torch. Every binary that it cures gets this same remedy."""
    action = torch.install(version, setup.torch_label or "", setup)[0]
    action = action._replace(requirements=action.requirements[:1])  # All the others admit it.
    if setup.has_condas_torch:
        action = Install((f"pytorch={version}",), "conda")
    pinning = listed(found.name for found in unmet_pins(setup))
    return Remedy(f"install torch {version}, as required by {pinning}", (action,))
