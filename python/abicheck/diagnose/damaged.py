"""Damaged installations: files that are gone, changed, or overwritten by another package."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck.diagnose import overwritten
from abicheck.diagnose.scene import Scene
from abicheck.findings import SEVERITIES, BinaryReport, Evidence, Finding
from abicheck.findings.actions import Way
from abicheck.findings.needs import Reinstall
from abicheck.packages.damage import Clash, Damage, Harm
from abicheck.packages.installed import Package
from abicheck.packages.inventory import Inventory, inventories
from abicheck.packages.vital import is_vital
from abicheck.system.paths import is_within
from abicheck.system.text import listed

_SHOWN_FILES = 3


class Survey(NamedTuple):
    """Where the disk departs from the records. It does not depend on any verdict."""

    clashes: Sequence[Clash] = ()
    harmed: Sequence[Harm] = ()


def survey(scene: Scene, paths: Sequence[str]) -> Survey:
    """Check the records of the files under `paths`; with no path, those of every package."""
    runtime, roots = scene.runtime, [os.path.abspath(path) for path in paths]
    if not scene.files.is_complete or "torch" in runtime.assumed:
        return Survey()  # The files are not those of an installation on this disk.
    sites = runtime.python.path
    if roots and not any(is_within(r, s) or is_within(s, r) for r in roots for s in sites):
        return Survey()
    damage = records_under(scene, roots)
    return Survey(damage.clashes(), damage.harmed())


def records_under(scene: Scene, roots: Sequence[str] = ()) -> Damage:
    """Return what compares the files under these folders, or all files, with their records."""
    return Damage(
        inventories(scene.installed, scene.runtime.python),
        scene.runtime.python,
        scene.files,
        lambda path: not roots or any(is_within(path, root) for root in roots),
    )


def diagnose(
    found: Survey, scene: Scene, binaries: Sequence[BinaryReport], general: Sequence[Finding]
) -> list[Finding]:
    """Report the damage, but not what the scan has already said in `binaries` and `general`."""
    said = [(binary.path, each) for binary in binaries for each in binary.findings]
    said += [(each.path or "", each) for each in general]
    findings = [overwritten.finding(clash, scene, binaries) for clash in found.clashes]
    for harm in found.harmed:
        findings += _of_package(harm, scene, said)
    return findings


def _of_package(harm: Harm, scene: Scene, said: list[tuple[str, Finding]]) -> Iterator[Finding]:
    """Yield one finding at most, since one reinstallation cures all of it."""
    package, missing, changed = harm
    names = set(map(os.path.basename, missing))
    effects = [
        each
        for path, each in said
        if each.library in names
        or (each.family == "wrong-platform" and path in (*missing, *changed))
    ]
    vital = _first_vital(missing, package, scene)
    fails = vital is not None or any(effect.severity == "error" for effect in effects)
    again, enough = overwritten.reinstalling(package), SEVERITIES[: 1 if fails else 2]
    if any(e.severity in enough and _reinstalls(e, again) for e in effects):
        return
    missing.sort(key=lambda path: path != vital)
    yield finding(harm, scene, fails=fails)


def _reinstalls(finding: Finding, again: Way) -> bool:
    """Return whether a finding's first way out is this reinstallation, for whatever reason."""
    first = finding.advice[0] if finding.advice else None
    return (Reinstall(first.package) if isinstance(first, Reinstall) else first) == again


def finding(harm: Harm, scene: Scene, *, fails: bool) -> Finding:
    """Report a package's lost and changed files, as an error if it fails as a result."""
    package, missing, changed = harm
    if missing:
        message = f"{package} has lost {listed(map(os.path.basename, missing), 2)}"
        message += ", and fails as a result" if fails else ""
    else:
        message = f"{listed(map(os.path.basename, changed), 2)} of {package} changed"
        message += " after it was installed"
    evidence = [Evidence("gone", path) for path in missing[:_SHOWN_FILES]]
    for path in changed[:_SHOWN_FILES]:
        now, then = getattr(scene.files.status(path), "size", 0), package.recorded(path).size
        how = f"{now:,} bytes, recorded as {then:,}" if then not in (now, None) else "another hash"
        evidence.append(Evidence("changed", f"{path} has {how}"))
    return Finding(
        "packaging/file-missing" if missing else "packaging/file-changed",
        message,
        severity="error" if fails else "warning",
        evidence=tuple(evidence),
        advice=(overwritten.reinstalling(package),),
        path=(missing or changed)[0],
        owners=(overwritten.owner_of(package),),
    )


def _first_vital(missing: list[str], owner: Inventory, scene: Scene) -> str | None:
    if owner.distribution is None:
        return None  # The loader tells whether anything needs a plain conda library.
    for path, variable in owner.known_needs().items():
        if path in missing and not (variable and scene.runtime.environment.get(variable)):
            return path
    package = Package(owner.distribution.site, owner.distribution, True, scene.files)
    return next((p for p in missing if is_vital(p, package, scene.runtime.search.cache)), None)
