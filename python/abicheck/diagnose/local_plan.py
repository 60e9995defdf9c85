"""The choices of a cure that need no index: what installed packages declare, and what suits."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from abicheck.diagnose.scene import Scene
from abicheck.diagnose.torch import torch_release
from abicheck.knowledge import gpus, torch_wheels
from abicheck.knowledge.cuda_libraries import build_label
from abicheck.knowledge.packages import PAIRED_WITH_TORCH
from abicheck.knowledge.torch_index import Release, index_for
from abicheck.knowledge.torch_wheels import has_wheels
from abicheck.packages.distribution import Distribution
from abicheck.packages.requirement import Requirement
from abicheck.system.text import listed, minor_release, numbers

_LAST_OF_EACH_NUMPY_1 = ("1.26.4", "1.25.2", "1.24.4", "1.23.5")
_LAST_PYTHON_WITH_NUMPY_1 = (3, 12)  # It has wheels of the last one only.

_restored: WeakKeyDictionary[Scene, str | None] = WeakKeyDictionary()


def declared(scene: Scene, name: str) -> list[tuple[Distribution, Requirement]]:
    """Return each requirement that an installed package has on `name`, with that package."""
    return [(d, r) for d in scene.installed.distributions for r in d.requirements_on(name)]


def is_admitted(scene: Scene, name: str, specifier: str) -> bool:
    """Return whether some release meets both `specifier` and what installed packages declare."""
    wanted = [Requirement(name + specifier), *(r for _, r in declared(scene, name))]
    # Which releases exist is not known here, so those at and beside each bound stand for them.
    bounds = [numbers(clause.version) for r in wanted for clause in r.parsed.specifier]
    tried = (".".join(map(str, (*bound, *more))) for bound in bounds for more in ((), (1,), (0, 1)))
    return any(all(r.admits(version) for r in wanted) for version in tried)


def numpy_1(scene: Scene) -> str | None:
    """Return the requirement for NumPy 1, if this Python and every installed package admit it."""
    python = numbers(scene.runtime.python.version)[:2]
    if python > _LAST_PYTHON_WITH_NUMPY_1:
        return None
    wanted = [requirement for _, requirement in declared(scene, "numpy")]
    releases = _LAST_OF_EACH_NUMPY_1[: 1 if python == _LAST_PYTHON_WITH_NUMPY_1 else None]
    best = next((v for v in releases if all(r.admits(v) for r in wanted)), None)
    return best and ("numpy<2" if best == releases[0] else f"numpy=={best}")


def unmet_pins(scene: Scene) -> list[Distribution]:
    """Return the packages that ask for another torch, but for those released with each torch."""
    torch = scene.runtime.torch
    return [
        owner
        for owner, pin in declared(scene, "torch")
        if torch and owner.name not in PAIRED_WITH_TORCH and not pin.admits(torch.version)
    ]


def torch_to_restore(scene: Scene) -> str | None:
    """Return the torch to go back to: one that is pinned, suits, and breaks no other package."""
    if scene not in _restored:
        _restored[scene] = _torch_to_restore(scene)
    return _restored[scene]


def _torch_to_restore(scene: Scene) -> str | None:
    runtime, torch = scene.runtime, scene.runtime.torch
    if not torch or torch.hip or torch.is_xpu or "torch" in runtime.assumed:
        return None
    pinning = unmet_pins(scene)
    index = index_for(runtime.platform.system, runtime.platform.machine) if pinning else None
    if index is None:
        return None
    pins = declared(scene, "torch")
    others = [owner for owner in dict(pins) if owner not in pinning]
    ours = index.release(torch.version.partition("+")[0])
    for release in reversed(index.releases):
        if (
            all(pin.admits(release.version) for _, pin in pins)
            and not torch_obstacle(scene, release.version)
            and not any(_would_break(scene, owner, ours, release) for owner in others)
        ):
            return release.version
    return None


def _would_break(scene: Scene, owner: Distribution, ours: Release | None, new: Release) -> bool:
    """Each binary is asked alone, since a package may hold one for each torch."""
    both: Sequence[Release] = [new, *([ours] if ours else [])]
    binaries = torch_release.users_of_torch(scene.files, owner.binaries)
    fitted = [r for binary in binaries for r in torch_release.fitted_by_all([binary], both)]
    return fitted.count(new) < len(fitted) - fitted.count(new)


def torch_label(scene: Scene) -> str:
    """Return the label of the installed torch's index, such as "cu126", or "" for the default."""
    # PyPI's torch calls itself +cu130 too, but its metadata has no label.
    owner, torch = scene.installed.distribution("torch"), scene.runtime.torch
    version = owner.version if owner else torch.version if torch else ""
    return version.partition("+")[2]


def torch_obstacle(scene: Scene, version: str, label: str | None = None) -> str | None:
    """Return why that release of torch would not do here.

    It is taken in the installed torch's variant, unless `label` names a CUDA build.
    """
    runtime, torch = scene.runtime, scene.runtime.torch
    if torch and torch_wheels.is_vendor_build(torch.version):
        return f"torch {torch.version} is a vendor's or a source build, which no index can restore"
    python = minor_release(runtime.python.version)
    if numbers(version) >= (2,) and not has_wheels(version, numbers(python)[1]):
        return f"torch {version} has no wheel for Python {python}"
    if not torch or (label is None and not torch.cuda):
        return None
    owner = scene.installed.distribution("torch")
    is_conda = owner is not None and owner.installer == "conda"
    if label is None:
        label = build_label(torch.cuda) if is_conda else torch_label(scene)
    build = gpus.torch_build(label, version)
    if build is None:
        is_known = label and not is_conda and gpus.is_known_torch_build(label)
        return f"torch {version} has no {label} build" if is_known else None
    if idle := [str(chip) for chip in runtime.nvidia_chips if chip.number not in build.gpus]:
        return f"torch {version} ({build.label}) has no code for {listed(dict.fromkeys(idle))}"
    least, driver = gpus.least_driver(build.cuda, runtime.platform.system), runtime.cuda_driver
    if least and driver and gpus.is_older(driver, least):
        return f"torch {version} ({build.label}) needs driver {least} or newer, not {driver}"
    return None
