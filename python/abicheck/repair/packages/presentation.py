"""A plan, and what became of it, as the rows and findings of a report."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap

from abicheck.advice import source
from abicheck.advice.adviser import adviser_for, commands
from abicheck.advice.setup import MachineSetup
from abicheck.advice.spell.project import Project
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding, Fix, Owner, Repair, Report
from abicheck.findings.actions import CurePackages, Install, Remedy, Run, Uninstall
from abicheck.findings.needs import Package, SupplyLibrary
from abicheck.index.resolver import Release
from abicheck.knowledge.recipes import recipe_for
from abicheck.packages.distribution import canonical
from abicheck.packages.origin import origin_of
from abicheck.repair.packages import causes, conda, conda_records, declared
from abicheck.repair.packages.conda_records import Record
from abicheck.repair.packages.conda_tool import Tool, channels_of, without_credentials
from abicheck.repair.packages.model import Candidate, Change, Fails, Why
from abicheck.scanning.real_import import ImportOutcome
from abicheck.system import shell
from abicheck.system.text import count, listed, minor_release, numbers

_CURE = ("repair", "--packages")
_REASONS: dict[Why, str] = {
    "kept": "{package} is kept",
    "no-record": "{package} has no installer's record",
    "no-index": "{package} is from no index",
    "not-removed": "{package} is from no index, so it is not removed",
    "condas": "{package} is conda's, and is left alone",
    "torch": "another build of torch is yours to choose; the fix above names one",
    "odd-version": "its version, {detail:.60}, follows no standard",
    "no-wheel": "the index has no wheel of {package} {detail}",
    "no-source": "the index has no source for {package} {detail}",
    "no-release": "the index has no other wheel of {package} for this Python",
    "no-cure": "no change of packages was found that cures {package}",
    "budget": "none of the nearest releases of {package} fits, and no more are tried",
    "after-plan": "it can be built only once this plan is in place, so run this again",
    "older": "it is older still",
    "numpy-2": "it is NumPy 2 as well",
    "variant": "it is another variant than {detail}",
    "no-native-code": "it has none of the package's native code",
    "built-bare": "its build left out all native code, as some do that see no GPU",
    "would-fail": "{package} would fail: {detail}",
    "lacks-library": "it fits, but {detail}",
    "predates": "it is from before the package used torch's C++",
    "requires": "it requires {detail}",
    "required": "{package} requires {detail}",
    "requires-torch": "it requires torch, and which build to install is your choice",
    "unmet": "{detail}",
    "left-unmet": "it left a requirement unmet: {detail}",
    "import-fails": "afterwards {detail}",
    "broke": "it broke {package}: {detail}",
    "not-cured": "it did not cure {detail}",
    "obstacle": "{detail}",
}


def reason(failure: Fails) -> str:
    """Say why a candidate fails, or why a search for one found none."""
    name, detail, tried = failure.package, failure.detail, failure.causes
    if failure.why == "no-release" and tried:
        if near := _lacking_a_library(failure):
            return f"{name} {near.candidate and near.candidate.changes[name].new}: {reason(near)}"
        if tried[-1].why == "budget":
            return reason(tried[-1])
        each = [
            f"{c.candidate.changes[name].new}: {reason(c)}" if c.candidate else reason(c)
            for c in (*tried[:2], tried[-1])
        ]
        summary = f"none of the {count(len(tried), 'other release')} of {name} fits"
        return f"{summary} ({'; '.join(dict.fromkeys(each))})"
    if isinstance(detail, ImportOutcome):
        said = f": {' '.join(detail.errors[0].split()):.300}" if detail.errors else ""
        detail = f"`import {detail.module}` {detail.ending}{said}"
    detail = detail.message if isinstance(detail, Finding) else detail
    detail = listed(detail, 2) if isinstance(detail, list) else detail
    return listed([_REASONS[failure.why].format(package=name, detail=detail), *map(reason, tried)])


def _lacking_a_library(failure: Fails) -> Fails | None:
    """Return the verdict on the first candidate that only a library of the system stops."""
    return next((cause for cause in failure.causes if cause.why == "lacks-library"), None)


def sentence_for(change: Change) -> str:
    return f"{_action(change)} {change.name} {_detail(change)}"


def with_steps(report: Report, plan: Candidate, scene: Scene, result: str) -> Report:
    """Add a row for each change, with the commands that would make it by hand."""
    changes = list(plan.changes.values())
    condas = [change for change in changes if change.kind == "conda"]
    to_type = {change.name: commands_for(change, scene) for change in changes}
    to_type |= {first.name: conda_commands(condas, scene) for first in condas[:1]}
    rows = (Repair(c.name, _action(c), result, _detail(c), to_type[c.name]) for c in changes)
    unread = listed(c.name for c in changes if c.kind != "conda" and c.new and not c.file)
    gaps = (
        [f"the new {unread} in full, which a real run checks before installing"] if unread else []
    )
    if result == "planned":
        report = _without_own_fixes(report, plan)
    return replace(report, repairs=tuple(rows), not_checked=(*report.not_checked, *gaps))


def commands_for(change: Change, scene: Scene) -> tuple[str, ...]:
    """Return the commands that install a change's wheel, or build it."""
    name, origin, owner = change.name, change.origin, scene.installed.distribution(change.name)
    if isinstance(origin, Release):
        wanted, index = f"{name}=={origin.version}", origin.index
        wanted, index = (origin.url, None) if origin.is_from_makers else (wanted, index)
        action = Install((wanted,), origin=index, again=change.old == origin.version)
        return commands(scene, action._replace(restores=True))
    if not isinstance(origin, str):
        return ()
    is_from_index = not (owner and origin_of(owner))
    wanted = f"{name}=={(change.old or '').partition('+')[0]}" if is_from_index else origin
    package = owner.subject if owner else Package(name)
    return commands(scene, *source.steps(package, wanted, MachineSetup(scene)))


