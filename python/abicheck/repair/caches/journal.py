"""What each repair replaced, kept so that it can be put back. docs/api.md has the format."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from abicheck.diagnose.building.toolchain import runtime_libstdcxx
from abicheck.diagnose.scene import Scene
from abicheck.knowledge import gcc
from abicheck.machine.runtime import Runtime
from abicheck.system import folders
from abicheck.system.errors import AbicheckError
from abicheck.system.files import open_regular, read_text
from abicheck.system.paths import names_in

FORMAT = 1
MOST_PER_FOLDER = 3
MOST_BYTES = 1 << 30
_RECORD = "record.json"
_UNFINISHED = "unfinished"
_INSIDE = "journal"

# The bytes that this process has added to each journal since it last added all of it up.
_unweighed: dict[str, int] = {}


class DamagedRecordError(AbicheckError):
    """A record that no release of abicheck could read."""


class Change(NamedTuple):
    """A file's SHA-256 before and after. None: there was, or is, no such file."""

    name: str
    before: str | None
    after: str | None
    link: str | None = None  # where it led, if it was a symbolic link


class Record(NamedTuple):
    home: str  # where this record and its backups are
    folder: str
    action: str
    library: str | None
    runtime: Mapping[str, Any]
    changes: tuple[Change, ...]

    def backup(self, name: str) -> str:
        return os.path.join(self.home, "files", name)

    def is_for_torch_of(self, runtime: Runtime) -> bool:
        return self.runtime.get("torch") == describe_torch(runtime)

    def is_in_force(self) -> bool:
        """Return whether the library that it installed is still the one in place."""
        return any(
            name == self.library and after and digest(os.path.join(self.folder, name)) == after
            for name, _, after, _ in self.changes
        )


def describe_torch(runtime: Runtime) -> list[Any] | None:
    """Return what tells one installation of torch from another in a record."""
    return [runtime.torch.version, runtime.torch.installed_at] if runtime.torch else None


def describe_runtime(scene: Scene) -> dict[str, Any]:
    """Describe torch, and what differs between machines that share a home folder."""
    runtime, library = scene.runtime, runtime_libstdcxx(scene)
    machine = {
        "libstdcxx": gcc.newest(library.versions, "GLIBCXX_") if library else None,
        "glibc": runtime.platform.glibc,
        "cpu": [runtime.platform.machine, *runtime.platform.cpu_features],
    }
    if runtime.gpus:  # a node without any is no other kind of machine: it runs no kernels
        machine["gpus"] = sorted({str(gpu.architecture) for gpu in runtime.gpus})
    return {"torch": describe_torch(runtime), "machine": machine}


def home_of(folder: str) -> str:
    """Return where the folder's next record goes, and abicheck's lock on it.

    A journal that was once begun inside the folder stays there, so that a process which can write
    to the home folder takes the same lock as one which cannot.
    """
    return _home_inside(folder) if _keeps_its_own(folder) else _usual_home(folder)


def make_home(folder: str) -> str:
    return folders.make(home_of(folder), os.path.realpath(folder), _INSIDE)


def _usual_home(folder: str) -> str:
    return folders.state("repairs", folders.key(os.path.realpath(folder)))


def _home_inside(folder: str) -> str:
    return folders.inside(os.path.realpath(folder), _INSIDE)


def _keeps_its_own(folder: str) -> bool:
    return folders.has_inside(folder) and os.path.isdir(_home_inside(folder))


