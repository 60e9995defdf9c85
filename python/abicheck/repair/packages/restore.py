"""The record of one change to an environment, and the way back from it.

This file uses the standard library only, and a copy of it lies in the journal. If abicheck is
installed in the environment, and was killed while it replaced a package that it needs in order to
start, `python PREFIX/.abicheck-packages/restore.py` rolls that change back.

A record is a folder whose name is its state, so that each step is one rename and needs no space:
`draft` while files are being kept, `pending` while the environment is being changed in either
direction, and a number once the change is there to stay.

The record knows each file by its stamp, both as it was and as the change leaves it. A file with any
other stamp is someone else's work, and is never deleted.
"""

from __future__ import annotations

import base64
import contextlib
import csv
import errno
import functools
import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

if sys.platform != "win32":
    import fcntl

FORMAT = 2
FOLDER = ".abicheck-packages"
DRAFT, PENDING, DISCARDED, SCRATCH, LOCK = "draft", "pending", "discarded", "scratch", "lock"
SAVED = "saved"  # The user's own files lie here, and nothing ever prunes them.
RECORD, KEPT = "record.json", "kept"
AFTER, UNDOING = "after.json", "undoing.json"  # The first becomes the second as a rollback begins.
MARK = "ABICHECK_CHANGE"  # Every process that a change starts has its token in this variable.
CONDA_META = "conda-meta"
CONDA_LISTING = "abicheck-explicit.txt"  # This name tells our commands apart in conda's history.
LARGEST_RECORD = 256 << 20
_HISTORY = os.path.join(CONDA_META, "history")
_PART = ".abicheck-part"
_SECONDS_TO_DIE = 30

Stamp = Sequence[int]  # A file's size and time, or nothing where there is no file.


class Record(NamedTuple):
    """Paths are relative to the prefix where they can be, so that the environment may move."""

    format: int
    token: str
    changes: list[tuple[str, str | None, str | None]]  # Name, old version and new version.
    kept: list[tuple[str, str, int, int]]  # Path, owner, size and time. Row N is `kept/N`.
    created: list[str]
    new_folders: list[str]
    sites: dict[str, list[str]]  # The metadata that each site held before.
    # Format 1 has none of the rest.
    digests: list[str]  # Those of the kept files, in their order.
    placed: dict[str, Stamp]  # The files that come from wheels.
    marks: dict[str, Stamp]  # The stamp of every installed package's `mark_of`, by its metadata.
    old_folders: dict[str, int]  # The modes of the folders that the change may remove.
    links: dict[str, str]  # Where the sites lead, if that is out of the prefix.


class DifferentError(OSError):
    """A rollback has run to its end, and the files are not as they were recorded."""


def read(home: str) -> Record:
    """Return a folder's record. Raise `OSError` or `ValueError` if it cannot be followed."""
    fields = read_json(os.path.join(home, RECORD))
    try:
        if fields["format"] > FORMAT:
            raise ValueError("it was written by a newer abicheck; upgrade to use it")
        if fields["format"] == 1:
            del fields["leftovers"]
            fields.update(placed={}, marks={}, old_folders={}, links={})
            fields.update(digests=[""] * len(fields["kept"]))
        record = Record(**fields)
        texts = [record.token, *record.created, *record.new_folders, *record.old_folders.keys()]
        texts += [*record.placed.keys(), *record.marks.keys(), *record.links.values()]
        texts += [name for name, _, _ in record.changes]
        texts += [path for path, _, _, _ in record.kept]
        texts += [text for site, names in record.sites.items() for text in (site, *names)]
        if not all(isinstance(text, str) and text and "\0" not in text for text in texts):
            raise TypeError("it holds a name that no file can have")
        if len(record.digests) != len(record.kept):
            raise TypeError("it lacks a file's digest")
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"it is damaged: {error}") from None
    for site, target in record.links.items():
        if os.path.realpath(os.path.join(prefix_of(home), site)) != target:
            raise ValueError(f"{site} no longer leads to {target}")
    return record


