"""Damaged installations: files that are gone, changed, or overwritten by another package."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck.diagnose import overwritten
from abicheck.findings import SEVERITIES, BinaryReport, Evidence, Finding
from abicheck.machine.scene import Scene
from abicheck.packages.installed import Package
from abicheck.system.paths import is_within
from abicheck.system.text import listed

if TYPE_CHECKING:
    from abicheck.packages.damage import Clash, Harm
    from abicheck.packages.inventory import Inventory

_SHOWN_FILES = 3


class Survey(NamedTuple):
    """Where the disk departs from the records. It does not depend on any verdict."""

    clashes: Sequence[Clash] = ()
    harmed: Sequence[Harm] = ()


def survey(scene: Scene, paths: Sequence[str]) -> Survey:
    """Check the records of the files under `paths`; with no path, those of every package."""
    runtime, roots = scene.runtime, [os.path.abspath(path) for path in paths]
    if runtime.from_snapshot or runtime.from_tags or "torch" in runtime.assumed:
        return Survey()  # The files are not those of an installation on this disk.
    sites = runtime.python.path
    if roots and not any(is_within(r, s) or is_within(s, r) for r in roots for s in sites):
        return Survey()
    from abicheck.packages.damage import Damage
    from abicheck.packages.inventory import inventories

    damage = Damage(
        inventories(scene.installed, runtime.python),
        runtime.python,
        scene.files,
        lambda path: not roots or any(is_within(path, root) for root in roots),
    )
    return Survey(damage.clashes(), damage.harmed())


def diagnose(
    found: Survey, scene: Scene, binaries: Sequence[BinaryReport], general: Sequence[Finding]
) -> list[Finding]:
    """`binaries` and `general` are what the scan has found so far, which is not said again."""
    said = [(binary.path, finding) for binary in binaries for finding in binary.findings]
    said += [(finding.path or "", finding) for finding in general]
    findings = [overwritten.finding(clash, scene, binaries) for clash in found.clashes]
    for harm in found.harmed:
        findings += _of_package(harm, scene, said)
    return findings


def _of_package(harm: Harm, scene: Scene, said: list[tuple[str, Finding]]) -> Iterator[Finding]:
    """Yield one finding at most, since one reinstallation cures all of it."""
    package, missing, changed = harm
    names = set(map(os.path.basename, missing))
    effects = [
        finding
        for path, finding in said
        if finding.library in names
        or (finding.family == "wrong-platform" and path in (*missing, *changed))
    ]
    vital = _first_vital(missing, package, scene)
    fails = vital is not None or any(effect.severity == "error" for effect in effects)
    fix = overwritten.reinstall(scene, package)
    enough = SEVERITIES[: 1 if fails else 2]
    if any(e.severity in enough and e.fix and e.fix.commands == fix.commands for e in effects):
        return
    missing.sort(key=lambda path: path != vital)
    if missing:
        message = f"{package} has lost {listed(map(os.path.basename, missing), 2)}"
        message += ", and fails as a result" if fails else ""
    else:
        message = f"{listed(map(os.path.basename, changed), 2)} of {package} changed"
        message += " in size after it was installed"
    evidence = [Evidence("gone", path) for path in missing[:_SHOWN_FILES]]
    for path in changed[:_SHOWN_FILES]:
        now, then = getattr(scene.files.status(path), "size", 0), package.recorded(path).size
        evidence.append(Evidence("changed", f"{path} has {now:,} bytes, recorded as {then:,}"))
    yield Finding(
        "packaging/file-missing" if missing else "packaging/file-changed",
        message,
        severity="error" if fails else "warning",
        evidence=tuple(evidence),
        fix=fix,
        path=(missing or changed)[0],
        owners=(overwritten.owner_of(package),),
    )


def _first_vital(missing: list[str], owner: Inventory, scene: Scene) -> str | None:
    from abicheck.packages.vital import is_vital

    if owner.distribution is None:
        return None  # The loader tells whether anything needs a plain conda library.
    for path, variable in owner.known_needs().items():
        if path in missing and not (variable and scene.runtime.environment.get(variable)):
            return path
    package = Package(owner.distribution.site, owner.distribution, True, scene.files)
    return next((p for p in missing if is_vital(p, package, scene.runtime.search.cache)), None)
