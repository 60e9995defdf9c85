"""Cures packages with conda's builds. The environment's own tool solves, fetches and links."""

import glob
import os
import shutil
from collections.abc import Collection, Mapping, Sequence

from abicheck.diagnose.scene import Scene
from abicheck.findings.actions import Action, Install, Uninstall
from abicheck.index.installer import StepFailed
from abicheck.knowledge.packages import conda_name
from abicheck.packages.distribution import Distribution, canonical
from abicheck.repair.packages import conda_records, places, restore
from abicheck.repair.packages.conda_records import Record
from abicheck.repair.packages.conda_tool import Tool, channels_of, without_credentials
from abicheck.repair.packages.model import Change, Say
from abicheck.system import folders
from abicheck.system.paths import ancestors, is_within

_TORCH_PACKAGES = ("pytorch", "libtorch", "pytorch-cpu", "pytorch-gpu")
_TORCH_LIBRARIES = ("libtorch", "libc10", "torch_", "c10")


def is_condas_business(scene: Scene, name: str) -> bool:
    """Return whether conda installed it, or it is an index's wheel built on conda's torch."""
    if not scene.runtime.python.is_conda or not (owner := scene.installed.distribution(name)):
        return False
    if _is_condas(scene, owner):
        return True
    torch = scene.installed.distribution("torch")
    if owner.direct_url or not (torch and _is_condas(scene, torch)):
        return False  # What came from a folder or a URL is not a channel's package of that name.
    needs = (getattr(scene.files.read(path), "needed", ()) for path in owner.binaries)
    return any(each.startswith(_TORCH_LIBRARIES) for names in needs for each in names)


def _is_condas(scene: Scene, owner: Distribution) -> bool:
    return places.is_condas(scene.runtime.python, owner)


def plan(scene: Scene, wanted: Mapping[str, str], keep: Collection[str], say: Say) -> list[Change]:
    """Find the fewest changes that give each distribution a build within its specifier.

    An empty specifier takes any build that fits, and `==` the installed version reinstalls.
    """
    tool, records = Tool(scene), conda_records.installed(scene.runtime.python.prefix)
    holders = {name: record.name for record in records.values() for name in record.distributions}
    names = {holders.get(name) or conda_name(name): name for name in wanted}
    again, specs = [], []
    for package, name in names.items():
        copy, record = scene.installed.distribution(name), records.get(package)
        specifier = wanted[name]
        is_same = copy is not None and specifier == f"=={copy.version}"
        # Where pip has written over conda's copy, the solver believes that all is well.
        is_covered = not specifier and not (copy and _is_condas(scene, copy))
        if record and (is_same or is_covered or specifier == "=="):
            again.append(record)
        else:
            specs.append(package + specifier.partition("+")[0].removesuffix("=="))
    kept = {holders.get(name) or conda_name(name) for name in map(canonical, keep)}
    held = {"python", *kept, *(() if "pytorch" in names else _TORCH_PACKAGES)} - {*names}
    say(f"asking {tool.name} for {', '.join(names)}")
    linked, unlinked = _solve(tool, records, specs, held) if specs else ([], [])
    again = [record for record in again if record.name not in {r.name for r in unlinked}]
    if not linked and not again:
        raise StepFailed(f"{tool.name} finds that what is installed meets {', '.join(specs)}")
    again += _overwritten(scene, records, [*again, *linked], unlinked)
    if lost := [record.name for record in again if not record.url]:
        raise StepFailed(f"conda's record of {lost[0]} does not say where it came from")
    return _changes(scene, records, [*again, *linked], unlinked, names)


def _overwritten(
    scene: Scene, records: dict[str, Record], coming: list[Record], unlinked: list[Record]
) -> list[Record]:
    """Return the other packages whose files pip's copies wrote over, and will take with them.

    pip's torch, for one, has the files of both conda's pytorch and its libtorch.
    """
    prefix, names = scene.runtime.python.prefix, {record.name for record in (*coming, *unlinked)}
    copies = (
        copy
        for record in coming
        for copy in _pip_copies(scene, records.get(record.name, record).distributions, record.name)
    )
    paths = {path for copy in copies for path in restore.listed_by(copy.folder)}
    others = (record for record in records.values() if paths and record.name not in names)
    return [record for record in others if not paths.isdisjoint(record.paths(prefix))]