def read_json(path: str) -> dict[str, Any]:
    if not os.path.isfile(path) or os.path.getsize(path) > LARGEST_RECORD:
        raise ValueError(f"its {os.path.basename(path)} is missing or too large")
    with open(path, encoding="utf-8") as file:
        try:
            return {**json.load(file)}
        except (RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"it is damaged: {error}") from None


def prefix_of(home: str) -> str:
    return os.path.dirname(os.path.dirname(home))


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def records(journal: str) -> list[str]:
    """Return the folders of the changes that can be undone, the newest first."""
    names = [name for name in names_in(journal) if name.isdecimal()]
    return [os.path.join(journal, name) for name in sorted(names, key=int, reverse=True)]


def commit(home: str) -> None:
    """Make a pending record the newest of those that can be undone."""
    journal = os.path.dirname(home)
    number = max((int(os.path.basename(path)) for path in records(journal)), default=0) + 1
    os.rename(home, os.path.join(journal, f"{number:06}"))


def discard(home: str) -> None:
    """Delete a record. It is renamed first, so that a kill never leaves a part of one."""
    doomed = os.path.join(os.path.dirname(home), DISCARDED)
    shutil.rmtree(doomed, ignore_errors=True)
    os.rename(home, doomed)
    shutil.rmtree(doomed, ignore_errors=True)


# What installers record.


def metadata_in(site: str) -> list[str]:
    """Return the names of the installers' records in a site, or in conda's own folder of them."""
    is_condas = os.path.basename(site) == CONDA_META
    endings = (".json",) if is_condas else (".dist-info", ".egg-info", ".egg-link")
    return [name for name in names_in(site) if name.endswith(endings) and name[0] != "~"]


def release_of(metadata: str) -> tuple[str, str]:
    """Return the canonical name and the version that a package's metadata is named for."""
    stem, _, ending = os.path.basename(metadata).rpartition(".")
    name, version, *_ = [*(stem.rsplit("-", 2) if ending == "json" else stem.split("-")), ""]
    return re.sub(r"[-_.]+", "-", name).lower(), version


def mark_of(metadata: str) -> str:
    """Return the file in a package's metadata that each new installation writes anew."""
    names = ("RECORD", "installed-files.txt", "METADATA", "PKG-INFO")
    return next(filter(os.path.isfile, (os.path.join(metadata, n) for n in names)), metadata)


def listed_by(metadata: str) -> dict[str, str]:
    """Map each path that an installer recorded to its `digest`, or to "" if it gave none.

    No link is followed, since `..` in such a list is meant for the site as Python spells it.
    """
    mark = mark_of(metadata)
    is_list = mark.endswith(("RECORD", "installed-files.txt"))
    base = metadata if mark.endswith(".txt") else os.path.dirname(metadata)
    try:
        if mark.endswith(".json"):
            base, rows = os.path.dirname(base), _conda_rows(mark)
        elif is_list:
            with open(mark, encoding="utf-8", errors="surrogateescape", newline="") as file:
                rows = [[*row, ""] for row in csv.reader(file) if row]
        else:
            return {}
        return {
            os.path.normpath(os.path.join(base, path)): given if given[:7] == "sha256=" else ""
            for path, given, *_ in rows
            if path and "\0" not in path
        }
    except (AttributeError, KeyError, TypeError, ValueError, csv.Error):
        return {}


def _conda_rows(path: str) -> list[list[str]]:
    fields, digests = read_json(path), {}
    for row in fields.get("paths_data", {}).get("paths", ()):
        plain = None if row.get("prefix_placeholder") else row.get("sha256")
        if given := row.get("sha256_in_prefix") or plain:
            digests[row["_path"]] = _spelt(bytes.fromhex(given))
    own = [f"{CONDA_META}/{os.path.basename(path)}", _HISTORY]
    return [[name, digests.get(name, "")] for name in (*fields.get("files", ()), *own)]


def in_order_of_arrival(paths: Iterable[str]) -> list[str]:
    """Sort files so that pip can take over at any point. They are to leave in the opposite order.

    Until its metadata comes, a package counts as absent, and pip cannot replace one with no RECORD.
    """

    def rank(path: str) -> tuple[str, bool]:
        start, ending, name = path.partition(".dist-info" + os.sep)
        return (start if ending else "", name != "RECORD")

    return sorted(paths, key=rank)


