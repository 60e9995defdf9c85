"""Finding the nearest release of one package that fits, at the least cost in downloads.

Each candidate meets three tests in turn: its declared requirements, the symbol tables of its
binaries, and then all of it, with the dependencies that the installer would bring.
"""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from abicheck.diagnose import commands
from abicheck.diagnose.scene import Scene
from abicheck.findings.actions import Install
from abicheck.index.releases import Index
from abicheck.knowledge import torch_wheels
from abicheck.knowledge.packages import PAIRED_WITH_TORCH, paired_release
from abicheck.knowledge.recipes import recipe_for
from abicheck.packages import wheel
from abicheck.packages.distribution import Site
from abicheck.repair.packages import declared, installer, places, source_build
from abicheck.repair.packages.consent import Consent
from abicheck.repair.packages.declared import Declared
from abicheck.repair.packages.draft import Draft
from abicheck.repair.packages.model import Change, Impossible, Release, Say
from abicheck.repair.packages.trial import Trial
from abicheck.system.errors import AbicheckError
from abicheck.system.text import count, listed

MOST_PREVIEWS = 40
MOST_DOWNLOADS = 12


class Wanted(NamedTuple):
    """What a new release of `name` has to do."""

    name: str
    why: str
    cures: Sequence[str]  # These packages must have no fault afterwards.
    # Given a version, it returns why that one is out of the question.
    objection: Callable[[str], str | None] = lambda _: None
    # These packages are about to change too, so their present requirements do not bind.
    following: Collection[str] = ()
    newer_first: bool = False  # Otherwise newer and older releases take turns.
    # The fault shows in symbol tables, so a dry run need not download the release that it picks.
    is_about_symbols: bool = False


