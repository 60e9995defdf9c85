"""`abicheck repair --packages`: scan, plan, carry out, verify, and report."""

from __future__ import annotations

import contextlib
import difflib
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Repair, Report
from abicheck.index.releases import Index
from abicheck.packages.distribution import canonical
from abicheck.packages.project import project_of
from abicheck.repair.packages import causes, conda, installer, presentation, transaction
from abicheck.repair.packages.consent import Ask, Consent, Declined
from abicheck.repair.packages.model import Change, Impossible, Say
from abicheck.repair.packages.planner import Plan, Planner
from abicheck.repair.packages.search import Search
from abicheck.repair.packages.verification import Verification, examine
from abicheck.scanning.confirm import Confirmation
from abicheck.system import workspace
from abicheck.system.errors import AbicheckError

MOST_ATTEMPTS = 3
_BEYOND_IMPORTS = "your own program: abicheck tests imports, and calls nothing in the packages"


class _Task(NamedTuple):
    """A broken environment, and the means to cure it."""

    before: Confirmation
    search: Search
    read: Callable[[], Scene]
    may_build: bool

    def plan(self) -> Plan:
        """Find a plan. Where the user will not have a package changed, find one without that."""
        failing = [name for name, tried in self.before.outcomes.items() if tried.result == "fails"]
        while True:
            try:
                return Planner(self.search, self.before.report, self.may_build, failing).plan()
            except Declined as answer:
                if not (answer.package and self.search.leave_alone([answer.package], str(answer))):
                    raise


def repair(
    read: Callable[[], Scene],
    keep: Collection[str],
    dry_run: bool,
    say: Say,
    ask: Ask | None = None,
) -> Report:
    """Cure the packages that fail, by a scan or by a real import, and report what is left.

    `read` describes the interpreter anew, which is needed after each change to its packages.
    `ask` puts a question to the user, where there is one to ask.
    """
    with contextlib.ExitStack() as cleanup:
        work = cleanup.enter_context(workspace.temporary())
        recovered: list[Repair] = []
        if not dry_run:
            runtime = read().runtime
            transaction.require_changeable(runtime)
            recovered = cleanup.enter_context(transaction.exclusive(runtime, say))
        # A rollback, or another abicheck that held the lock, may have changed the packages.
        scene = read()
        if dry_run and transaction.is_interrupted(scene.runtime):
            raise AbicheckError(
                "a change of these packages is under way or was cut short; "
                "`repair --packages` without --dry-run rolls it back first"
            )
        kept = [_installed_name(name, scene) for name in keep]
        before = examine(scene)
        report = before.report
        if broken := causes.broken_packages(report):
            index = cleanup.enter_context(Index(scene.runtime, say))
            search = Search(
                scene, index, kept, work, say, dry_run, Consent(None if dry_run else ask)
            )
            project = project_of(scene)
            is_locked = project is not None and any(map(project.locks, broken))
            try:
                report = _cure(_Task(before, search, read, not (dry_run or is_locked)), kept)
            except Declined as answer:
                report = presentation.with_refusal(report, str(answer))
        gaps = (*report.not_checked, _BEYOND_IMPORTS)
        return replace(report, repairs=(*recovered, *report.repairs), not_checked=gaps)


def _cure(task: _Task, kept: Sequence[str]) -> Report:
    scene, report, plan = task.search.scene, task.before.report, task.plan()
    project = project_of(scene)
    if project and any(project.locks(change.name) for change in plan.changes):
        report = presentation.for_project(report, plan, project)
    elif task.search.dry_run or not plan.changes:
        report = presentation.with_steps(report, plan, "planned")
        report = presentation.with_runner_up(report, plan, scene, kept)
    else:
        report, plan = _carry_out(plan, task)
    return presentation.with_uncured(report, plan, scene, kept)


def undo(read: Callable[[], Scene], dry_run: bool, say: Say, ask: Ask | None = None) -> Report:
    """Take the latest change back. The report describes the interpreter as it is afterwards."""
    workspace.clear_abandoned()
    scene = read()
    try:
        Consent(None if dry_run else ask).require_despite(transaction.users_of(scene.runtime))
    except Declined as answer:
        raise AbicheckError(f"nothing was changed, because {answer}") from None
    repairs = transaction.undo(scene, dry_run, say)
    nothing = () if repairs else ("anything: there is no change of packages to undo",)
    return Report(read().runtime.summary(), repairs=tuple(repairs), not_checked=nothing)


def _installed_name(name: str, scene: Scene) -> str:
    """A misspelt --keep must not leave the package that was meant unprotected."""
    installed = [found.name for found in scene.installed.distributions]
    if canonical(name) not in installed:
        close = difflib.get_close_matches(canonical(name), installed, 1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise AbicheckError(f"--keep {name}: no such distribution is installed{hint}")
    return canonical(name)


def _carry_out(plan: Plan, task: _Task) -> tuple[Report, Plan]:
    """Carry the plan out. If it fails its verification, go on to one that avoids the reason."""
    search, say = task.search, task.search.say
    for attempt in itertools.count(1):
        for change in plan.changes:
            search.consent.require(change)
            say(presentation.sentence_for(change))
        search.consent.require_despite(transaction.users_of(search.scene.runtime))
        verification = Verification(plan, task.before, search.scene, task.read, say)
        try:
            remarks = _apply(plan, search.scene, verification, say)
        except Impossible as error:
            why = str(error)
        else:
            report = verification.report
            report = replace(report, findings=(*report.findings, *remarks))
            return presentation.with_steps(report, plan, "done"), plan
        if attempt == MOST_ATTEMPTS or not _learn(search, verification, why):
            break
        say(f"looking further, because {why}")
        next_plan = task.plan()
        if not next_plan.changes:
            break
        plan = next_plan
    return presentation.with_failure(task.before.report, plan, why), plan


def _learn(search: Search, verification: Verification, why: str) -> bool:
    """Keep the search from making the same mistake again; False if it cannot tell how."""
    objection = verification.objection
    if objection and objection.uncured:
        return search.rule_out(objection.uncured, why)
    return objection is not None and search.leave_alone(objection.harmful, why)


def _apply(plan: Plan, scene: Scene, verification: Verification, say: Say) -> list[Finding]:
    wheels = [change for change in plan.changes if change.kind != "conda"]
    from_conda = [change for change in plan.changes if change.kind == "conda"]
    from_conda = conda.fetch(scene, from_conda, say) if from_conda else []
    touched = conda.files_touched(scene, from_conda) if from_conda else []
    install = partial(_install, scene, wheels, from_conda)
    return transaction.apply(scene, [*wheels, *from_conda], install, verification.run, say, touched)


def _install(scene: Scene, wheels: Sequence[Change], from_conda: Sequence[Change]) -> None:
    if from_conda:
        conda.install(scene, from_conda)
    if wheels:
        installer.install(scene, [change.file for change in wheels if change.file])
