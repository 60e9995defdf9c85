"""`abicheck repair --packages`: scan, plan, carry out, verify, and report."""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import replace

from abicheck.diagnose.scene import Scene
from abicheck.findings import Repair, Report
from abicheck.index.resolver import Resolver
from abicheck.repair.job.imports import plans
from abicheck.repair.packages import causes, criteria, presentation, transaction
from abicheck.repair.packages.consent import Ask, Consent, Declined
from abicheck.repair.packages.model import Fails, Passes, Say
from abicheck.repair.packages.search import Criterion, Goal, installed_names, search
from abicheck.repair.packages.verification import examine, project_that_locks, really_imports
from abicheck.system import workspace
from abicheck.system.errors import AbicheckError

CRITERIA: tuple[Criterion, ...] = (*criteria.OF_A_STEP, criteria.keeps_requirements, really_imports)
_BEYOND_IMPORTS = "your own program: abicheck tests imports, and calls nothing in the packages"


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
        cleanup.enter_context(workspace.temporary())
        recovered: list[Repair] = []
        if not dry_run:
            runtime = read().runtime
            transaction.require_changeable(runtime)
            recovered = cleanup.enter_context(transaction.exclusive(runtime, say))
        # A rollback, or another abicheck that held the lock, may have changed the packages.
        scene = read()
        transaction.require_settled(scene.runtime, dry_run)
        kept = installed_names(keep, scene)
        before = examine(scene)
        report = before.report
        if broken := causes.broken_packages(report):
            resolver = cleanup.enter_context(Resolver(scene, say))
            may_build = not (dry_run or project_that_locks(broken, scene))
            consent = Consent(None if dry_run else ask)
            try:
                report = _cure(
                    Goal(scene, before, resolver, read, say, kept, dry_run, may_build, consent)
                )
            except Declined as answer:
                report = presentation.with_refusal(report, str(answer))
        gaps = (*report.not_checked, _BEYOND_IMPORTS)
        return replace(report, repairs=(*recovered, *report.repairs), not_checked=gaps)


def _cure(goal: Goal) -> Report:
    """Search for a repair, and report what became of the candidate that got furthest."""
    verdict, scene, report = search(plans(goal), CRITERIA, goal), goal.scene, goal.before.report
    if isinstance(verdict, Fails):
        tried = [(each.candidate, each) for each in verdict.causes if each.candidate]
        plan, failure = max(reversed(tried), key=lambda pair: bool(pair[0].changes))
        if plan.changes:
            report = presentation.with_failure(report, plan, scene, failure)
    elif project := project_that_locks((plan := verdict.candidate).changes, scene):
        report = presentation.for_project(report, plan, project)
    elif isinstance(verdict, Passes):
        report = presentation.with_steps(verdict.report or report, plan, scene, "done")
    else:
        report = presentation.with_steps(report, plan, scene, "planned")
        report = presentation.with_runner_up(report, plan, scene, goal.keep)
    return presentation.with_uncured(report, plan, scene, goal.keep)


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