class Search:
    def __init__(
        self,
        scene: Scene,
        index: Index,
        keep: Collection[str],
        work: str,
        say: Say,
        dry_run: bool,
        consent: Consent | None = None,
    ) -> None:
        self.dry_run, self.consent = dry_run, consent or Consent(None)
        self.scene, self.index, self.keep, self.say = scene, index, keep, say
        self._work = work
        self._from_makers: set[Release] = set()  # These are on a recipe's page, and on no index.
        self._unpacked: dict[str, str] = {}
        self.judged: list[Release] = []  # The candidates whose binaries were read.
        self._chosen_for: dict[str, tuple[str, str]] = {}  # A package, and the release to cure it.
        self._ruled_out: dict[tuple[str, str], str] = {}
        self._left_alone: dict[str, str] = {}

    def rule_out(self, package: str, why: str) -> bool:
        """Never choose again the release that was to cure this package; False if none was.

        A release whose symbols fit can still fail when its code runs.
        """
        release = self._chosen_for.get(package)
        self._chosen_for.clear()
        if release:
            self._ruled_out[release] = why
        return release is not None

    def leave_alone(self, names: Collection[str], why: str) -> bool:
        """Never change these packages again; False if that is no news."""
        is_news = not self._left_alone.keys() >= set(names)
        self._left_alone |= dict.fromkeys(names, why)
        return is_news

    def obstacle(self, name: str) -> str | None:
        """Return why this package must stay as it is, whatever the index has."""
        return self._left_alone.get(name) or places.obstacle(self.scene, name)

    def new_folder(self) -> str:
        return tempfile.mkdtemp(dir=self._work)

    def trial(self, draft: Draft) -> Trial:
        return Trial(self.scene, draft.folders.values())

    def is_fixed(self, name: str) -> bool:
        """Tell whether no index may be asked to replace this package."""
        owner = self.scene.installed.distribution(name)
        is_from_elsewhere = owner and (source_build.origin_of(owner) or owner.installer == "conda")
        return name in self.keep or bool(is_from_elsewhere)

    def reinstall(self, draft: Draft, name: str, why: str, cures: Sequence[str]) -> Draft:
        release = self._exact(name, draft.packages[name].version)
        draft = self._with_wheel(draft, release, why, not self.dry_run)
        self._chosen_for |= dict.fromkeys(cures, (name, release.version))
        return draft

    def completed(self, draft: Draft, name: str, sufferer: str) -> Draft:
        """Return the draft with what it takes to meet an installed package's requirements."""
        found = self.with_dependencies(draft, name)
        for change in found.changes.values():
            if change.name not in draft.changes and change.new:
                self._chosen_for.setdefault(sufferer, (change.name, change.new))
        return found

    def replace(self, draft: Draft, wanted: Wanted) -> Draft:
        """Add the nearest release that does what is wanted, or raise Impossible."""
        name, reasons, downloads = wanted.name, list[str](), 0
        previews_before = len(self.judged)
        for release in self._nearest_first(draft, wanted, reasons):
            if len(self.judged) - previews_before >= MOST_PREVIEWS or downloads >= MOST_DOWNLOADS:
                raise Impossible(
                    f"none of the nearest releases of {name} fits, and no more are tried"
                )
            try:
                self._check_requirements(draft, release, wanted)
                found, is_whole = self._previewed(draft, release, wanted)
                fetch = is_whole or not (self.dry_run and wanted.is_about_symbols)
                downloads += fetch and not is_whole
                found = self._with_wheel(found, release, wanted.why, fetch)
                found = self.with_dependencies(found, name, wanted.following)
                self.require_sound(found, [*wanted.cures, *found.folders.keys() - draft.folders])
            except Impossible as why:
                reasons.append(f"{release.version}: {why}")
            else:
                self._chosen_for |= dict.fromkeys([name, *wanted.cures], (name, release.version))
                return found
        if not reasons:
            raise Impossible(f"the index has no other wheel of {name} for this Python")
        tried = f"none of the {count(len(reasons), 'other release')} of {name} fits"
        raise Impossible(f"{tried} ({'; '.join(dict.fromkeys([*reasons[:2], reasons[-1]]))})")

    def require_sound(
        self, draft: Draft, names: Sequence[str], *, is_preview: bool = False
    ) -> None:
        if "torch" in draft.changes.keys() - draft.folders:
            return  # A dry run has judged that release from the index of torch's exports.
        trial = self.trial(draft)
        for name in dict.fromkeys(names):
            if name in draft.changes.keys() - draft.folders:
                continue
            if fault := trial.first_fault(name, is_preview=is_preview or not draft.is_fetched):
                raise Impossible(f"{name} would fail: {fault.message}")

    def with_dependencies(self, draft: Draft, name: str, following: Collection[str] = ()) -> Draft:
        """Let the installer say what else must change for this package's requirements."""
        packages = draft.packages
        unmet = [each for each in packages[name].requires if not declared.is_met(each, packages)]
        if not unmet:
            return draft
        self._require_changeable(draft, name, packages[name])
        self.say(f"asking the installer what {name} {packages[name].version} needs")
        fixed = (other for other in packages if self._stays(other, draft) and other != name)
        constraints = [f"{other}=={packages[other].version}" for other in fixed]
        constraints += (
            f"{each.name}{each.specifier}"
            for other, each in declared.requirements(packages)
            if other not in following and each.specifier and declared.is_met(each, packages)
        )
        # The index does not hold what we have built, and need not be asked for what we have chosen.
        chosen = [c.file for c in draft.changes.values() if c.file and c.name != name]
        origin = self._torchs_index() if name == "torch" else None
        versions = installer.resolve(self.scene, [*map(str, unmet), *chosen], constraints, origin)
        for other, version in versions.items():
            if other not in draft.changes:
                release, why = self._exact(other, version), f"{name} requires it"
                draft = self._with_wheel(draft, release, why, draft.is_fetched)
        return draft

    def with_file(self, draft: Draft, change: Change, file: str) -> Draft:
        if file not in self._unpacked:
            self._unpacked[file] = wheel.unpack(
                file, os.path.join(self.new_folder(), "site")
            ).folder
        folder = self._unpacked[file]
        found = Site(folder, self.scene.files).distributions
        if [each.name for each in found] != [change.name]:
            raise Impossible(f"{os.path.basename(file)} does not hold {change.name}")
        requires = self._requirements(change.name, found[0].requires)
        change = change._replace(file=file, new=found[0].version)
        return draft.with_change(change, Declared(found[0].version, requires), folder)

    def _with_wheel(self, draft: Draft, release: Release, why: str, fetch: bool) -> Draft:
        name, runtime = release.name, self.scene.runtime
        if objection := self._ruled_out.get((name, release.version)):
            raise Impossible(objection)
        owner = self.scene.installed.distribution(name)
        old = owner.version if owner else None
        action = Install(
            (release.url if release in self._from_makers else f"{name}=={release.version}",),
            origin=None
            if release in self._from_makers
            else torch_wheels.index_for(release.version),
            again=old == release.version,
        )
        size, to_type = self.index.size_of(release), commands.install(runtime, action, owner)
        change = Change(name, old, release.version, "wheel", why, size, commands=to_type)
        self.consent.require(change)
        if fetch:
            return self.with_file(draft, change, self.index.download(release, self.new_folder()))
        requires = self._requirements(name, self.index.requirements(release))
        return draft.with_change(change, Declared(release.version, requires), None)

    def _requirements(self, name: str, lines: Sequence[str]) -> tuple[Requirement, ...]:
        extras = self.scene.installed.dependencies.extras_of(name)
        return declared.parsed(lines, self.scene.runtime, extras)

    def _stays(self, name: str, draft: Draft) -> bool:
        """torch never changes merely because something else asks for it."""
        return name == "torch" or name in draft.changes or self.is_fixed(name)

    def _require_changeable(self, draft: Draft, name: str, candidate: Declared) -> None:
        for each in candidate.requires:
            is_in_the_way = each.name in draft.packages and self._stays(each.name, draft)
            if is_in_the_way and each.name != name and not declared.is_met(each, draft.packages):
                raise Impossible(f"it requires {each}")
            if each.name == "torch" and each.name not in draft.packages:
                raise Impossible("it requires torch, and which build to install is your choice")

    def _check_requirements(self, draft: Draft, release: Release, wanted: Wanted) -> None:
        ruled_out = self._ruled_out.get((release.name, release.version))
        if objection := ruled_out or wanted.objection(release.version):
            raise Impossible(objection)
        for other, each in declared.requirements(draft.packages, on=release.name):
            binds = other in wanted.cures or declared.is_met(each, draft.packages)
            if (
                binds
                and other not in wanted.following
                and not declared.admits(each, release.version)
            ):
                raise Impossible(f"{other} requires {each}")
        requires = self._requirements(release.name, self.index.requirements(release))
        self._require_changeable(draft, release.name, Declared(release.version, requires))

    def _previewed(self, draft: Draft, release: Release, wanted: Wanted) -> tuple[Draft, bool]:
        """Return the draft with the release's binaries in view, and whether they are whole."""
        self.say(f"judging {release.name} {release.version}")
        self.judged.append(release)
        if release.name == "torch":
            return draft, False  # The index of torch's exports has shown what a preview would.
        folder = os.path.join(self.new_folder(), "site")
        is_whole = self.index.preview(release, folder)
        owner = self.scene.installed.distribution(release.name)
        if owner and owner.binaries and not self.scene.files.walk([folder]).binaries:
            raise Impossible("it has none of the package's native code")
        previewed = draft._replace(folders={**draft.folders, release.name: folder})
        self.require_sound(previewed, wanted.cures, is_preview=True)
        return previewed, is_whole

    def _torchs_index(self) -> str | None:
        torch = self.scene.installed.distribution("torch")
        return torch_wheels.index_for(torch.version) if torch else None

    def _wheels(
        self, name: str, reasons: list[str], *, pre: bool = False
    ) -> Iterator[list[Release]]:
        """Yield the wheels of the user's index, then those that are published elsewhere."""
        if self.is_fixed(name):
            raise Impossible(f"{name} is kept" if name in self.keep else f"{name} is from no index")
        if obstacle := self.obstacle(name):
            raise Impossible(obstacle)
        yield [release for release in self.index.releases(name, pre=pre) if release.is_wheel]
        torch, owner = self.scene.runtime.torch, self.scene.installed.distribution(name)
        origin = self._torchs_index() if name in ("torch", *PAIRED_WITH_TORCH) else None
        recipe, page = recipe_for(name), None
        if recipe and torch and owner and not torch_wheels.is_vendor_build(torch.version):
            page = recipe.wheel_page(torch.version, torch.cuda, owner.version)
        try:
            found = self.index.releases(name, origin, page, pre=pre) if origin or page else []
        except AbicheckError as error:  # This is not the user's index, so it may be out of reach.
            reasons.append(str(error))
        else:
            self._from_makers.update(found if page else ())
            yield [release for release in found if release.is_wheel]

    def _exact(self, name: str, version: str) -> Release:
        reasons: list[str] = []
        for release in itertools.chain.from_iterable(self._wheels(name, reasons, pre=True)):
            if Version(release.version) == _version(version):
                return release
        raise Impossible(listed([f"the index has no wheel of {name} {version}", *reasons]))

    def _nearest_first(self, draft: Draft, wanted: Wanted, reasons: list[str]) -> Iterator[Release]:
        ours, torch = _version(draft.packages[wanted.name].version), draft.packages.get("torch")
        paired = SpecifierSet((torch and paired_release(wanted.name, torch.version)) or "")
        for releases in self._wheels(wanted.name, reasons):
            same = [r for r in releases if Version(r.version) == ours and r in self._from_makers]
            newer = [release for release in reversed(releases) if Version(release.version) > ours]
            older = [release for release in releases if Version(release.version) < ours]
            in_turns = filter(None, itertools.chain(*itertools.zip_longest(newer, older)))
            ordered = [*same, *([*newer, *older] if wanted.newer_first else in_turns)]
            if any(name == wanted.name for name, _ in self._ruled_out):
                ordered = _last_patches_first(ordered)
            yield from sorted(ordered, key=lambda release: not paired.contains(release.version))


def _last_patches_first(releases: Sequence[Release]) -> list[Release]:
    """Put the last patch of each minor release first.

    Where a release has failed its real import, the patch right after it mostly fails too.
    """
    by_age = sorted(releases, key=lambda release: Version(release.version))
    last = {Version(release.version).release[:2]: release for release in by_age}
    return sorted(releases, key=lambda release: release not in last.values())


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise Impossible(f"its version, {text:.60}, follows no standard") from None
