"""The strategy of `repair --packages`: the scan's plan, taken further with imports as the test."""

import os
from collections.abc import Iterator, Mapping

from abicheck.index.installer import StepFailed
from abicheck.repair.job import blame, leads
from abicheck.repair.job.bench import Bench, GivesUp
from abicheck.repair.job.pursuit import Pursuit
from abicheck.repair.packages import planner
from abicheck.repair.packages.model import Candidate, Fails
from abicheck.repair.packages.search import Goal
from abicheck.scanning.real_import import ImportOutcome
from abicheck.scanning.revision import wants_a_gpu


def plans(goal: Goal) -> Iterator[Candidate | Fails]:
    """Yield the planner's plans: the first with what its imports still need, and each as it is.

    If one has broken another package, the last resort is that plan with a cure for the other.
    """
    for offer in planner.plans(goal):
        plan = offer.candidate if isinstance(offer, Fails) else offer
        if plan and not goal.rejected:
            names = goal.before.outcomes.keys() & {*plan.cured, *plan.uncured}
            yield from _pursued(plan, {n: goal.before.outcomes[n] for n in sorted(names)}, goal)
        yield offer
    for harm in [each for each in goal.rejected if each.harmful][:1]:
        if harm.candidate and isinstance(harm.detail, ImportOutcome):
            yield from _pursued(harm.candidate, {harm.package: harm.detail}, goal, is_new=True)


def _can_try(plan: Candidate) -> bool:
    """Return whether a copy can hold the plan. A torch would take gigabytes to unpack."""
    is_at_hand = all(change.file or not change.new for change in plan.changes.values())
    return is_at_hand and "torch" not in plan.changes and os.name != "nt"


def _pursued(
    start: Candidate, outcomes: Mapping[str, ImportOutcome], goal: Goal, *, is_new: bool = False
) -> Iterator[Candidate]:
    """Yield the plan with cures for those of these imports that it leaves failing, if it finds any.

    Unless their faults are new, the planner has already tried all that binaries can show.
    """
    bench, plan = Bench(None, goal), start
    for name, outcome in outcomes.items() if _can_try(start) else ():
        if outcome.result != "fails" or wants_a_gpu(outcome) or name not in plan.packages:
            continue
        statement, settled = f"import {outcome.module}", [*bench.standing]
        try:
            failure = bench.result(plan, statement)
        except (GivesUp, OSError, StepFailed):
            break
        bench.standing.append(statement)
        if failure is None:
            found: Candidate | Fails | None = plan
        elif (failure.is_native and not is_new) or blame.why_not_packages(failure, None):
            found = None
        else:
            found = next(Pursuit(bench, failure, leads.BEYOND_BINARIES).cures(plan), None)
        if not isinstance(found, Candidate):
            bench.standing = settled
        elif found is not start:
            plan = plan._replace(
                packages=found.packages,
                changes=found.changes,
                folders=found.folders,
                cured=list(dict.fromkeys([*plan.cured, name])),
                uncured={other: why for other, why in plan.uncured.items() if other != name},
                runner_up=None,
            )
    yield from () if plan is start else [plan]