def _solve(
    tool: Tool, records: dict[str, Record], specs: list[str], held: set[str]
) -> tuple[list[Record], list[Record]]:
    """Return what would be linked and unlinked. What is installed moves only if it has to."""
    channels = [word for url in channels_of(records) for word in ("-c", url)]
    words = ["install", "--dry-run", "-p", tool.prefix, "--override-channels", *channels, *specs]
    # The tools hold Python's release by themselves, and naming it would bring pip along.
    words += [records[name].spec for name in sorted(held - {"python"}) if name in records]
    # conda gives the address only of a package that it has to fetch, and this cache holds none.
    cache = folders.cache("conda", "channels")
    try:
        answer = tool.run(*words, "--freeze-installed", cache=cache)
    except StepFailed:
        answer = tool.run(*words, cache=cache)
    actions = answer.get("actions") or {}
    fetched = {row["name"]: row for row in actions.get("FETCH", ())}
    linked = [conda_records.from_json(fetched.get(r["name"], r)) for r in actions.get("LINK", ())]
    unlinked = [records[row["name"]] for row in actions.get("UNLINK", ())]
    for record in (*linked, *unlinked):
        if record.name in held:
            raise StepFailed(f"{', '.join(specs)} would change {record.name}, which has to stay")
    return linked, unlinked


def _changes(
    scene: Scene,
    records: dict[str, Record],
    linked: list[Record],
    unlinked: list[Record],
    names: dict[str, str],
) -> list[Change]:
    changes = []
    asked = ", ".join(names.values())
    for record in sorted(linked, key=lambda record: record.name not in names):
        name = names.get(record.name, record.name)
        old = scene.installed.distribution(canonical(name)) or records.get(record.name)
        why = f"conda's build {record.build}" if record.name in names else f"{asked} needs it"
        version = old.version if old else None
        changes.append(
            Change(name, version, record.version, "conda", why, record.size, origin=record)
        )
    gone = [record for record in unlinked if record.name not in {r.name for r in linked}]
    why = f"it cannot stay beside {asked}"
    return changes + [Change(record.name, record.version, None, "conda", why) for record in gone]


def steps(scene: Scene, changes: Sequence[Change]) -> list[Action]:
    """Return the steps by which a user would make conda's changes, all of them together."""
    records = conda_records.installed(scene.runtime.python.prefix)
    coming = [change.origin for change in changes if isinstance(change.origin, Record)]
    copies = {c.name for r in coming for c in _pip_copies(scene, r.distributions, r.name)}
    found: list[Action] = [Uninstall(tuple(sorted(copies)))] if copies else []
    for again in (False, True):
        group = [record for record in coming if (record == records.get(record.name)) == again]
        if specs := tuple(without_credentials(f"{r.channel}::{r.spec}") for r in group):
            channel = without_credentials(group[0].channel)
            found.append(Install(specs, "conda", channel, again=again, restores=True))
    return found


def _pip_copies(scene: Scene, names: Collection[str], package: str) -> list[Distribution]:
    """Return pip's copies of these distributions, or of the conda package that holds them."""
    return [
        found
        for found in scene.installed.distributions
        if (found.name in names or conda_name(found.name) == package)
        and places.is_own(scene.runtime.python, found.site)
        and not _is_condas(scene, found)
    ]


def fetch(scene: Scene, changes: Sequence[Change], say: Say, cache: str = "") -> list[Change]:
    """Download and unpack what `plan` chose. Each change's file is then its unpacked folder."""
    prefix = scene.runtime.python.prefix
    urls = [change.origin.checked_url for change in changes if isinstance(change.origin, Record)]
    # The tool's own cache is hard-linked into the environment, so it shares any damage there.
    cache = cache or _downloads(scene)
    shutil.rmtree(cache, ignore_errors=True)
    say(f"downloading {', '.join(change.name for change in changes if change.new)}")
    if urls:
        Tool(scene).download(urls, channels_of(conda_records.installed(prefix)), cache)
    notes = glob.glob(f"{glob.escape(cache)}/**/info/repodata_record.json", recursive=True)
    found = [ancestors(note)[1] for note in notes]
    return [_with_file(scene, change, found) if change.new else change for change in changes]