def conda_commands(changes: Sequence[Change], scene: Scene) -> tuple[str, ...]:
    """Return the commands for all of conda's changes, which are made together."""
    tool, records = Tool(scene), conda_records.installed(scene.runtime.python.prefix)
    coming = [change.origin for change in changes if isinstance(change.origin, Record)]
    lines: list[str] = []
    for record in coming:
        for copy in conda.pip_copies(
            scene, record.distributions or {canonical(record.name)}, record.name
        ):
            lines += commands(scene, Uninstall((copy.name,)))
    words = [tool.typed, "install", "-y", "-p", tool.prefix, "--override-channels"]
    words += [word for url in channels_of(records) for word in ("-c", without_credentials(url))]
    for options in ([], ["--force-reinstall"]):
        if specs := [r.spec for r in coming if (r == records.get(r.name)) == bool(options)]:
            lines.append(shell.command(*words, *options, *specs))
    return tuple(lines)


def with_failure(report: Report, plan: Candidate, scene: Scene, failure: Fails) -> Report:
    message = f"the packages are as they were, because {reason(failure)}"
    findings = (Finding("packaging/cure-failed", message), *report.findings)
    return replace(with_steps(report, plan, scene, "failed"), findings=findings)


def with_refusal(report: Report, why: str) -> Report:
    finding = Finding("packaging/cure-failed", f"nothing was changed, because {why}")
    return replace(report, findings=(finding, *report.findings))


def for_project(report: Report, plan: Candidate, project: Project) -> Report:
    """Add the commands of the project's own tool, which would take a change of ours back."""
    rows = []
    for change in plan.changes.values():
        lines = project.commands([f"{change.name}=={change.new}"])
        if change.new is None:
            lines = []
        elif change.old == change.new:
            lines = project.reinstall([change.name])
        to_type = tuple(starmap(shell.command, lines))
        rows.append(Repair(change.name, _action(change), "planned", _detail(change), to_type))
    moved = [f"{c.name}=={c.new}" for c in plan.changes.values() if c.new not in (None, c.old)]
    again = [c.name for c in plan.changes.values() if c.new == c.old]
    steps = tuple(starmap(shell.command, (*project.commands(moved), *project.reinstall(again))))
    finding = Finding(
        "packaging/locked-project",
        f"nothing was changed, because {project.tool} would put back what this project locks",
        "warning",
        fix=Fix(
            project.obstacle(moved) or "change the project, which installs the cure too", steps
        ),
        path=project.folder,
    )
    report = _without_own_fixes(report, plan)
    return replace(report, repairs=tuple(rows), findings=(finding, *report.findings))


