"""The ways out when a binary and torch do not fit: change the one, or the other."""

from __future__ import annotations

from collections.abc import Sequence

from abicheck.binary.model import Binary
from abicheck.diagnose import commands, local_plan, remedies
from abicheck.diagnose.case import Case
from abicheck.diagnose.torch import builder, torch_release
from abicheck.findings import Fix
from abicheck.findings.actions import Install
from abicheck.knowledge import torch_wheels
from abicheck.knowledge.packages import PAIRED_WITH_TORCH, paired_release
from abicheck.knowledge.symbols import CHECK_FAIL, accelerator_in
from abicheck.knowledge.torch_index import Release
from abicheck.system.text import minor_release, numbers


def for_mismatch(case: Case, user: Binary | None = None) -> Fix:
    """Return the fixes, best first. `user` is the library at fault, if that is not the binary."""
    if case.target.entry:
        return remedies.rebuild(case)
    binary = user or case.binary
    releases, why = _made_for(case, binary) if binary else ([], "")
    if restored := local_plan.torch_to_restore(case.scene):
        fits = any(release.version == restored for release in releases)
        # A build for the torch that is about to go would undo the other packages' fix.
        return remedies.first_of(
            remedies.restore_torch(case.scene) if fits else None,
            remedies.planned(case, f"make the packages fit torch {restored}, which is pinned"),
        )
    other_torch = _fitting_torch(case, releases, why) if why else None
    return remedies.first_of(_for_this_torch(case), other_torch, _removal(case))


def _made_for(case: Case, binary: Binary) -> tuple[list[Release], str]:
    """Return the releases that a binary may work with, and why it is sure to, if it is."""
    index = torch_release.index_of(binary)
    asked = torch_release.torch_imports(binary, [x.binary for x in case.resolution.closure])
    if not (index and asked):
        return [], ""
    releases = index.exporting(asked)
    if not torch_release.uses_cxx_abi(asked):
        return releases, "which has all that it uses of the stable ABI"
    owner = case.scene.installed.distribution("torch")
    if owner and owner.installer == "conda" and any("cxx11" in name for name in asked):
        releases = [*torch_release.with_other_strings(asked, index), *releases]
    minors = builder.builder_of(case.target, binary, case.scene).minors
    releases = [release for release in releases if release.minor in minors]
    return releases, "the release that built it" if len(minors) == 1 else ""


def _for_this_torch(case: Case) -> Fix:
    fix, torch, owner = remedies.matching_build(case), case.runtime.torch, case.target.distribution
    if not (torch and owner) or torch_wheels.is_vendor_build(torch.version):
        return fix
    if paired_release(owner.name, torch.version) or owner.direct_url or owner.installer == "conda":
        return fix
    cuda = f"cu{numbers(torch.cuda)[0]}" if torch.cuda else "rocm" if torch.hip else "cpu"
    tags = [cuda, f"torch{minor_release(torch.version)}"]
    libraries = [x.binary for x in case.scene.process.libraries if "libc10." in x.path]
    tags += [f"cxx11abi{str(b.symbols.defines(CHECK_FAIL[True])).upper()}" for b in libraries[:1]]
    tags.append("cp" + minor_release(case.runtime.python.version).replace(".", ""))
    return fix._replace(summary=f"{fix.summary} (in a wheel's name: {', '.join(tags)})")


def _fitting_torch(case: Case, releases: Sequence[Release], why: str) -> Fix | None:
    """Offer the newest of `releases` that suits the package and the machine, and breaks no pin."""
    scene, torch, package = case.scene, case.runtime.torch, case.target.distribution
    if not (torch and releases) or "torch" in case.runtime.assumed:  # Not upgrading is no command.
        return None
    if torch.hip or torch.is_xpu:
        return None
    binaries = torch_release.users_of_torch(scene.files, package.binaries if package else ())
    # A package with a binary for each torch has no release that they all fit.
    releases = torch_release.fitted_by_all(binaries, releases) or releases
    binaries += [case.binary] if case.binary else []
    lacks_cuda = not torch.cuda and any(accelerator_in(n) for b in binaries for n in b.needed)
    label = "" if lacks_cuda else local_plan.torch_label(scene)
    pins = [
        pin
        for owner, pin in local_plan.declared(scene, "torch")
        if owner is package or owner.name not in PAIRED_WITH_TORCH  # Those move with torch.
    ]
    suitable = [
        release.version
        for release in releases
        if all(pin.admits(release.version) for pin in pins)
        and not local_plan.torch_obstacle(scene, release.version, label if lacks_cuda else None)
    ]
    ours = torch.version.partition("+")[0]
    if not suitable or (ours in suitable and not lacks_cuda):
        return None
    version = ours if ours in suitable else suitable[-1]
    wanted = f"the CUDA build of torch {version}" if lacks_cuda else f"torch {version}"
    summary = f"install {wanted}, {why}; other packages may then not fit"
    owner = scene.installed.distribution("torch")
    if owner and owner.installer == "conda":
        name = "pytorch-gpu" if lacks_cuda else "pytorch"
        action = Install((f"{name}={minor_release(version)}",), "conda")
        return remedies.change(scene, summary, action)
    if lacks_cuda and not scene.platform.pypi_torch_has_cuda:
        return Fix(f"install a CUDA build of torch {minor_release(version)}, from pytorch.org")
    companions = {
        name: paired
        for name in PAIRED_WITH_TORCH
        if (other := scene.installed.distribution(name)) and other is not package
        if (paired := paired_release(name, version))
    }
    if not all(local_plan.is_admitted(scene, *companion) for companion in companions.items()):
        return None
    action = Install(
        (f"torch=={version}", *(name + paired for name, paired in companions.items())),
        origin=torch_wheels.index_for(f"+{label}"),
        again=version == ours,  # With the same number, only a reinstall changes the variant.
        with_dependencies=True,
    )
    return remedies.change(scene, summary, action, owner)


def _removal(case: Case) -> Fix | None:
    owner, everything = case.target.distribution, case.scene.installed.distributions
    if owner is None or owner not in everything or owner.installer == "conda":
        return None
    if any(other.requirements_on(owner.name) for other in everything if other is not owner):
        return None
    summary = f"uninstall {owner.name} if you do not use it; no installed package requires it"
    return Fix(summary, commands.uninstall(case.runtime, owner.name))
