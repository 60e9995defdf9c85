"""One plan for the whole environment: the smallest change after which its packages work.

Broken packages are taken in groups that share a cause. For each group the ways out are tried in
order of how little they change, and the first that the loader model finds sound joins the plan.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from abicheck.diagnose import displaced, local_plan
from abicheck.findings import Finding, Report
from abicheck.knowledge.packages import PAIRED_WITH_TORCH
from abicheck.knowledge.torch_wheels import is_vendor_build
from abicheck.packages.distribution import Distribution
from abicheck.repair.packages import causes, conda, declared, source_build
from abicheck.repair.packages.causes import Cause
from abicheck.repair.packages.draft import Draft
from abicheck.repair.packages.model import Change, Impossible
from abicheck.repair.packages.search import Search, Wanted
from abicheck.repair.packages.trial import Trial, is_shown_by_a_preview
from abicheck.sources.other_release import with_torch
from abicheck.system.text import listed, numbers


class Plan(NamedTuple):
    changes: list[Change]
    cured: list[str]
    uncured: dict[str, list[str]]  # Each with why every way out failed.
    # What to keep in order to get the next best plan, and what that would change instead.
    runner_up: tuple[list[str], list[str]] | None


class Planner:
    def __init__(
        self, search: Search, report: Report, may_build: bool, fail_to_import: Collection[str] = ()
    ) -> None:
        """Without `may_build`, a build from source is planned, but neither run nor judged."""
        self._search, self._scene = search, search.scene
        broken = causes.broken_packages(report)
        self._followers = causes.followers(broken)
        broken = {name: errors for name, errors in broken.items() if name not in self._followers}
        self._fail_to_import = fail_to_import
        self._broken, self._may_build = broken, may_build
        self._for_an_older_torch = causes.for_an_older_torch(report)
        self._installed = declared.installed_in(self._scene)
        self._draft = Draft(self._installed)
        self._causes = {name: causes.cause_of(name, errors) for name, errors in broken.items()}
        self._left = {name: list[str]() for name in broken}
        self._for_conda: dict[str, str] = {}
        self._runner_up: tuple[list[str], list[str]] | None = None

    def plan(self) -> Plan:
        for name, error in causes.to_reinstall(self._broken).items():
            sufferers = [other for other in self._left if error in self._broken[other]]
            sufferers += (owner.name for owner in error.owners if owner.name in self._left)
            self._attempt(sufferers or [name], partial(self._reinstall, name, error))
        for clash in causes.clashes(self._broken):
            for kept in causes.choices_to_keep(clash):
                sufferers = [owner.name for owner in clash.owners if owner.name in self._left]
                self._attempt(sufferers, partial(self._keep_one, kept, clash))
        for name in self._dependencies_first(list(self._left)):
            is_too_new = any(error.code == causes.NUMPY_TOO_OLD for error in self._broken[name])
            # A release that others do not admit has to go, so its own needs come last.
            for owner in (*self._unmet_pins(name), name):
                if name in self._left and (is_too_new or name in self._fail_to_import):
                    self._attempt([name], partial(self._complete, owner, name))
        for other_side in dict.fromkeys(cause.other_side for cause in self._causes.values()):
            self._cure_group(other_side)
        for name in list(self._left):  # A build must come after any change to what it builds on.
            cause = self._causes[name]
            if cause.is_of_the_build and cause.finding.code != causes.UNMET_PIN:
                self._attempt([name], partial(self._rebuild, name))
        changes = [*self._draft.changes.values(), *self._conda_changes()]
        cured = [name for name in self._broken if name not in self._left]
        cured += [name for name, leader in self._followers.items() if leader in cured]
        return Plan(changes, cured, self._left, self._runner_up)

    def _cure_group(self, other_side: str | None) -> None:
        def group() -> list[str]:
            return [name for name in self._left if self._causes[name].other_side == other_side]

        move_other = partial(self._move_other_side, other_side or "", group)
        goes_first = other_side is not None and self._is_cheaper_to_move(other_side, group())
        if other_side and goes_first:
            members = group()
            if self._attempt(members, move_other):
                self._runner_up = self._runner_up or ([other_side], members)
        for name in self._dependencies_first(group()):
            if name in self._left and self._causes[name].is_of_the_build:
                if other_side is None and self._attempt(
                    [name], partial(self._complete, name, name)
                ):
                    continue
                is_replaced = self._attempt([name], partial(self._replace, name, group))
                if (
                    is_replaced
                    and other_side == "torch"
                    and not goes_first
                    and self._has_own_torch()
                ):
                    self._runner_up = self._runner_up or ([name], [other_side])
        if other_side and not goes_first and self._may_move(other_side, group()):
            self._attempt(group(), move_other)

    def _is_cheaper_to_move(self, other_side: str, group: Sequence[str]) -> bool:
        if other_side == "torch":
            return len(group) > 1 and bool(self._unmet_pins("torch").keys() - PAIRED_WITH_TORCH)
        return True  # It is one change, and replacing those that need it takes at least one.

    def _may_move(self, other_side: str, group: Sequence[str]) -> bool:
        """torch is left alone unless a package pins another, or the user keeps the broken one."""
        is_asked_for = self._unmet_pins("torch") or any(name in self._search.keep for name in group)
        return other_side != "torch" or bool(is_asked_for)

    def _has_own_torch(self) -> bool:
        """Whether torch came from an index, and so could be exchanged for another release."""
        torch = self._scene.runtime.torch
        return not (
            torch is None or is_vendor_build(torch.version) or self._search.is_fixed("torch")
        )

    def _unmet_pins(self, name: str) -> dict[str, object]:
        packages = self._draft.packages
        pairs = declared.requirements(packages, on=name)
        return {other: each for other, each in pairs if not declared.is_met(each, packages)}

    def _dependencies_first(self, group: Sequence[str]) -> list[str]:
        def needs_in_group(name: str) -> int:
            requires = self._installed[name].requires if name in self._installed else ()
            return sum(each.name in group for each in requires)

        return sorted(group, key=needs_in_group)

    def _attempt(self, names: Sequence[str], way: Callable[[], Draft | None]) -> bool:
        """Take this way out if it works, and otherwise note why not against these packages.

        A way that does not apply returns None.
        """
        try:
            if not names or (draft := way()) is None:
                return False
            # A package that is still broken may be replaced yet, and its requirements with it.
            waiting = self._left.keys() - draft.changes.keys() - set(names)
            after = {
                name: package._replace(requires=()) if name in waiting else package
                for name, package in draft.packages.items()
            }
            if unmet := declared.newly_unmet(self._installed, after):
                raise Impossible(listed(unmet, 2))
        except Impossible as why:
            for name in self._left.keys() & names:
                self._left[name].append(str(why))
            return False
        self._draft, trial = draft, self._search.trial(draft)
        for name in list(self._left):
            # The model cannot see a file that is missing, so only a fault that it shows can go.
            is_visible = self._causes[name].is_of_the_build and draft.folders and draft.is_fetched
            is_pinned_elsewhere = self._causes[name].finding.code == causes.UNMET_PIN
            if name in names or (
                is_visible and not is_pinned_elsewhere and not trial.first_fault(name)
            ):
                del self._left[name]
        return True

    def _owner(self, name: str) -> Distribution:
        owner = self._scene.installed.distribution(name)
        if owner is None or name in self._search.keep:
            raise Impossible(f"{name} is kept" if owner else f"{name} has no installer's record")
        return owner

    def _by_conda(self, name: str, specifier: str) -> Draft:
        """conda's solver chooses all its changes at once, so they are only collected here."""
        if (
            obstacle := f"{name} is kept"
            if name in self._search.keep
            else self._search.obstacle(name)
        ):
            raise Impossible(obstacle)
        wanted = {**self._for_conda, name: specifier}
        conda.plan(self._scene, wanted, self._search.keep, self._search.say)
        self._for_conda = wanted
        return self._draft

    def _conda_changes(self) -> list[Change]:
        if not self._for_conda:
            return []
        return conda.plan(self._scene, self._for_conda, self._search.keep, self._search.say)

    def _reinstall(self, name: str, error: Finding) -> Draft | None:
        owner = self._scene.installed.distribution("torch" if name == "pytorch" else name)
        if owner and error.code == displaced.PIP_OVER_CONDA:
            return self._by_conda(owner.name, "")
        if owner is None or owner.installer == "conda":
            versions = (x.version for x in error.owners if x.name == name)
            return self._by_conda(name, f"=={owner.version if owner else next(versions, '')}")
        if source_build.origin_of(owner):
            return self._rebuild(name)
        draft = self._search.reinstall(self._draft, name, error.message, [name])
        self._search.require_sound(draft, [name])
        return draft

    def _keep_one(self, name: str, clash: Finding) -> Draft:
        """Of packages that own the same files, reinstall this one and remove the others."""
        draft = self._draft
        for other in (self._owner(owner.name) for owner in clash.owners if owner.name != name):
            if self._search.is_fixed(other.name):
                raise Impossible(f"{other.name} is from no index, so it is not removed")
            draft = draft.without(other.name, f"it owns the same files as {name}")
        return self._search.reinstall(draft, name, clash.message, [o.name for o in clash.owners])

    def _complete(self, name: str, sufferer: str) -> Draft | None:
        """Meet a package's requirements, as by installing the NVIDIA wheels that torch pins."""
        owner = self._scene.installed.distribution(name)
        if name not in self._draft.packages or owner is None or owner.installer == "conda":
            return None
        draft = self._search.completed(self._draft, name, sufferer)
        if draft is self._draft:
            return None
        self._search.require_sound(draft, [name, sufferer])
        return draft

    def _replace(self, name: str, group: Callable[[], list[str]]) -> Draft:
        if name == "torch":
            raise Impossible("another build of torch is yours to choose; the fix above names one")
        if conda.is_condas_business(self._scene, self._owner(name)):
            return self._by_conda(name, "")
        cause = self._causes[name]
        why = cause.finding.message
        objection = partial(_objection_to_release, cause, self._installed[name].version)
        wanted = Wanted(
            name,
            why,
            [name],
            objection,
            set(group()) - {name},
            name in self._for_an_older_torch,
            is_shown_by_a_preview(cause.finding),
        )
        return self._search.replace(self._draft, wanted)

    def _move_other_side(self, name: str, group: Callable[[], list[str]]) -> Draft:
        owner, members = self._owner(name), group()
        if owner.installer == "conda":
            if name != "numpy":
                raise Impossible(f"{name} is conda's, and is left alone")
            is_too_old = self._causes[members[0]].finding.code == causes.NUMPY_TOO_OLD
            return self._by_conda(name, f">{owner.version}" if is_too_old else "<2")
        why = f"{listed(members)} {'were' if members[1:] else 'was'} built for it"
        following = PAIRED_WITH_TORCH.keys() - self._search.keep if name == "torch" else set()
        objection = partial(self._objection_to_other_side, name, members)
        cures = [member for member in members if member not in following] or members
        draft = self._search.replace(
            self._draft,
            Wanted(name, why, cures, objection, following - {*cures}, is_about_symbols=True),
        )
        for dependent in self._built_on(name, draft):
            draft = self._following(draft, dependent, name)
        return draft

    def _objection_to_other_side(
        self, name: str, members: Sequence[str], version: str
    ) -> str | None:
        wants_numpy_1 = any(self._causes[m].finding.code != causes.NUMPY_TOO_OLD for m in members)
        if name == "numpy" and wants_numpy_1 and numbers(version) >= (2,):
            return "it is NumPy 2 as well"
        if name != "torch":
            return None
        ours = self._installed["torch"].version
        if version.partition("+")[2] != ours.partition("+")[2]:
            return f"it is another variant than {ours}"
        return local_plan.torch_obstacle(self._scene, version) or self._misfit(members, version)

    def _misfit(self, members: Sequence[str], torch: str) -> str | None:
        """The index of torch's exports rules a release out without a download of gigabytes."""
        supposed = with_torch(self._scene, torch.partition("+")[0])
        if supposed.obstacle:
            return None
        trial = Trial(supposed, ())
        faults = ((name, trial.first_fault(name, is_preview=True)) for name in members)
        return next((f"{name}: {fault.message}" for name, fault in faults if fault), None)

    def _built_on(self, name: str, draft: Draft) -> Iterator[str]:
        """Yield the installed packages that a change of this one could break."""
        users = {other for other, _ in declared.requirements(draft.packages, on=name)}
        for found in self._scene.installed.distributions:
            is_concerned = found.name in users or (name == "torch" and found.binaries)
            is_beyond_hope = (
                found.name in self._left and self._causes[found.name].other_side != name
            )
            if is_concerned and found.name not in draft.changes and not is_beyond_hope:
                yield found.name

    def _following(self, draft: Draft, name: str, moved: str) -> Draft:
        """Return the draft with this package replaced too, if the move has left it behind."""
        requires = (each for each in draft.packages[name].requires if each.name == moved)
        with contextlib.suppress(Impossible):
            self._search.require_sound(draft, [name])
            was_met = name not in self._unmet_pins(moved)
            if not was_met or all(declared.is_met(each, draft.packages) for each in requires):
                return draft
        why = f"it has to match {moved} {draft.packages[moved].version}"
        return self._search.replace(draft, Wanted(name, why, [name], is_about_symbols=True))

    def _rebuild(self, name: str) -> Draft | None:
        owner, search = self._owner(name), self._search
        if name == "torch" or conda.is_condas_business(self._scene, owner):
            return None
        if self._draft.changes.keys() & {"torch", "numpy"}:
            raise Impossible("it can be built only once this plan is in place, so run this again")
        if obstacle := search.obstacle(name):
            raise Impossible(obstacle)
        source, size = source_build.origin_of(owner), None
        if source is None:
            sdist = search.index.source_of(name, owner.version.partition("+")[0])
            if sdist is None:
                raise Impossible(f"the index has no source for {name} {owner.version}")
            source = search.index.download(sdist, search.new_folder())
            size = os.path.getsize(source)
        if obstacle := source_build.obstacle(self._scene, source):
            raise Impossible(obstacle)
        commands = source_build.commands(self._scene, name, source)
        why = f"the old build was unusable: {self._causes[name].finding.message}"
        change = Change(name, owner.version, owner.version, "build", why, size, commands=commands)
        if not self._may_build:
            return self._draft.with_change(change, None, None)
        built = source_build.build(self._scene, name, source, search.new_folder(), search.say)
        draft = search.with_dependencies(search.with_file(self._draft, change, built), name)
        if owner.binaries and not self._scene.files.walk([draft.folders[name]]).binaries:
            raise Impossible("its build left out all native code, as some do that see no GPU")
        search.require_sound(draft, [name])
        return draft


def _objection_to_release(cause: Cause, installed: str, version: str) -> str | None:
    is_older = numbers(version) < numbers(installed)
    needs_newer = cause.other_side == "numpy" and cause.finding.code != causes.NUMPY_TOO_OLD
    return "it is older still" if needs_newer and is_older else None