def with_runner_up(report: Report, plan: Candidate, scene: Scene, kept: Collection[str]) -> Report:
    if plan.runner_up is None or not set(kept).isdisjoint(plan.runner_up[1]):
        return report
    keep, instead = plan.runner_up
    options = (word for name in (*kept, *keep) for word in ("--keep", name))
    command = commands(scene, Run(("abicheck", *_CURE, "--dry-run", *options)))
    message = f"the next best plan keeps {listed(keep)}, and changes {listed(instead)} instead"
    fix = Fix("see whether that works, and what it would take", command)
    finding = Finding("packaging/other-plan", message, "note", fix=fix)
    return replace(report, findings=(*report.findings, finding))


def with_uncured(report: Report, plan: Candidate, scene: Scene, kept: Collection[str]) -> Report:
    """Say what was tried for each, and drop the advice to run what has just been run."""
    packages, added = declared.installed_in(scene), []
    for name, reasons in plan.uncured.items():
        finding = Finding(
            "packaging/no-cure",
            reason(Fails("no-cure", name)),
            "warning",
            tuple(Evidence("because", why) for why in dict.fromkeys(map(reason, reasons))),
            owners=(
                Owner("distribution", name, packages[name].version if name in packages else None),
            ),
        )
        if not reasons:
            message = f"neither its binaries nor its requirements show what would cure {name}"
            finding = replace(finding, message=message)
        elif name in kept:
            finding = replace(finding, fix=Fix(f"run this again without `--keep {name}`"))
        elif near := next(filter(None, map(_lacking_a_library, reasons)), None):
            lacking = causes.needs_of(SupplyLibrary, near.detail)
            again = Remedy("supply that, and repair again", (*lacking, CurePackages()))
            finding = adviser_for(scene)(replace(finding, advice=(again,)))
        elif name in packages and name != "torch":
            is_needed = any(declared.requirements(packages, on=name))
            finding = replace(finding, fix=_what_would_cure(name, scene, is_needed))
        added.append(finding)
    report = _revised(report, plan.uncured, adviser_for(scene, without=CurePackages))
    return replace(report, findings=(*report.findings, *added))


def _without_own_fixes(report: Report, plan: Candidate) -> Report:
    """Drop the scan's fixes for what the plan cures. They know neither the index nor --keep."""
    return _revised(report, plan.cured, partial(replace, fix=None, advice=()))


def _revised(
    report: Report, packages: Collection[str], revise: Callable[[Finding], Finding]
) -> Report:
    """Return the report with each finding about these packages' binaries revised."""
    binaries = (
        binary._replace(findings=tuple(map(revise, binary.findings)))
        if binary.owner and binary.owner.name in packages
        else binary
        for binary in report.binaries
    )
    return replace(report, binaries=tuple(binaries))


def _what_would_cure(name: str, scene: Scene, is_needed: bool) -> Fix:
    torch, recipe = scene.runtime.torch, recipe_for(name)
    ours = f"Python {minor_release(scene.runtime.python.version)}"
    ours += f" and torch {torch.version}" if torch else ""
    where = f"; see {recipe.downloads}" if recipe and recipe.downloads else ""
    removal = Fix(f"uninstall {name} if you do not use it", commands(scene, Uninstall((name,))))
    summary = f"get a build of {name} for this machine, with {ours}{where}"
    return Fix(summary, alternatives=() if is_needed else (removal,))


def _action(change: Change) -> str:
    if change.old is None or change.new is None:
        return "install" if change.new else "remove"
    if change.kind == "build":
        return "rebuild"
    old, new = numbers(change.old), numbers(change.new)
    return "reinstall" if old == new else "upgrade" if new > old else "downgrade"


def _detail(change: Change) -> str:
    versions = " to ".join(dict.fromkeys(filter(None, (change.old, change.new))))
    size = f" ({max(change.size / 1e6, 0.1):,.1f} MB)" if change.size else ""
    return f"{versions}{size}: {change.why}" if change.why else versions + size