# Files.


def is_file(path: str) -> bool:
    return os.path.islink(path) or os.path.isfile(path)


def stamp(path: str) -> list[int]:
    if not is_file(path):
        return []
    status = os.lstat(path)
    return [status.st_size, status.st_mtime_ns]


def _is_stamp(value: object) -> bool:
    return isinstance(value, list) and list(map(type, value)) in ([], [int, int])


def has_stamp(path: str, wanted: Stamp | None) -> bool:
    """Return whether a file has this stamp. An archive or an image keeps whole seconds only."""
    now = stamp(path)
    if not now or not wanted:
        return not now and not wanted
    return now[0] == wanted[0] and now[1] in (wanted[1], wanted[1] - wanted[1] % 10**9)


def digest(path: str) -> str:
    """Return a file's hash as RECORD spells it, or where a link leads."""
    if os.path.islink(path):
        return f"link={os.readlink(path)}"
    found = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            found.update(block)
    return _spelt(found.digest())


def _spelt(sha256: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(sha256).decode().rstrip("=")


def resolved(paths: Iterable[str]) -> list[str]:
    """Spell each path in one way, without following a link that is itself the file."""
    real = functools.cache(os.path.realpath)
    return [os.path.join(real(folder), name) for folder, name in map(os.path.split, paths)]


def files_under(folder: str) -> list[str]:
    """Return the files and the links under a folder. No link is followed."""
    found = (os.path.join(at, n) for at, inner, names in os.walk(folder) for n in (*inner, *names))
    return list(filter(is_file, found))


def bytecode_of(paths: Iterable[str]) -> list[str]:
    """Return what Python has compiled from these files, whether or not an installer knows."""
    sources = {path for path in paths if path.endswith(".py")}
    return [
        os.path.join(folder, "__pycache__", name)
        for folder in {os.path.dirname(path) for path in sources}
        for name in names_in(os.path.join(folder, "__pycache__"))
        if name.endswith(".pyc") and os.path.join(folder, name.partition(".")[0] + ".py") in sources
    ]


def folders_above(paths: Iterable[str], sites: Iterable[str]) -> set[str]:
    """Return the folders that lie between these files and their site."""
    inside = tuple(os.path.join(site, "") for site in sites)
    found: set[str] = set()
    for path in paths:
        while (path := os.path.dirname(path)).startswith(inside) and path not in found:
            found.add(path)
    return found


def remove_empty(folders: Iterable[str]) -> None:
    for folder in sorted(set(folders), key=len, reverse=True):
        try:
            os.rmdir(folder)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EIO):  # The next run can try these again.
                raise


def copy(source: str, destination: str) -> None:
    """Copy a file or a link with its mode and times. The copy appears whole or not at all."""
    part = destination + _PART
    if os.path.lexists(part):
        os.unlink(part)
    if os.path.islink(source):
        os.symlink(os.readlink(source), part)
    else:
        with open(source, "rb") as old, open(part, "xb") as new:
            shutil.copyfileobj(old, new)
            new.flush()
            os.fsync(new.fileno())
    shutil.copystat(source, part, follow_symlinks=False)
    os.replace(part, destination)


def link(source: str, destination: str) -> None:
    """Give a file a second name, or copy it where the file systems do not allow that."""
    if not os.path.islink(source):
        with contextlib.suppress(OSError):
            os.link(source, destination)
            return
    copy(source, destination)


