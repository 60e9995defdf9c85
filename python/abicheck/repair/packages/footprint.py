"""Which files a change replaces and creates, wherever links lead.

A link above the packages, such as `lib`, is part of the environment, and is followed. A package's
own folder may be a link to a checkout, or to a copy that others use. There the link is what gets
replaced, and nothing behind it is touched.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from abicheck.diagnose.scene import Scene
from abicheck.index.installer import StepFailed
from abicheck.machine.runtime import Python
from abicheck.packages.distribution import Distribution, canonical
from abicheck.repair.packages import conda_records, places, restore
from abicheck.repair.packages.model import Change
from abicheck.system.paths import ancestors, is_within

Listings = Mapping[str, Mapping[str, str]]  # What `restore.listed_by` gives for each metadata.


@dataclass(frozen=True)
class Footprint:
    owners: dict[str, str]  # Each file that is kept, and the changed package that has it, if any.
    digests: dict[str, str]
    created: list[str]
    placed: dict[str, str]  # Each file from a wheel, and where it is staged.
    staying: set[str]  # Those that are left for conda to remove, which may write to them instead.
    links: set[str]  # The links to folders that are replaced.
    listings: Listings

    def may_link(self, path: str) -> bool:
        """Return whether a hard link keeps a file safely, since nothing will write through it.

        conda never writes to a file that it has linked, as that would damage its own cache.
        """
        if path not in self.staying:
            return True
        return os.lstat(path).st_nlink > 1 and restore.CONDA_META not in path.split(os.sep)


def require_replaceable(scene: Scene, changes: Sequence[Change]) -> None:
    """Raise StepFailed if a change would have to touch anything outside the environment."""
    for change in changes:
        name = canonical(change.name)
        if reason := places.obstacle(scene, name):
            raise StepFailed(reason)
        for old in places.installed(scene, name):
            if change.new is None and not places.is_own(scene.runtime.python, old.site):
                raise StepFailed(
                    f"{name} lies in {old.site}, outside this environment; remove it from there"
                )


def measure(
    scene: Scene, changes: Sequence[Change], staged: Mapping[str, str], also_touched: Iterable[str]
) -> Footprint:
    """Return every file that the changes replace or create.

    `staged` maps the wheels' files to where they wait, and `also_touched` are conda's.
    """
    python = scene.runtime.python
    listings = {metadata: restore.listed_by(metadata) for metadata in places.metadata_of(python)}
    touched = [places.rooted(python, os.path.join(python.prefix, path)) for path in also_touched]
    old, condas = _old_files(scene, changes, listings), _condas_files(python, changes, touched)
    going = {*old, *touched}
    others = {
        path
        for metadata, files in listings.items()
        if restore.mark_of(metadata) not in going and not metadata.endswith(".json")
        for path in files
    }
    links = _replaced_links(python, {*going, *staged}, others)
    behind = tuple(link + os.sep for link in links.values())

    @cache
    def real(folder: str) -> str:
        link = next((link for link in links if is_within(folder, link)), None)
        return links[link] + folder.removeprefix(link) if link else os.path.realpath(folder)

    def spelt(path: str) -> str:
        return os.path.join(real(os.path.dirname(path)), os.path.basename(path))

    placed = {spelt(path): source for path, source in staged.items()}
    # A file that an unchanged package lists too stays, unless a new one takes its place.
    leaving = {spelt(path): owner for path, owner in old.items() if path not in others}
    leaving |= {spelt(link): _owner_behind(link, {**condas, **old}) for link in links}
    for path in restore.bytecode_of(path for path in leaving if not path.startswith(behind)):
        leaving.setdefault(path, "")
    theirs = {spelt(path): condas.get(path, "") for path in touched}
    everything = {**dict.fromkeys([*placed, *restore.bytecode_of(placed)], ""), **theirs, **leaving}
    owners = {
        path: owner
        for path, owner in everything.items()
        if restore.is_file(path) and not path.startswith(behind)
    }
    return Footprint(
        owners=owners,
        digests={path: restore.digest(path) for path in owners},
        created=[path for path in {**placed, **theirs} if path not in owners],
        placed=placed,
        staying=theirs.keys() - leaving.keys(),
        links=set(links.values()),
        listings=listings,
    )


def _old_files(scene: Scene, changes: Sequence[Change], listings: Listings) -> dict[str, str]:
    """Map the files of the old copies to their packages. conda's own are for conda to list."""
    python, found = scene.runtime.python, {}
    root, journal = places.root_of(python), places.journal_of(python)
    kinds = {canonical(change.name): change.kind for change in changes}
    for metadata, listed in listings.items():
        name = restore.release_of(metadata)[0]
        if name not in kinds or not metadata.endswith("-info"):
            continue
        if kinds[name] == "conda" and places.is_condas(python, Distribution(metadata, scene.files)):
            continue
        if not listed:
            raise StepFailed(places.unlisted(metadata, name))
        for path in (*listed, *restore.files_under(metadata)):
            if is_within(path, root) and not is_within(path, journal):
                found[path] = name
    return found


def _condas_files(python: Python, changes: Sequence[Change], touched: list[str]) -> dict[str, str]:
    """Map the files of conda's old packages to the names that the changes have for those."""
    names, found = {canonical(change.name) for change in changes}, {}
    for record in conda_records.installed(python.prefix).values() if touched else ():
        for name in names & {canonical(record.name), *record.distributions}:
            found.update(dict.fromkeys(record.paths(places.root_of(python)), name))
    return found


def _replaced_links(python: Python, paths: set[str], others: Collection[str]) -> dict[str, str]:
    """Map each link among the packages that is replaced to its own real path.

    One that unchanged packages use too, such as a namespace's folder, has to stay, and is followed.
    """
    sites = [site for site in places.own_sites(python) if site != places.root_of(python)]
    folders = restore.folders_above(paths, sites) - restore.folders_above(others, sites)
    links = set(filter(os.path.islink, folders))
    outermost = [link for link in links if links.isdisjoint(ancestors(link))]
    return dict(zip(outermost, restore.resolved(outermost), strict=True))


def _owner_behind(link: str, owners: Mapping[str, str]) -> str:
    return next((owner for path, owner in owners.items() if is_within(path, link)), "")
