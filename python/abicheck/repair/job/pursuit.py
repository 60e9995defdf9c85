"""The strategy that follows a failure. A different error is progress, so it goes on from there."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from abicheck.repair.job.bench import Bench, GivesUp
from abicheck.repair.job.failure import Failure
from abicheck.repair.job.leads import LEADS, Lead
from abicheck.repair.job.solver import Solver, Wishes
from abicheck.repair.job.step import Step
from abicheck.repair.packages import declared
from abicheck.repair.packages.model import Candidate, Fails, key_of

_DEEPEST = 8  # This many errors may stand behind each other.


class Attempt(NamedTuple):
    candidate: Candidate
    failure: Failure
    depth: int  # How many errors it got past.


class Pursuit:
    def __init__(self, bench: Bench, failure: Failure, leads: Sequence[Lead] = LEADS) -> None:
        goal, self._bench, self._first, self._leads = bench.goal, bench, failure, leads
        required = {each.name for _, each in declared.requirements(goal.installed)}
        asked_for = (goal.installed.keys() - required) | {*failure.through[:1], "torch"}
        self._solver = Solver(goal, bench.contents, asked_for)
        self._seen: set[object] = set()
        self._given: Collection[str] = ()  # These changes cure something else, so they stay.
        self.attempts: list[Attempt] = []
        self.dead_ends: list[Fails] = []

    def cures(self, start: Candidate | None = None) -> Iterator[Candidate | Fails]:
        """Yield each candidate with which the job passes in the copy and no import breaks."""
        start = start or Candidate(self._bench.goal.installed)
        self._given = start.changes.keys()
        step = Step(self._bench, self._solver, start.changes, start, self._first)
        try:
            yield from self._from(step, [])
        except GivesUp as why:
            yield Fails("gives-up", detail=str(why))

    def _from(self, step: Step, behind: list[Failure]) -> Iterator[Candidate]:
        """Go on from a step. `behind` are the errors that it has got past."""
        for wishes in (offer for lead in self._leads for offer in lead(step)):
            candidate = wishes if isinstance(wishes, Fails) else self._solver.solve(wishes)
            if isinstance(wishes, Fails) or isinstance(candidate, Fails):
                self.dead_ends += [candidate] if isinstance(candidate, Fails) else []
                continue
            key = key_of(candidate.changes)
            if not key or key in self._seen:
                continue
            self._seen.add(key)
            failure = step.failure_with(candidate)
            if failure is None:
                wishes, candidate = self._shrunk(wishes, candidate, [*behind, step.failure])  # noqa: PLW2901
                if (failure := self._harm_of(candidate)) is None:
                    yield candidate
                    continue
            is_progress = not (
                step.is_unchanged(failure, wishes) or any(map(failure.is_like, behind))
            )
            self.attempts.append(Attempt(candidate, failure, len(behind) + is_progress))
            if is_progress and len(behind) < _DEEPEST:
                self._bench.goal.say(f"that gets further: {failure}")
                further = Step(self._bench, self._solver, wishes, candidate, failure)
                yield from self._from(further, [*behind, step.failure])

    def _shrunk(
        self, wishes: Wishes, candidate: Candidate, errors: Sequence[Failure]
    ) -> tuple[Wishes, Candidate]:
        """Drop each wish without which the job still passes, resolving the rest again each time."""
        modules = (error.module_imported for error in errors)
        imports = [f"import {module}" for module in dict.fromkeys(modules) if module]
        # An import that works with the cure, and fails without a part of it, spares a run.
        imports = [s for s in imports if len(wishes) > 1 and not self._bench.result(candidate, s)]
        for name in [name for name in wishes if name not in self._given]:
            rest = {other: change for other, change in wishes.items() if other != name}
            smaller = self._solver.solve(rest) if rest else None
            if not isinstance(smaller, Candidate) or len(smaller.changes) >= len(candidate.changes):
                continue
            is_ruled_out = any(self._bench.result(smaller, statement) for statement in imports)
            if not is_ruled_out and self._bench.failure_with(smaller) is None:
                wishes, candidate = rest, smaller
        return wishes, candidate

    def _harm_of(self, candidate: Candidate) -> Failure | None:
        """Return the failure of an import that worked before. It then has to be cured too."""
        statement = self._bench.what_stops_importing(candidate)
        failure = self._bench.result(candidate, statement) if statement else None
        if statement and failure is None:  # Only a submodule, or only its first import, fails.
            raise GivesUp(
                f"`{statement}` fails at times with {', '.join(candidate.changes)} changed"
            )
        self._bench.standing += [statement] if statement else []
        return failure
