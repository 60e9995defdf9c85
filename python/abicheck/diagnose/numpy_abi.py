"""numpy-abi: built against NumPy 1 and run with NumPy 2."""

from __future__ import annotations

from collections.abc import Iterator

from abicheck.diagnose import from_source, local_plan, remedies
from abicheck.diagnose.case import Case
from abicheck.findings import Finding
from abicheck.findings.actions import Install
from abicheck.packages.numpy_builds import needs_numpy_1
from abicheck.system.text import numbers


def diagnose(case: Case) -> Iterator[Finding]:
    numpy, binary = case.runtime.numpy, case.binary
    if numpy is None or binary is None or numbers(numpy.version) < (2,):
        return
    if needs_numpy_1(binary, case.scene.files):
        yield built_for_numpy_1(case, numpy.version)


def built_for_numpy_1(case: Case, version: str) -> Finding:
    scene, owner, older = case.scene, case.target.distribution, None
    if wanted := local_plan.numpy_1(scene):
        numpy = scene.installed.distribution("numpy")
        action = Install((wanted,), "conda" if numpy and numpy.installer == "conda" else "index")
        older = remedies.change(scene, "go back to NumPy 1", action, numpy)
    if owner is None or from_source.origin_of(owner):
        newer = remedies.rebuild(case)
    else:
        summary = f"install a release of {owner.name} that was built for NumPy 2"
        newer = remedies.planned(case, summary, "--keep", "numpy")
    # One step back cures every such package at once. A user's own build is best built again.
    fixes = (older, newer) if owner and not owner.editable_project else (newer, older)
    return Finding(
        "numpy-abi/built-for-numpy-1",
        f"built against NumPy 1, so it refuses to work with NumPy {version}",
        fix=remedies.first_of(*fixes),
    )
