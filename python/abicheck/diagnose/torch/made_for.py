"""Which torch a binary that does not fit was made for, so that advice can offer either side."""

from __future__ import annotations

from abicheck.binary.model import Binary
from abicheck.diagnose import remedies
from abicheck.diagnose.case import Case
from abicheck.diagnose.torch import builder, torch_release
from abicheck.findings.actions import Way
from abicheck.findings.needs import TorchMismatch, TorchThatBuilt
from abicheck.knowledge.symbols import accelerator_in
from abicheck.knowledge.torch_index import Release


def way_out(case: Case, user: Binary | None = None) -> Way:
    """Return the need for a binary and a torch that fit. `user` is any other library at fault."""
    if case.target.entry:
        return remedies.rebuild(case)
    binary, owner, torch = user or case.binary, case.target.distribution, case.runtime.torch
    releases, why = _releases(case, binary) if binary else ([], "")
    binaries = torch_release.users_of_torch(case.scene.files, owner.binaries if owner else ())
    if why:  # A package with a binary for each torch has no release that they all fit.
        releases = torch_release.fitted_by_all(binaries, releases) or releases
    needed = (name for each in (*binaries, case.binary) if each for name in each.needed)
    lacks_cuda = not (torch and torch.cuda) and any(map(accelerator_in, needed))
    package, versions = case.target.subject, tuple(release.version for release in releases)
    return TorchMismatch(package, TorchThatBuilt(package, versions, why, lacks_cuda))


def _releases(case: Case, binary: Binary) -> tuple[list[Release], str]:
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
