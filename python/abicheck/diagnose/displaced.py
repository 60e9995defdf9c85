"""Packages that are recorded or required, and that something has removed, replaced or hidden."""

import os
from collections.abc import Iterator, Sequence

from abicheck.diagnose.scene import Scene
from abicheck.diagnose.torch import torch_release
from abicheck.findings import BinaryReport, Evidence, Finding, Owner, Severity
from abicheck.findings.actions import Install, SetVariable, Uninstall, one_way
from abicheck.findings.needs import MeetRequirement
from abicheck.findings.shorthand import run
from abicheck.knowledge.installers import LINKED_INTO
from abicheck.knowledge.packages import conda_name
from abicheck.machine.runtime import Runtime
from abicheck.packages import inventory
from abicheck.packages.distribution import Distribution
from abicheck.packages.installed import Copies
from abicheck.packages.inventory import CondaPackage
from abicheck.system.text import listed

TORCH_GONE = "packaging/torch-gone"
PIP_OVER_CONDA = "packaging/pip-over-conda"
INTERRUPTED = "packaging/repair-interrupted"
_PENDING_REPAIR = (".abicheck-packages", "pending")  # This is part of the records' format.


def interrupted_repair(scene: Scene) -> Iterator[Finding]:
    """Report a change of packages that has not ended, whatever state it left them in."""
    runtime = scene.runtime
    pending = os.path.join(runtime.python.prefix, *_PENDING_REPAIR)
    if scene.files.is_complete and scene.files.is_folder(pending):
        yield Finding(
            INTERRUPTED,
            "a repair of these packages was cut short, or is still running, "
            "so some may be half replaced",
            advice=one_way("put back what it replaced", run("abicheck repair --packages --undo")),
            path=pending,
        )


def diagnose(scene: Scene, binaries: Sequence[BinaryReport]) -> Iterator[Finding]:
    """Name a lost torch, and each native package that pip has put in the place of conda's."""
    runtime = scene.runtime
    if not runtime.python.is_located or "torch" in runtime.assumed:
        return
    is_conda = runtime.python.is_conda and scene.files.is_complete
    recorded = inventory.conda_packages(scene.files, runtime.python.prefix) if is_conda else {}
    if runtime.torch is None:
        yield from _torch_gone(scene, recorded.get(conda_name("torch")))
    for found in scene.installed.distributions if recorded else ():
        package = recorded.get(conda_name(found.name))
        if package and found.binaries and package.is_replaced_by(found, scene.files):
            yield _pip_over_conda(scene, found, package, binaries)


def _torch_gone(scene: Scene, condas: CondaPackage | None) -> Iterator[Finding]:
    """Report a lost torch, as an error if binaries need it or its metadata is still there."""
    installed = scene.installed
    pips = installed.distribution("torch")
    users = [found for found in installed.distributions if found.requirements_on("torch")]
    native = [found for found in users if torch_release.users_of_torch(scene.files, found.binaries)]
    if pips and pips.binaries:
        return  # Its record shows which files are lost, and that is reported.
    if condas:
        message = f"conda records pytorch {condas.version} as installed, but its files are gone"
        advice = one_way("have conda install it again", _from_conda(scene, condas))
    elif pips or users:
        message = "torch is not installed"
        need = MeetRequirement("torch", _bounds_on_torch(users))
        advice = one_way("install torch, in the build for your GPU", need)
    else:
        return
    message += f", and {listed(found.name for found in users)} cannot do without" if users else ""
    gone = Owner("distribution", "torch", condas.version if condas else None)
    owners = (*(user.as_owner for user in native or users), gone)
    severity: Severity = "error" if native or pips else "warning"
    yield Finding(TORCH_GONE, message, severity, advice=advice, owners=owners)


def _bounds_on_torch(users: Sequence[Distribution]) -> str:
    pins = (pin for found in users for pin in found.requirements_on("torch"))
    return ",".join(sorted({str(clause) for pin in pins for clause in pin.parsed.specifier}))


def _pip_over_conda(
    scene: Scene, found: Distribution, package: CondaPackage, binaries: Sequence[BinaryReport]
) -> Finding:
    """Report the replacement, as an error if one of conda's packages that is built on it fails."""
    broken = {
        binary.owner.name for binary in binaries if binary.owner and binary.status == "broken"
    }
    sufferers = [
        other
        for other in filter(None, map(scene.installed.distribution, sorted(broken)))
        if other.installer == "conda" and _is_built_on(other, found, scene)
    ]
    summary = f"uninstall pip's {found.name}, and reinstall conda's"
    message = f"pip's {found} has replaced conda's {package.name} {package.version}"
    message += f", and so broken {listed(o.name for o in sufferers)}" if sufferers else ""
    return Finding(
        PIP_OVER_CONDA,
        message,
        "error" if sufferers else "note",
        (Evidence("recorded", package.record), Evidence("installed", found.folder)),
        advice=one_way(summary, Uninstall((found.name,)), _from_conda(scene, package)),
        owners=tuple(each.as_owner for each in (*sufferers, found)),
    )


def _is_built_on(user: Distribution, found: Distribution, scene: Scene) -> bool:
    links_torch = found.name == "torch" and torch_release.users_of_torch(scene.files, user.binaries)
    return bool(links_torch or user.requirements_on(found.name))


def _from_conda(scene: Scene, package: CondaPackage) -> Install:
    """Return the step that reinstalls a package, and any that pip wrote into through its links."""
    recorded = inventory.conda_packages(scene.files, scene.runtime.python.prefix)
    packages = filter(None, (package, *map(recorded.get, LINKED_INTO.get(package.name, ()))))
    builds = tuple(f"{each.name}={each.version}={each.build}" for each in packages)
    return Install(builds, "conda", again=True, restores=True)


def two_copies(copies: Copies, runtime: Runtime) -> Finding:
    name = os.path.basename(copies.winner)
    from_user_site = os.path.dirname(copies.winner) == runtime.python.user_site
    ignoring = one_way("make Python ignore ~/.local", SetVariable("PYTHONNOUSERSITE", "1"))
    return Finding(
        "packaging/shadowed-copy",
        f"there are two copies of {name}; the one in {os.path.dirname(copies.winner)} wins",
        "warning" if from_user_site else "note",
        (Evidence("imported", copies.winner), Evidence("hidden", copies.loser)),
        advice=ignoring if from_user_site else (),
        path=copies.winner,
    )