def move(source: str, destination: str) -> None:
    """Move a file over whatever has that name, which is never written to, even on another disk."""
    os.makedirs(os.path.dirname(destination), exist_ok=True)
    try:
        os.replace(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(source, destination)
        os.unlink(source)


def saved_as(folder: str, prefix: str, path: str) -> str:
    """Return where one of the environment's files goes in a folder of saved ones."""
    return os.path.join(folder, os.path.splitdrive(path.removeprefix(prefix))[1].lstrip(os.sep))


# The way back.


def end_writers(token: str) -> bool:
    """Kill whatever bears this mark, wait until it is gone, and return whether there was any."""
    found = False
    if sys.platform == "linux":
        mark = f"{MARK}={token}".encode()
        deadline = time.monotonic() + _SECONDS_TO_DIE
        while writers := [pid for pid in names_in("/proc") if _is_marked(pid, mark)]:
            if time.monotonic() > deadline:
                raise OSError(f"its installer, process {writers[0]}, still runs and does not end")
            for pid in writers:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            found = True
            time.sleep(0.05)
    return found


def _is_marked(pid: str, mark: bytes) -> bool:
    if not pid.isdecimal() or int(pid) == os.getpid():
        return False
    try:
        with open(f"/proc/{pid}/environ", "rb") as variables:
            return mark in variables.read().split(b"\0")
    except OSError:
        return False


class Kept(NamedTuple):
    copy: str
    owner: str
    stamp: Stamp
    digest: str

    def is_at(self, path: str) -> bool:
        """Return whether the file at this path is the one that was kept."""
        if self.digest:
            return is_file(path) and digest(path) == self.digest
        return has_stamp(path, self.stamp)


class Survey:
    """A record beside its environment as that is now: which files are whose."""

    def __init__(self, home: str, *, is_our_run: bool = False) -> None:
        """Read a record, and sort the files. With `is_our_run`, this process made the change."""
        self.is_our_run = is_our_run
        self.home, self.prefix, self.record = home, prefix_of(home), read(home)
        digests = self.record.digests
        self.kept = {
            self.path(path): Kept(os.path.join(home, KEPT, str(n)), owner, stamp, digests[n])
            for n, (path, owner, *stamp) in enumerate(self.record.kept)
        }
        self.new = {self.path(path): stamp for path, stamp in self.record.placed.items()}
        for name in filter(os.path.exists, (os.path.join(home, n) for n in (AFTER, UNDOING))):
            self.new.update((self.path(path), stamp) for path, stamp in read_json(name).items())
        stamps = (*self.new.values(), *self.record.marks.values())
        if not all(map(_is_stamp, (*stamps, *(kept.stamp for kept in self.kept.values())))):
            raise ValueError("it is damaged: it holds a size or a time that no file can have")
        self.created = set(map(self.path, self.record.created))
        if (history := self.path(_HISTORY)) in self.kept and self._is_condas_work_ours():
            self.new.setdefault(history, stamp(history))
        self.arrivals: set[str] = set()  # The packages that someone else has installed since.
        self.claimed: set[str] = set()  # Their files.
        for site, before in self.record.sites.items():
            for name in metadata_in(self.path(site)):
                self._sort(os.path.join(site, name), name in before)
        # The changed packages that someone else has replaced since.
        self.superseded = self.arrivals & {name for name, _, _ in self.record.changes}

    def path(self, recorded: str) -> str:
        return os.path.join(self.prefix, recorded)

    def _sort(self, entry: str, was_there: bool) -> None:
        """Find out who installed a package, and note its files unless it was there before."""
        metadata = self.path(entry)
        mark = resolved([mark_of(metadata)])[0]
        if not is_file(mark) or has_stamp(mark, self.record.marks.get(entry)):
            return
        if mark in self.kept and has_stamp(mark, self.kept[mark].stamp):
            return
        is_foreseen = mark in self.kept or mark in self.created
        if self.record.format == 1 and not is_foreseen and (was_there or not listed_by(metadata)):
            return
        files = resolved([*listed_by(metadata), *files_under(metadata)])
        if has_stamp(mark, self.new.get(mark)) or (
            is_foreseen
            and mark not in self.new
            and (self.is_our_run or self._may_be_ours(metadata))
        ):
            self._adopt(files, mark)
        else:
            self.claimed.update(files)
            inner = (part for path in files if "-info" in path for part in path.split(os.sep)[-2:])
            provided = [n for n in inner if n.endswith("-info")] if mark.endswith(".json") else []
            self.arrivals.update(release_of(name)[0] for name in (metadata, *provided))

    def _may_be_ours(self, metadata: str) -> bool:
        """Judge metadata that has no stamp, as an installer was cut short that wrote in place."""
        if self.record.format == 1:
            return release_of(metadata) in {(name, new) for name, _, new in self.record.changes}
        if not metadata.endswith(".json"):  # Of today's installers, only conda writes in place.
            return _bytes_of(os.path.join(metadata, "INSTALLER")).strip() not in (b"pip", b"uv")
        return self._is_condas_work_ours()

    def _is_condas_work_ours(self) -> bool:
        """Return whether conda's history shows no command since the record but the change's own."""
        history = self.path(_HISTORY)
        start = self.kept[history].stamp[0] if history in self.kept else 0
        commands = re.findall(rb"(?m)^# cmd:.*", _bytes_of(history)[start:])
        return all(CONDA_LISTING.encode() in command for command in commands)

    def _adopt(self, files: list[str], mark: str) -> None:
        """Take as the change's own what its installer listed, and nobody has written since."""
        if self.record.format == 1:  # It did not foresee what an installer adds to a wheel.
            sites = {self.path(site): names for site, names in self.record.sites.items()}
            before = (os.path.join(site, name) for site, names in sites.items() for name in names)
            others = (listed_by(one) for one in before if one != os.path.dirname(mark))
            known = {*self.kept, *resolved(itertools.chain.from_iterable(others))}
            roots = tuple(folder + os.sep for folder in (self.prefix, *sites))
            self.created.update(p for p in files if p not in known and p.startswith(roots))
        for path in files:
            if path not in self.new and (now := stamp(path)) and now[1] <= stamp(mark)[1]:
                self.new[path] = now

    def has_to_stay(self) -> bool:
        """Return whether an interrupted change is whole, and has had packages installed on top.

        Those may need it, so it is left for an undo, which checks that.
        """
        is_whole = self.record.format > 1 and os.path.exists(os.path.join(self.home, AFTER))
        return is_whole and bool(self.arrivals) and len(self.superseded) < len(self.record.changes)

    def reachable(self, paths: Iterable[str]) -> list[str]:
        """Return those that do not lie behind a link which the change itself replaces.

        What is behind it has the same names as the change's files, but is not the change's.
        """
        links = filter(os.path.islink, (*self.kept, *self.created))
        behind = tuple(path + os.sep for path in links if not os.path.isfile(path))
        return [path for path in paths if not path.startswith(behind)]

    def unclaimed(self, paths: Iterable[str]) -> list[str]:
        """Return the reachable ones that no package which was installed since has taken over."""
        paths = self.reachable(paths)
        return [paths[n] for n, real in enumerate(resolved(paths)) if real not in self.claimed]


def _bytes_of(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read()


def _is_same(path: str, other: str) -> bool:
    """Return whether these are two names of one file, or two links to the same place."""
    if os.path.islink(path) and os.path.islink(other):
        return os.readlink(path) == os.readlink(other)
    return os.path.samestat(os.lstat(path), os.lstat(other))


class Outcome(NamedTuple):
    superseded: set[str]  # The packages that someone else has replaced, which stay as they are.
    stays: bool = False  # The change is whole and others rest on it, so nothing was put back.
    saved: str | None = None  # The folder that now holds the user's files that were in the way.


def recover(home: str) -> Outcome:
    """Roll back the pending record of a run that was killed, unless its change has to stay."""
    end_writers(read(home).token)
    if (survey := Survey(home)).has_to_stay():
        commit(home)
        return Outcome(survey.superseded, stays=True)
    return roll_back(home)


def roll_back(home: str, *, is_our_run: bool = False) -> Outcome:
    """Put back what a pending record kept, compare it, and discard the record.

    It may be run any number of times.
    """
    end_writers(read(home).token)
    if os.path.exists(os.path.join(home, AFTER)):
        os.rename(os.path.join(home, AFTER), os.path.join(home, UNDOING))
    survey = Survey(home, is_our_run=is_our_run)
    saved = os.path.join(os.path.dirname(home), SAVED, survey.record.token[:12])
    _clear(survey, saved)
    wanted = survey.unclaimed(
        path for path, kept in survey.kept.items() if kept.owner not in survey.superseded
    )
    _put_back(survey, wanted, saved)
    different = [path for path in wanted if not survey.kept[path].is_at(path)]
    different += filter(is_file, survey.unclaimed(survey.created))
    if different := sorted(path for path in different if not path.endswith(".pyc")):
        more = f" and {len(different) - 1} more" if different[1:] else ""
        raise DifferentError(f"these files differ from what was recorded: {different[0]}{more}")
    discard(home)
    return Outcome(survey.superseded, saved=saved if os.path.isdir(saved) else None)


def _clear(survey: Survey, saved: str) -> None:
    """Remove the change's own files, and set aside whatever else has taken their place."""
    paths = {*survey.kept, *survey.created}
    paths.update(bytecode_of(paths))
    new_folders = survey.reachable(map(survey.path, survey.record.new_folders))
    # A stray file would keep a metadata folder, and so the package's name, alive.
    paths.update(f for at in new_folders if at.endswith(".dist-info") for f in files_under(at))
    for part in filter(is_file, survey.reachable(path + _PART for path in paths)):
        os.unlink(part)
    removed = []
    # The lists go last, since they tell a second attempt whose the other files are.
    for path in sorted(survey.unclaimed(paths), key=lambda p: p.endswith(("RECORD", ".json"))):
        kept = survey.kept.get(path)
        if not is_file(path):
            continue
        is_old = kept is not None and has_stamp(path, kept.stamp) and not os.path.isdir(path)
        is_known = is_old or has_stamp(path, survey.new.get(path)) or path.endswith(".pyc")
        if kept and kept.owner in survey.superseded:
            if not is_known:
                continue
        elif kept and (not is_file(kept.copy) or _is_same(path, kept.copy)):
            continue
        elif not is_known and (path in survey.new or not survey.is_our_run):
            _set_aside(path, saved, survey.prefix)
            continue
        os.unlink(path)
        removed.append(path)
    sites = [os.path.realpath(survey.path(site)) for site in survey.record.sites]
    # An empty folder of a copy that is not coming back would still be imported or listed.
    removed += (path for path, kept in survey.kept.items() if kept.owner in survey.superseded)
    remove_empty([*new_folders, *folders_above(removed, sites)])


def _set_aside(path: str, saved: str, prefix: str) -> None:
    first = saved_as(saved, prefix, path)
    names = itertools.chain([first], (f"{first}.{number}" for number in itertools.count(2)))
    move(path, next(itertools.filterfalse(os.path.lexists, names)))


def _put_back(survey: Survey, paths: list[str], saved: str) -> None:
    """Link the kept files into place. The record keeps them too, until they have been compared."""
    folders = {} if survey.superseded else survey.record.old_folders
    for path in in_order_of_arrival(paths):
        if os.path.isdir(path) and not os.path.islink(path):
            for inner in files_under(path):
                _set_aside(inner, saved, survey.prefix)
            shutil.rmtree(path)
        if not os.path.lexists(path) and is_file(survey.kept[path].copy):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            link(survey.kept[path].copy, path)
    for folder, mode in folders.items():
        os.makedirs(survey.path(folder), exist_ok=True)
        if os.stat(survey.path(folder)).st_mode != mode:
            os.chmod(survey.path(folder), mode)


def _main() -> None:
    journal = os.path.dirname(os.path.realpath(__file__))
    pending = os.path.join(journal, PENDING)
    try:
        with open(os.path.join(journal, LOCK), "a", encoding="utf-8") as lock:
            if sys.platform != "win32":
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.isdir(pending):
                print("No change was interrupted.")
                return
            outcome = recover(pending)
    except (OSError, ValueError) as error:
        sys.exit(f"{pending}: {error}")
    if outcome.stays:
        print("The interrupted change stays, since packages have been installed on top of it.")
    else:
        print("Rolled back the interrupted change.")
    for name in sorted(outcome.superseded):
        print(f"The {name} that has been installed since stays.")
    if outcome.saved:
        print(f"Files that were written since are in {outcome.saved}")


if __name__ == "__main__":
    _main()
