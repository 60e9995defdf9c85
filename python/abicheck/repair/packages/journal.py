"""Writing the journal of an environment's changes. `restore.py` reads it and follows it back."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Sequence

from abicheck.machine.runtime import Python
from abicheck.packages.distribution import canonical
from abicheck.repair.packages import places, restore
from abicheck.repair.packages.footprint import Footprint
from abicheck.repair.packages.model import Change
from abicheck.repair.packages.restore import Record
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import ancestors

MOST_RECORDS = 3
MOST_BYTES = 10 << 30  # The newest record is kept whatever its size.
_SPARE_BYTES = 16 << 20
_BLOCK = 4096


def begin(python: Python, changes: Sequence[Change], footprint: Footprint) -> Record:
    """Keep every file that will be replaced. The pending record appears whole or not at all."""
    journal = places.journal_of(python)
    draft = os.path.join(journal, restore.DRAFT)
    for folder in {os.path.dirname(path) for path in footprint.owners}:
        if not os.access(folder, os.W_OK | os.X_OK):
            raise AbicheckError(f"cannot write to {folder}; nothing was changed")
    record = _record(python, changes, footprint)
    _require_space(journal, places.own_sites(python), footprint)
    try:
        os.makedirs(os.path.join(draft, restore.KEPT))
        for number, path in enumerate(footprint.owners):
            keep = restore.link if footprint.may_link(path) else restore.copy
            keep(path, os.path.join(draft, restore.KEPT, str(number)))
        _write(os.path.join(draft, restore.RECORD), record._asdict())
        restore.copy(restore.__file__, os.path.join(journal, "restore.py"))
        os.rename(draft, os.path.join(journal, restore.PENDING))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return record


def _record(python: Python, changes: Sequence[Change], footprint: Footprint) -> Record:
    sites = places.record_folders(python)
    real = {site: os.path.realpath(site) for site in sites}
    coming = {os.path.dirname(path) for path in (*footprint.created, *footprint.placed)}
    new_folders = [
        folder
        for folder in {above for folder in coming for above in (folder, *ancestors(folder))}
        if not os.path.isdir(folder) or not footprint.links.isdisjoint((folder, *ancestors(folder)))
    ]
    above = restore.folders_above([*footprint.owners, *footprint.created], real.values())
    old_folders = above.difference(new_folders)

    def short(path: str) -> str:
        return _short(python, path)

    return Record(
        format=restore.FORMAT,
        token=uuid.uuid4().hex,
        changes=[(canonical(change.name), change.old, change.new) for change in changes],
        kept=[
            (short(path), owner, (status := os.lstat(path)).st_size, status.st_mtime_ns)
            for path, owner in footprint.owners.items()
        ],
        created=list(map(short, footprint.created)),
        new_folders=list(map(short, new_folders)),
        sites={short(site): restore.metadata_in(site) for site in sites},
        digests=[footprint.digests[path] for path in footprint.owners],
        placed={short(path): restore.stamp(staged) for path, staged in footprint.placed.items()},
        marks={short(path): restore.stamp(restore.mark_of(path)) for path in _metadata(python)},
        old_folders={short(folder): os.stat(folder).st_mode for folder in old_folders},
        links={short(site): to for site, to in real.items() if os.path.isabs(short(to))},
    )


def _short(python: Python, path: str) -> str:
    root = places.root_of(python)
    return os.curdir if path == root else path.removeprefix(root + os.sep)


def _metadata(python: Python) -> list[str]:
    """Return the metadata of every package that the interpreter sees, outside its prefix too."""
    borrowed = (folder for folder in python.path if not places.is_own(python, folder))
    outside = [os.path.join(at, name) for at in borrowed for name in restore.metadata_in(at)]
    return [*places.metadata_of(python), *outside]


def _require_space(journal: str, sites: Iterable[str], footprint: Footprint) -> None:
    """Raise unless each disk has room for what is copied to it. The rest is linked or renamed."""
    disk = os.stat(journal).st_dev
    copies = sum(
        status.st_size
        for path in footprint.owners
        if (status := os.lstat(path)).st_dev != disk or not footprint.may_link(path)
    )
    require_room(journal, copies + _BLOCK * (len(footprint.owners) + len(footprint.created)))
    for site in filter(os.path.isdir, sites):
        if os.stat(site).st_dev != disk:
            require_room(site, sum(map(os.path.getsize, footprint.placed.values())))


def require_room(folder: str, size: int) -> None:
    """Raise unless this many bytes fit in a folder, with some to spare for whoever else writes."""
    if (free := shutil.disk_usage(folder).free) < (needed := size + _SPARE_BYTES):
        raise AbicheckError(
            f"{folder}: the change needs {needed / 1e6:.0f} MB there, and {free / 1e6:.0f} MB "
            "are free; nothing was changed"
        )


def _write(path: str, fields: object) -> None:
    with open(f"{path}.new", "w", encoding="utf-8") as file:
        json.dump(fields, file, separators=(",", ":"))
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{path}.new", path)


def note_installed(home: str, record: Record) -> None:
    """Note how the change left each file, so that what is written later can be told apart."""
    prefix = restore.prefix_of(home)
    paths = [*(row[0] for row in record.kept), *record.created]
    after = {p: restore.stamp(os.path.join(prefix, p)) for p in paths if not p.endswith(".pyc")}
    _write(os.path.join(home, restore.AFTER), after)


def prune(journal: str) -> None:
    total = 0
    for age, home in enumerate(restore.records(journal)):
        total += sum(os.lstat(path).st_size for path in restore.files_under(home))
        if age >= MOST_RECORDS or (age and total > MOST_BYTES):
            restore.discard(home)


def installed_since(python: Python, survey: restore.Survey) -> set[str]:
    """Return the packages that were installed or replaced after a change, wherever they lie."""
    marks = survey.record.marks
    borrowed = set(_metadata(python)).difference(places.metadata_of(python)) if marks else ()
    return survey.arrivals | {
        restore.release_of(path)[0]
        for path in borrowed
        if not restore.has_stamp(restore.mark_of(path), marks.get(_short(python, path)))
    }


def why_not_undoable(survey: restore.Survey) -> str | None:
    """Return why the files do not allow a verified change to be undone whole, if they do not."""
    if survey.superseded:
        return f"{min(survey.superseded)} has been installed anew since"
    for name, stamp in restore.read_json(os.path.join(survey.home, restore.AFTER)).items():
        path = survey.path(name)
        # Packages of one namespace each bring the same empty __init__.py.
        is_shared = path in survey.claimed and restore.stamp(path)[:1] == [0]
        if not restore.has_stamp(path, stamp) and not is_shared:
            return f"{path} has been changed since"
    for path, kept in survey.kept.items():
        if not kept.is_at(kept.copy):
            return f"the copy of {path} that was kept in {survey.home} is gone or has been changed"
    # Format 1 kept nothing of a site that a link led to.
    replaced = {name for name, _, _ in survey.record.changes} - {
        kept.owner for kept in survey.kept.values()
    }
    for site, names in survey.record.sites.items() if survey.record.format == 1 else ():
        for path in (survey.path(os.path.join(site, name)) for name in names):
            is_kept = any(kept.startswith(path) for kept in survey.kept)
            if restore.release_of(path)[0] in replaced and not is_kept:
                return f"the abicheck that made it kept no copy of {path}"
    return None