def _downloads(scene: Scene) -> str:
    return folders.cache("conda", folders.key(scene.runtime.python.prefix))


def _with_file(scene: Scene, change: Change, found: list[str]) -> Change:
    records = {folder: conda_records.unpacked(folder, scene.runtime.python) for folder in found}
    named = [f for f, record in records.items() if record.name == conda_name(change.name)]
    named += [f for f, record in records.items() if change.name in record.distributions]
    if not named:
        raise StepFailed(f"conda's download of {change.name} is missing")
    return change._replace(file=named[0])


def files_touched(scene: Scene, changes: Sequence[Change]) -> list[str]:
    """Return every path that `install` will write or remove, for changes that are fetched."""
    prefix = scene.runtime.python.prefix
    coming = _coming(scene, changes)
    created = [path for record in coming for path in record.paths(prefix)]
    history = os.path.join(prefix, "conda-meta", "history")
    return list(dict.fromkeys([*_going(scene, changes, coming), *created, history]))


def exchanged(scene: Scene, changes: Sequence[Change]) -> dict[str, str | None]:
    """Map each path that fetched changes remove to None, and each that they add to its source."""
    prefix, site = scene.runtime.python.prefix, scene.runtime.python.site_folders[0]
    files: dict[str, str | None] = dict.fromkeys(_going(scene, changes, _coming(scene, changes)))
    for folder in (change.file for change in changes if change.file):
        for path in restore.files_under(folder):
            top, _, rest = os.path.relpath(path, folder).partition(os.sep)
            if top != "info":  # A package for any Python has its own site-packages at the top.
                files[os.path.join(site if top == "site-packages" else f"{prefix}/{top}", rest)] = (
                    path
                )
    return files


def _coming(scene: Scene, changes: Sequence[Change]) -> list[Record]:
    files = (change.file for change in changes if change.kind == "conda")
    return [conda_records.unpacked(file, scene.runtime.python) for file in files if file]


def _going(scene: Scene, changes: Sequence[Change], coming: list[Record]) -> list[str]:
    """Return the files of the packages that are replaced or removed, whoever installed them."""
    prefix = scene.runtime.python.prefix
    names = {record.name for record in coming}
    names |= {change.name for change in changes if change.kind == "conda" and not change.new}
    paths: list[str] = []
    staying: set[str] = set()
    for record in conda_records.installed(prefix).values():
        (paths.extend if record.name in names else staying.update)(record.paths(prefix))
    copies = [c for record in coming for c in _pip_copies(scene, record.distributions, record.name)]
    for copy in copies:
        paths += [*restore.listed_by(copy.folder), *restore.files_under(copy.folder)]
    going = set(paths)
    for other in scene.installed.distributions:  # A wheel may share a file with one that goes.
        if restore.mark_of(other.folder) not in going:
            staying.update(restore.listed_by(other.folder))
    for above, name in [os.path.split(path) for path in paths if path.endswith(".py")]:
        stem = os.path.join(above, "__pycache__", name.removesuffix(".py"))
        paths += glob.glob(glob.escape(stem) + ".*.pyc")
    return [path for path in paths if is_within(path, prefix) and path not in staying]


def install(scene: Scene, changes: Sequence[Change]) -> None:
    """Link fetched packages in place of conda's or pip's copies, with no network."""
    tool, coming = Tool(scene), _coming(scene, changes)
    # Given exact files, micromamba links them over the old version, so that is removed first.
    _remove(_going(scene, changes, coming), scene)
    if coming:
        urls = [record.checked_url for record in coming]
        tool.run_on_files(urls, "install", "--offline", "-p", tool.prefix, cache=_downloads(scene))
    shutil.rmtree(_downloads(scene), ignore_errors=True)


def _remove(paths: list[str], scene: Scene) -> None:
    for path in paths:
        if os.path.islink(path) or os.path.isfile(path):
            os.remove(path)
    # An empty folder in site-packages would still be imported, or pass for a distribution.
    restore.remove_empty(restore.folders_above(paths, scene.runtime.python.site_folders))