def link_of(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def digest(path: str) -> str | None:
    hashed = hashlib.sha256()
    try:
        with open_regular(path) as file:
            while block := file.read(1 << 20):
                hashed.update(block)
    except FileNotFoundError:
        return None
    return hashed.hexdigest()


def write(
    folder: str,
    action: str,
    library: str | None,
    runtime: Mapping[str, Any],
    files: Mapping[str, str | None],
) -> Record:
    """Back up what `files` will replace. The record appears whole or not at all."""
    home = make_home(folder)
    draft = os.path.join(home, _UNFINISHED)
    shutil.rmtree(draft, ignore_errors=True)
    try:
        os.makedirs(os.path.join(draft, "files"))
        changes = []
        for name, new in files.items():
            backup = os.path.join(draft, "files", name)
            old = os.path.join(folder, name)
            if os.path.exists(old):
                copy_durably(old, backup)
            changes.append(Change(name, digest(backup), digest(new) if new else None, link_of(old)))
        fields = {
            "format": FORMAT,
            "time": time.time(),
            "folder": os.path.realpath(folder),
            "action": action,
            "library": library,
            "runtime": runtime,
            "files": [change._asdict() for change in changes],
        }
        with open(os.path.join(draft, _RECORD), "w", encoding="utf-8") as file:
            json.dump(fields, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        final = os.path.join(home, f"{max(map(int, _numbers(home)), default=0) + 1:06}")
        os.rename(draft, final)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return _read(final)


def copy_durably(source: str, destination: str) -> None:
    """Copy a file with its mode and times, which ninja goes by, and flush it to the disk."""
    with open_regular(source) as old, open(destination, "wb") as new:
        shutil.copyfileobj(old, new)
        new.flush()
        os.fsync(new.fileno())
    shutil.copystat(source, destination)


def latest(folder: str) -> Record | None:
    """Return the folder's newest record. Raise `AbicheckError` if that cannot be read."""
    own = _latest_in(_home_inside(folder)) if _keeps_its_own(folder) else None
    return own or _latest_in(_usual_home(folder))


def recorded_folders() -> Iterator[str | AbicheckError]:
    """Yield each folder in the user's journal, or why its latest record cannot be read."""
    root = folders.state("repairs")
    for name in names_in(root):
        try:
            if record := _latest_in(os.path.join(root, name)):
                yield record.folder
        except AbicheckError as error:
            yield error


def _latest_in(home: str) -> Record | None:
    numbered = _numbers(home)
    return _read(os.path.join(home, numbered[-1])) if numbered else None


def _numbers(home: str) -> list[str]:
    return [name for name in names_in(home) if name.isdecimal()]


def _read(home: str) -> Record:
    path = os.path.join(home, _RECORD)
    try:
        fields = json.loads(read_text(path) or "")
        if fields["format"] > FORMAT:
            raise AbicheckError(f"{path}: written by a newer abicheck; upgrade to use it")
        changes = tuple(
            Change(f["name"], f["before"], f["after"], f.get("link")) for f in fields["files"]
        )
        folder = _folder_of(os.path.dirname(home), fields["folder"])
        record = Record(
            home, folder, fields["action"], fields["library"], dict(fields["runtime"]), changes
        )
        _require_well_formed(record)
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise DamagedRecordError(f"{path}: a damaged repair record ({error})") from None
    return record


def _folder_of(journal: str, recorded: object) -> str:
    """Return the folder that a journal is for. One inside a folder moves with it, as by a mount."""
    if os.path.basename(journal) == _INSIDE:
        return os.path.dirname(os.path.dirname(journal))
    if not isinstance(recorded, str) or folders.key(recorded) != os.path.basename(journal):
        raise ValueError("it is filed under another folder than the one it names")
    return recorded


def _require_well_formed(record: Record) -> None:
    machine = record.runtime.get("machine", {})
    if not isinstance(record.action, str) or not isinstance(machine, dict):
        raise ValueError("a field has the wrong type")
    for change in record.changes:
        for path in (change.name,) if change.link is None else (change.name, change.link):
            if not path or b"\0" in os.fsencode(path):
                raise ValueError("it holds a path that no file can have")
        if os.path.basename(change.name) != change.name or change.name in (os.curdir, os.pardir):
            raise ValueError("it names a file outside its folder")


def discard(home: str) -> None:
    """Delete a record. It is renamed first, so that a kill never leaves it without its backups."""
    doomed = os.path.join(os.path.dirname(home), "discarded")
    shutil.rmtree(doomed, ignore_errors=True)
    try:
        os.rename(home, doomed)
    except OSError:
        return  # another process's pruning got there first
    shutil.rmtree(doomed, ignore_errors=True)


def prune(newest: Record) -> None:
    """Keep within the bounds by dropping the oldest records, but never the one just written."""
    own = os.path.dirname(newest.home)
    for name in _numbers(own)[:-MOST_PER_FOLDER]:
        discard(os.path.join(own, name))
    root = os.path.dirname(own)
    # Adding up the whole journal after each of thousands of small repairs would take hours.
    _unweighed[root] = _unweighed.get(root, MOST_BYTES) + _date_and_size(newest.home)[1]
    if _unweighed[root] < MOST_BYTES // 64:
        return
    _unweighed[root] = 0
    keys = [_INSIDE] if os.path.basename(own) == _INSIDE else names_in(root)
    homes = [os.path.join(root, key, n) for key in keys for n in _numbers(f"{root}/{key}")]
    total = 0
    for _, size, home in sorted(((*_date_and_size(home), home) for home in homes), reverse=True):
        total += size
        if total > MOST_BYTES and home != newest.home:
            discard(home)


def _date_and_size(home: str) -> tuple[float, int]:
    try:
        with os.scandir(os.path.join(home, "files")) as files:
            size = sum(file.stat().st_size for file in files)
        return os.path.getmtime(os.path.join(home, _RECORD)), size
    except OSError:
        return 0.0, 0
