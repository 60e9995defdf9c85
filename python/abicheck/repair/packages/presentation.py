"""A plan, and what became of it, as the rows and findings of a report."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from abicheck.diagnose import commands, remedies
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding, Fix, Owner, Repair, Report
from abicheck.findings.actions import CurePackages
from abicheck.knowledge.recipes import recipe_for
from abicheck.packages.project import Project
from abicheck.repair.packages import declared
from abicheck.repair.packages.model import Change
from abicheck.repair.packages.planner import Plan
from abicheck.system.text import listed, minor_release, numbers

_CURE = ("repair", "--packages")


def sentence_for(change: Change) -> str:
    return f"{_action(change)} {change.name} {_detail(change)}"


def with_steps(report: Report, plan: Plan, result: str) -> Report:
    rows = (Repair(c.name, _action(c), result, _detail(c), c.commands) for c in plan.changes)
    unread = listed(c.name for c in plan.changes if c.kind != "conda" and c.new and not c.file)
    gaps = (
        [f"the new {unread} in full, which a real run checks before installing"] if unread else []
    )
    if result == "planned":
        report = _without_own_fixes(report, plan)
    return replace(report, repairs=tuple(rows), not_checked=(*report.not_checked, *gaps))


def with_failure(report: Report, plan: Plan, why: str) -> Report:
    finding = Finding("packaging/cure-failed", f"the packages are as they were, because {why}")
    return replace(with_steps(report, plan, "failed"), findings=(finding, *report.findings))


def with_refusal(report: Report, why: str) -> Report:
    finding = Finding("packaging/cure-failed", f"nothing was changed, because {why}")
    return replace(report, findings=(finding, *report.findings))


def for_project(report: Report, plan: Plan, project: Project) -> Report:
    """The project's tool would undo a change of ours, so its own commands are shown instead."""
    rows = []
    for change in plan.changes:
        to_type = project.commands([f"{change.name}=={change.new}"])
        if change.new is None:
            to_type = ()
        elif change.old == change.new:
            to_type = project.reinstall([change.name])
        rows.append(Repair(change.name, _action(change), "planned", _detail(change), to_type))
    moved = [f"{c.name}=={c.new}" for c in plan.changes if c.new not in (None, c.old)]
    again = [c.name for c in plan.changes if c.new == c.old]
    steps = (
        *(project.commands(moved) if moved else ()),
        *(project.reinstall(again) if again else ()),
    )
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


def with_runner_up(report: Report, plan: Plan, scene: Scene, kept: Sequence[str]) -> Report:
    if plan.runner_up is None or not set(kept).isdisjoint(plan.runner_up[1]):
        return report
    keep, instead = plan.runner_up
    options = (word for name in (*kept, *keep) for word in ("--keep", name))
    command = commands.abicheck(scene.runtime, *_CURE, "--dry-run", *options)
    message = f"the next best plan keeps {listed(keep)}, and changes {listed(instead)} instead"
    fix = Fix("see whether that works, and what it would take", (command,))
    finding = Finding("packaging/other-plan", message, "note", fix=fix)
    return replace(report, findings=(*report.findings, finding))


def with_uncured(report: Report, plan: Plan, scene: Scene, kept: Sequence[str]) -> Report:
    """Say what was tried for each, and drop the advice to run what has just been run."""
    packages, added = declared.installed_in(scene), []
    for name, reasons in plan.uncured.items():
        finding = Finding(
            "packaging/no-cure",
            f"no change of packages was found that cures {name}",
            "warning",
            tuple(Evidence("because", reason) for reason in dict.fromkeys(reasons)),
            owners=(
                Owner("distribution", name, packages[name].version if name in packages else None),
            ),
        )
        if not reasons:
            message = f"neither its binaries nor its requirements show what would cure {name}"
            finding = replace(finding, message=message)
        elif name in kept:
            finding = replace(finding, fix=Fix(f"run this again without `--keep {name}`"))
        elif name in packages and name != "torch":
            is_needed = any(declared.requirements(packages, on=name))
            finding = replace(finding, fix=_what_would_cure(name, scene, is_needed))
        added.append(finding)
    report = _revised(report, plan.uncured, partial(remedies.without, CurePackages))
    return replace(report, findings=(*report.findings, *added))


def _without_own_fixes(report: Report, plan: Plan) -> Report:
    """The scan's fixes know neither the index nor --keep, so they would compete with the plan."""
    return _revised(report, plan.cured, partial(replace, fix=None))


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
    removal = Fix(f"uninstall {name} if you do not use it", commands.uninstall(scene.runtime, name))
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
