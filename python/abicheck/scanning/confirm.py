"""`--confirm`: which packages are really imported, and what the report then says was tested."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from abicheck.diagnose import requirements
from abicheck.diagnose.scene import Scene
from abicheck.findings import Check, Finding, Report, worst_first
from abicheck.packages.distribution import Distribution
from abicheck.scanning.advised import advised
from abicheck.scanning.failed_import import OVERWRITTEN
from abicheck.scanning.real_import import TIME_LIMIT, ImportOutcome, import_each
from abicheck.scanning.revision import Outcomes, Revision
from abicheck.system.paths import is_within
from abicheck.system.progress import Progress
from abicheck.system.text import count, listed

CHECK = "imports"


class Scope(NamedTuple):
    """What to import beside the packages that a report lists."""

    paths: Sequence[str] = ()  # The user's packages under these; with none, all of them.
    also: Collection[str] = ()
    in_depth: Collection[str] = ()  # These have their public submodules imported too.
    known: Mapping[str, ImportOutcome] = {}  # These need not be imported again.
    only: Collection[str] | None = None  # Nothing but these packages.
    only_broken: bool = False  # Nothing but the packages that the report calls broken.


class Confirmation(NamedTuple):
    report: Report
    outcomes: dict[str, ImportOutcome]  # By the name of the distribution.


def confirm(
    report: Report,
    scene: Scene,
    scope: Scope,
    progress: Progress | None = None,
    timeout: float = TIME_LIMIT,
) -> Confirmation:
    """Import the installed distributions that a report is about, and revise it by the outcome."""
    revision = Revision(report, scene)
    if scope.only_broken:
        waiting = [found for found in revision.listed if revision.errors(found)]
        if not waiting:
            return Confirmation(report, {})
    elif scope.only is not None:
        waiting = list(filter(None, map(scene.installed.distribution, sorted(scope.only))))
    else:
        named = filter(None, map(scene.installed.distribution, sorted(scope.also)))
        waiting = list(dict.fromkeys([*revision.listed, *_users_own(scene, scope.paths), *named]))
    # A requirement on another release often shows only in a part that the import leaves unread.
    at_odds = {each.owner.name for each in requirements.unmet_of(waiting, scene) if each.found}
    clashes = (finding for finding in report.findings if finding.code == OVERWRITTEN)
    mixed = {owner.name for clash in clashes for owner in clash.owners}
    outcomes: dict[Distribution, ImportOutcome] = {}
    while waiting:
        outcomes |= {f: scope.known[f.name] for f in waiting if f.name in scope.known}
        outcomes |= import_each(
            [found for found in waiting if found not in outcomes],
            scene,
            progress,
            timeout=timeout,
            unrecorded=revision.listed,
            in_depth={*scope.in_depth, *at_odds},
            mixed=mixed,
        )
        # Whether a package in which another one failed is itself at fault has to be tried.
        culprits = (revision.culprit(found, outcomes[found]) for found in waiting)
        waiting = [found for found in dict.fromkeys(culprits) if found not in outcomes]
    revision.apply(outcomes)
    gaps = [*_left_out(outcomes), *revision.unproven(outcomes)]
    gaps += () if scope.only_broken else revision.out_of_reach()
    summary = _summary(outcomes)
    if not any(outcome.module for outcome in outcomes.values()):
        revision.findings.append(
            Finding("packaging/not-checked", f"nothing was imported: {summary.detail}", "warning")
        )
    report = replace(
        report,
        binaries=tuple(revision.binaries.values()),
        findings=tuple(worst_first(revision.findings)),
        checks=(*report.checks, summary),
        not_checked=(*report.not_checked, *gaps),
    )
    return Confirmation(
        advised(report, scene), {found.name: outcome for found, outcome in outcomes.items()}
    )


def _users_own(scene: Scene, paths: Sequence[str]) -> Iterator[Distribution]:
    """Yield the packages that the user installed: by the installer's note, or as nothing's need."""
    installed, roots = scene.installed, [os.path.abspath(path) for path in paths]
    used = [
        found for found in installed.distributions if installed.distribution(found.name) is found
    ]
    needed = {name for found in used for name in installed.dependencies.required_by(found)}
    for found in used:
        if not roots or any(is_within(found.site, root) for root in roots):
            is_editable = found.editable_project is not None
            yield from (
                [found] if found.is_requested or is_editable or found.name not in needed else ()
            )
        elif any(is_within(path, root) for path in found.sources() for root in roots):
            yield found  # The user has named its own folder.


def _left_out(outcomes: Outcomes) -> Iterator[str]:
    for found, outcome in outcomes.items():
        if outcome.result == "unsafe":
            yield f"{found.name} by a real import, since importing it {outcome.ending}"


def _summary(outcomes: Outcomes) -> Check:
    counts = Counter(outcome.result for outcome in outcomes.values())
    tried = len(outcomes) - counts["nothing-to-import"] - counts["unsafe"]
    if not tried:
        return Check(CHECK, "skipped", "no installed package here has a module to import")
    detail = f"{counts['works']} of {count(tried, 'package')} imported"
    if submodules := sum(outcome.submodules for outcome in outcomes.values()):
        detail += f" (with {count(submodules, 'public submodule')})"
    for result, label in (("fails", "failed"), ("unsettled", "not settled")):
        if names := [found.name for found, outcome in outcomes.items() if outcome.result == result]:
            detail += f"; {label}: {listed(names)}"
    if counts["fails"]:
        return Check(CHECK, "failed", detail)
    return Check(CHECK, "skipped" if counts["unsettled"] else "passed", detail)
