"""The strategy that follows a scan: the smallest change after which the broken packages work.

Broken packages are taken in groups that share a cause. For each group the ways out are tried in
order of how little they change, and the first that the criteria accept joins the plan.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from abicheck.advice import pinned, torch
from abicheck.diagnose.displaced import PIP_OVER_CONDA
from abicheck.findings import Finding
from abicheck.packages.origin import origin_of
from abicheck.repair.packages import causes, conda, criteria, declared, source_build, wheels
from abicheck.repair.packages.consent import Declined
from abicheck.repair.packages.model import Candidate, Change, Fails, Passes, Unknown, Verdict
from abicheck.repair.packages.presentation import reason
from abicheck.repair.packages.search import Goal, judge, search
from abicheck.repair.packages.trial import Trial, is_for_another_torch, is_shown_by_a_preview
from abicheck.sources.other_release import with_torch
from abicheck.system.text import listed, numbers

_Objection = Callable[[str], Fails | None]  # Returns why a version is out of the question.


def plans(goal: Goal) -> Iterator[Candidate | Fails]:
    """Yield a plan, and after each that fails in practice, one that avoids the reason."""
    for attempt in range(goal.most_installs):
        if attempt:
            goal.say(f"looking further, because {reason(goal.rejected[-1])}")
        found = plan(goal)
        yield found if found.changes else Fails("no-cure", candidate=found)
        if not found.changes or not _learn(goal.rejected[-1], found, goal):
            return


def plan(goal: Goal, *, may_move_torch: bool = True) -> Candidate:
    """Make a plan. Where the user will not have a package changed, make one without that."""
    while True:
        try:
            return _Planner(goal, may_move_torch).plan()
        except Declined as answer:
            if not answer.package or answer.package in goal.left_alone:
                raise
            goal.left_alone[answer.package] = Fails("obstacle", answer.package, str(answer))


def _learn(failure: Fails, plan: Candidate, goal: Goal) -> bool:
    """Keep the next plan from making the same mistake. Return False if that cannot be told."""
    if failure.harmful:
        is_news = not goal.left_alone.keys() >= set(failure.harmful)
        goal.left_alone |= dict.fromkeys(failure.harmful, failure)
        return is_news
    blamed = [change for change in plan.changes.values() if failure.package in change.chosen_for]
    goal.ruled_out |= {(change.name, change.new): failure for change in blamed[-1:]}
    return bool(blamed)


class _Planner:
    def __init__(self, goal: Goal, may_move_torch: bool) -> None:
        self._goal, self._scene, self._may_move_torch = goal, goal.scene, may_move_torch
        broken = causes.broken_packages(goal.before.report)
        self._followers = causes.followers(broken)
        self._broken = {name: each for name, each in broken.items() if name not in self._followers}
        self._causes = {name: causes.cause_of(name, each) for name, each in self._broken.items()}
        self._left = {name: list[Fails]() for name in self._broken}
        self._draft = Candidate(goal.installed)
        self._for_conda: dict[str, str] = {}
        self._by_conda: list[Change] = []
        self._runner_up: tuple[list[str], list[str]] | None = None

    def plan(self) -> Candidate:
        for name, error in causes.to_reinstall(self._broken).items():
            sufferers = [other for other in self._left if error in self._broken[other]]
            sufferers += (owner.name for owner in error.owners if owner.name in self._left)
            self._attempt(sufferers or [name], partial(self._reinstall, name, error))
        for clash in causes.clashes(self._broken):
            for kept in causes.choices_to_keep(clash):
                sufferers = [owner.name for owner in clash.owners if owner.name in self._left]
                self._attempt(sufferers, partial(self._keep_one, kept, clash))
        for name in self._dependencies_first(list(self._left)):
            is_failing = causes.fails_to_import(name, self._goal.before)
            if is_failing or causes.lacks_a_requirement(self._broken[name]):
                # A release that others do not admit has to go, so its own needs come last.
                for owner in (*self._unmet_pins(name), name):
                    self._complete(owner, name)
        for other_side in dict.fromkeys(cause.other_side for cause in self._causes.values()):
            self._cure_group(other_side)
        for name in list(self._left):  # A build must come after any change to what it builds on.
            cause = self._causes[name]
            if cause.is_of_the_build and not cause.is_a_pin and self._is_ours_to_build(name):
                self._attempt([name], partial(self._rebuild, name))
        for name in filter(self._may_work_in_part, list(self._left)):
            self._attempt([name], partial(self._replace, name, is_partial=True))
        cured = [name for name in self._broken if name not in self._left]
        cured += [name for name, leader in self._followers.items() if leader in cured]
        changes = {**self._draft.changes, **{change.name: change for change in self._by_conda}}
        plan = self._draft._replace(changes=changes, runner_up=self._runner_up)
        return plan._replace(cured=cured, uncured=self._left)

    def _group(self, other_side: str | None) -> list[str]:
        return [name for name in self._left if self._causes[name].other_side == other_side]

    def _cure_group(self, other_side: str | None) -> None:
        members = self._group(other_side)
        move_other = partial(self._move_other_side, other_side or "")
        goes_first = other_side is not None and self._is_cheaper_to_move(other_side, members)
        if other_side and goes_first and self._attempt(members, move_other):
            self._runner_up = self._runner_up or ([other_side], members)
        for name in self._dependencies_first(self._group(other_side)):
            if other_side is None and self._causes[name].is_of_the_build:
                self._complete(name, name)
            if name in self._left and self._causes[name].is_of_the_build:
                is_replaced = self._attempt([name], partial(self._replace, name))
                may_move = not (self._goal.setup.has_special_torch or self._goal.why_fixed("torch"))
                if is_replaced and other_side == "torch" and may_move and not goes_first:
                    self._runner_up = self._runner_up or ([name], [other_side])
        members = self._group(other_side)
        # torch is left alone unless a package pins another, or the user keeps the broken one.
        is_asked_for = self._unmet_pins("torch") or not set(members).isdisjoint(self._goal.keep)
        if other_side == "torch" and not goes_first and is_asked_for:
            self._attempt(members, move_other)

    def _is_cheaper_to_move(self, other_side: str, group: Sequence[str]) -> bool:
        if other_side == "torch":
            return len(group) > 1 and bool(pinned.unmet_pins(self._goal.setup))
        return True  # It is one change, and replacing those that need it takes at least one.

    def _unmet_pins(self, name: str) -> list[str]:
        """Return the packages that do not admit this one as it is."""
        packages = self._draft.packages
        pairs = declared.requirements(packages, on=name)
        return list({other: None for other, each in pairs if not declared.is_met(each, packages)})

    def _dependencies_first(self, group: Sequence[str]) -> list[str]:
        def needs_in_group(name: str) -> int:
            package = self._goal.installed.get(name)
            return sum(each.name in group for each in package.requires) if package else 0

        return sorted(group, key=needs_in_group)

    def _attempt(self, names: Sequence[str], way: Callable[[], Verdict]) -> bool:
        """Take this way out if it works, and otherwise note why not against these packages."""
        if not names:
            return False
        steps = (lambda _candidate, _goal: way(), criteria.keeps_requirements)
        verdict = judge(self._draft, steps, self._goal)
        if isinstance(verdict, Fails):
            for name in self._left.keys() & names:
                self._left[name].append(verdict)
            return False
        self._draft = draft = verdict.candidate.settled()
        trial = Trial(self._scene, draft.folders.values())
        for name in list(self._left):
            # The model cannot see a file that is missing, so only a fault that it shows can go.
            cause = self._causes[name]
            is_visible = cause.is_of_the_build and draft.folders and draft.is_fetched
            if name in names or (is_visible and not cause.is_a_pin and not trial.first_fault(name)):
                del self._left[name]
        return True

    def _why_not_ours(self, name: str) -> Fails | None:
        if self._scene.installed.distribution(name) is None:
            return Fails("no-record", name)
        return Fails("kept", name) if name in self._goal.keep else None

    def _ask_conda(self, name: str, specifier: str) -> Verdict:
        """Have conda's solver plan again with this wish too. It chooses all its changes at once."""
        if obstacle := self._goal.why_untouchable(name):
            return obstacle
        wanted = {**self._for_conda, name: specifier}
        self._by_conda = conda.plan(self._scene, wanted, self._goal.keep, self._goal.say)
        self._for_conda = wanted
        return Passes(self._draft)

    def _reinstall(self, name: str, error: Finding) -> Verdict:
        owner = self._scene.installed.distribution("torch" if name == "pytorch" else name)
        if owner and error.code == PIP_OVER_CONDA:
            return self._ask_conda(owner.name, "")
        if owner is None or owner.installer == "conda":
            versions = (x.version for x in error.owners if x.name == name)
            return self._ask_conda(name, f"=={owner.version if owner else next(versions, '')}")
        if origin_of(owner) and self._is_ours_to_build(name):
            return self._rebuild(name)
        return self._again(self._draft._replace(must_load=[name]), name, error.message, [name])

    def _again(self, base: Candidate, name: str, why: str, cures: Sequence[str]) -> Verdict:
        """Add the installed release of a package once more."""
        release = wheels.exact(name, base.packages[name].version, self._goal)
        if isinstance(release, Fails):
            return release
        change = wheels.change_to(release, why, self._goal, cures)
        found = wheels.with_wheel(base, change, self._goal, fetch=not self._goal.dry_run)
        return criteria.loads(found, self._goal)

    def _keep_one(self, name: str, clash: Finding) -> Verdict:
        """Of packages that own the same files, reinstall this one and remove the others."""
        draft, owners = self._draft, [owner.name for owner in clash.owners]
        for other in (other for other in owners if other != name):
            if obstacle := self._why_not_ours(other):
                return obstacle
            if self._goal.why_fixed(other):
                return Fails("not-removed", other)
            draft = draft.without(other, f"it owns the same files as {name}")
        found = self._again(draft, name, clash.message, owners)
        if isinstance(found, Fails) or not causes.lacks_a_requirement(self._broken.get(name, ())):
            return found
        step = found.candidate._replace(subjects=[name], must_load=[name])
        return judge(step, (criteria.resolves, criteria.loads), self._goal)

    def _complete(self, name: str, sufferer: str) -> None:
        """Try to meet a package's requirements, as by installing the NVIDIA wheels of torch."""
        owner, base = self._scene.installed.distribution(name), self._draft
        is_pips = name in base.packages and owner and owner.installer != "conda"
        if not (sufferer in self._left and is_pips and declared.unmet_of(name, base.packages)):
            return
        step = base._replace(subjects=[name], must_load=[name, sufferer])
        if self._attempt([sufferer], partial(judge, step, criteria.OF_A_STEP, self._goal)):
            added = [c for c in self._draft.changes.values() if c.name not in base.changes]
            for first in added[:1]:
                self._draft = self._draft.with_change(first._replace(chosen_for=[sufferer]))

    def _may_work_in_part(self, name: str) -> bool:
        """Return whether it fails to import, and picks some of its files by torch's release.

        Another release may have no such file for this torch either, and import without it.
        """
        owner = self._scene.installed.distribution(name)
        if not (owner and name in self._left and causes.fails_to_import(name, self._goal.before)):
            return False
        return any(is_for_another_torch(path, self._scene) for path in owner.binaries)

    def _replace(self, name: str, *, is_partial: bool = False) -> Verdict:
        if name == "torch":
            return Fails("torch", name)
        if obstacle := self._why_not_ours(name):
            return obstacle
        if conda.is_condas_business(self._scene, name):
            return self._ask_conda(name, "")
        cause, ours = self._causes[name], numbers(self._goal.installed[name].version)
        step = self._draft._replace(
            must_load=[name],
            following=set(self._group(cause.other_side)) - {name},
            is_about_symbols=is_shown_by_a_preview(cause.finding),
            in_part=[*self._draft.in_part, *([name] if is_partial else [])],
        )

        def objection(version: str) -> Fails | None:
            return Fails("older", name) if cause.wants_numpy_1 and numbers(version) < ours else None

        newer_first = name in causes.for_an_older_torch(self._goal.before.report)
        why = cause.finding.message
        why += ". Some optional parts of the new release do not fit either" if is_partial else ""
        return self._nearest(step, name, why, objection, newer_first)

    def _nearest(
        self,
        step: Candidate,
        name: str,
        why: str,
        objection: _Objection = lambda _: None,
        newer_first: bool = False,
    ) -> Verdict:
        """Search for the nearest release of one package with which this step passes."""
        goal = self._goal

        def offers() -> Iterator[Candidate | Fails]:
            previews = downloads = 0
            for release in wheels.nearest_first(name, step, goal, newer_first=newer_first):
                if isinstance(release, Fails):
                    yield release
                    continue
                if previews >= goal.most_previews or downloads >= goal.most_downloads:
                    yield Fails("budget", name)
                    return
                change = wheels.change_to(release, why, goal, [name, *step.must_load])
                offer = step.with_change(change)._replace(subjects=[name])
                against = goal.ruled_out.get((name, release.version)) or objection(release.version)
                yield against._replace(candidate=offer) if against else offer
                if not against and release in goal.previewed:
                    previews += 1
                    downloads += goal.resolver.is_downloaded(release) > goal.previewed[release]

        if obstacle := wheels.why_not_replaceable(name, step.packages[name].version, goal):
            return obstacle
        found = search(offers(), criteria.OF_A_STEP, goal)
        return found._replace(why="no-release", package=name) if isinstance(found, Fails) else found

    def _move_other_side(self, name: str) -> Verdict:
        """Change the package that a group was built against, and those that must follow it."""
        if obstacle := self._why_not_ours(name):
            return obstacle
        if name == "torch" and not self._may_move_torch:
            return Fails("torch", name)
        owner, members = self._scene.installed.distribution(name), self._group(name)
        if owner and owner.installer == "conda":
            if name != "numpy":
                return Fails("condas", name)
            wants_numpy_1 = self._causes[members[0]].wants_numpy_1
            return self._ask_conda(name, "<2" if wants_numpy_1 else f">{owner.version}")
        why = f"{listed(members)} {'were' if members[1:] else 'was'} built for it"
        following = {*torch.MOVE_WITH_TORCH} - {*self._goal.keep} if name == "torch" else set()
        cures = [member for member in members if member not in following] or members
        step = self._draft._replace(
            must_load=[*cures, name], following=following - {*cures}, is_about_symbols=True
        )
        found = self._nearest(step, name, why, partial(self._objection_to_move, name, members))
        for dependent in () if isinstance(found, Fails) else self._built_on(name, found.candidate):
            if not isinstance(found, Fails) and dependent not in found.candidate.changes:
                found = self._following(found.candidate.settled(), dependent, name)
        return found

    def _objection_to_move(self, name: str, members: Sequence[str], version: str) -> Fails | None:
        if any(self._causes[each].wants_numpy_1 for each in members) and numbers(version) >= (2,):
            return Fails("numpy-2", name)
        if name != "torch":
            return None
        ours = self._goal.installed["torch"].version
        if version.partition("+")[2] != ours.partition("+")[2]:
            return Fails("variant", name, ours)
        if obstacle := torch.obstacle(version, self._goal.setup):
            return Fails("obstacle", name, obstacle)
        # The index of torch's exports rules a release out without a download of gigabytes.
        supposed = with_torch(self._scene, version.partition("+")[0])
        if supposed.obstacle:
            return None
        trial = Trial(supposed, ())
        faults = ((member, trial.first_fault(member, is_preview=True)) for member in members)
        return next((Fails("would-fail", who, f.message) for who, f in faults if f), None)

    def _built_on(self, name: str, draft: Candidate) -> Iterator[str]:
        """Yield the installed packages that a change of this one could break."""
        users = {other for other, _ in declared.requirements(draft.packages, on=name)}
        beyond_hope = self._left.keys() - self._group(name)
        for found in self._scene.installed.distributions:
            is_concerned = found.name in users or (name == "torch" and found.binaries)
            if is_concerned and found.name not in beyond_hope:
                yield found.name

    def _following(self, draft: Candidate, name: str, moved: str) -> Verdict:
        """Replace this package too, if the move has left it behind."""
        step = draft._replace(must_load=[name], is_about_symbols=True)
        is_unmet = any(each.name == moved for each in declared.unmet_of(name, draft.packages))
        is_newly_unmet = is_unmet and name not in self._unmet_pins(moved)
        if not is_newly_unmet and not isinstance(criteria.loads(step, self._goal), Fails):
            return Passes(draft)
        return self._nearest(step, name, f"it has to match {moved} {draft.packages[moved].version}")

    def _is_ours_to_build(self, name: str) -> bool:
        return name != "torch" and not conda.is_condas_business(self._scene, name)

    def _rebuild(self, name: str) -> Verdict:
        goal, scene, owner = self._goal, self._scene, self._scene.installed.distribution(name)
        if owner is None:
            return Fails("no-record", name)
        if obstacle := goal.why_untouchable(name):
            return obstacle
        if self._draft.changes.keys() & {"torch", "numpy"}:
            return Fails("after-plan", name)
        source, size = origin_of(owner), None
        if source is None:
            if not (sdist := goal.resolver.source_of(name, owner.version.partition("+")[0])):
                return Fails("no-source", name, owner.version)
            size = os.path.getsize(source := goal.resolver.download(sdist))
        if hindrance := source_build.obstacle(scene, source):
            return Fails("obstacle", name, hindrance)
        why = f"the old build was unusable: {self._causes[name].finding.message}"
        change = Change(name, owner.version, owner.version, "build", why, size, origin=source)
        if not goal.may_build:
            return Unknown(self._draft.with_change(change))
        built = source_build.build(scene, name, source, goal.resolver.new_folder(), goal.say)
        step = wheels.with_file(self._draft, change, built, goal)
        if criteria.lacks_native_code(name, step, goal):
            return Fails("built-bare", name)
        return judge(step._replace(subjects=[name], must_load=[name]), criteria.OF_A_STEP, goal)
