"""Changing an environment so that, whatever happens, the change is whole or can be taken back."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Repair
from abicheck.index.installer import StepFailed
from abicheck.knowledge.installers import STORES
from abicheck.machine.runtime import Python, Runtime
from abicheck.packages.distribution import canonical
from abicheck.repair.packages import (
    edits,
    footprint,
    journal,
    places,
    rehearsal,
    restore,
    staging,
    undo_rows,
)
from abicheck.repair.packages.model import Change, Say
from abicheck.system import folders, shell, users
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import is_within
from abicheck.system.text import listed

_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
_SYSTEM_TREES = ("/opt/rh", *STORES)
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

# For each journal and thread that holds its lock, what was rolled back when it was taken.
_held: dict[tuple[str, int], list[Repair]] = {}


def why_unchangeable(runtime: Runtime) -> str | None:
    """Return why this environment must be left as it is, to follow the name of its Python."""
    python = runtime.python
    root = places.root_of(python)
    reason = None
    if python.prefix == python.base_prefix and not python.is_conda:
        if python.externally_managed:
            reason = "is externally managed, so its packages are another tool's to change"
        elif root in _SYSTEM_PREFIXES or any(is_within(root, t) for t in _SYSTEM_TREES):
            reason = "is the system's Python, whose packages other programs depend on"
    for folder in (root, *places.own_sites(python), places.journal_of(python)):
        if not reason and os.path.exists(folder) and not os.access(folder, os.W_OK | os.X_OK):
            reason = f"cannot be changed, since you cannot write to {folder}"
    return reason


def require_settled(runtime: Runtime, dry_run: bool) -> None:
    """Refuse a dry run where a change has not ended, since only a real run may roll it back."""
    if dry_run and is_interrupted(runtime):
        raise AbicheckError(
            "a change of these packages is under way or was cut short; "
            "`repair --packages` without --dry-run rolls it back first"
        )


def require_changeable(runtime: Runtime) -> None:
    python = runtime.python
    if reason := why_unchangeable(runtime):
        names = (f"overlay{number or ''}" for number in itertools.count())
        overlay = next(itertools.filterfalse(os.path.lexists, names))
        own = os.path.join(overlay, "Scripts" if os.name == "nt" else "bin", "python")
        raise AbicheckError(
            f"{python.executable} {reason}. Make an environment of your own that sees its packages "
            f"with `{_command_for_overlay(python, overlay)}`. Then repair that one, with "
            f"`--python {own}`, and run your program with that Python"
        )


def _command_for_overlay(python: Python, folder: str) -> str:
    """Return the command that makes an empty environment which sees this one's packages.

    A virtual environment that is made from another inherits only from the base of both.
    """
    if python.prefix == python.base_prefix:
        options = ("--without-pip", "--system-site-packages")
        return shell.command(python.executable, "-m", "venv", *options, folder)
    site = os.path.relpath(places.own_sites(python)[0], places.root_of(python))
    additions = "".join(f"; site.addsitedir({json.dumps(at)})" for at in python.site_folders)
    path, line = json.dumps(f"{folder}/{site}/below.pth"), json.dumps(f"import site{additions}")
    make = f'import venv; venv.create("{folder}", symlinks={os.name != "nt"})'
    return shell.command(python.executable, "-c", f'{make}; open({path}, "w").write({line})')


def is_interrupted(runtime: Runtime) -> bool:
    """Return whether a change is under way or was cut short, without writing anything."""
    return os.path.isdir(os.path.join(places.journal_of(runtime.python), restore.PENDING))


def users_of(runtime: Runtime) -> list[str]:
    """Name the other processes that are using the environment, as in "python (pid 12)"."""
    python = runtime.python
    inside = [python.prefix, os.path.dirname(python.executable), *places.own_sites(python)]
    return users.users_of(set(map(os.path.realpath, inside)))


@contextlib.contextmanager
def exclusive(runtime: Runtime, say: Say) -> Iterator[list[Repair]]:
    """Hold the environment's lock, and first deal with any change that was interrupted.

    If that yields rows, the packages may no longer be those that `runtime` was read from.
    """
    root = places.journal_of(runtime.python)
    key = (root, threading.get_ident())
    if key in _held:
        yield []
        return
    with contextlib.suppress(FileExistsError):
        os.mkdir(root)
    waiting = f"Waiting for another abicheck that is changing {runtime.python.prefix}"
    with folders.locked(os.path.join(root, restore.LOCK), lambda: say(waiting)):
        rows = []
        if is_interrupted(runtime):
            _name_users(runtime, say)
            say("dealing with a change that was interrupted")
            rows = _go_back(root, restore.recover, "was interrupted, and is rolled back")
            undo_rows.tell(rows, say)
        if os.path.isdir(os.path.join(root, restore.SCRATCH)):
            restore.end_writers(folders.key(root))  # A killed run's installer may still be staging.
        for name in (restore.DRAFT, restore.DISCARDED, restore.SCRATCH):
            shutil.rmtree(os.path.join(root, name), ignore_errors=True)
        _held[key] = rows
        try:
            yield list(rows)
        finally:
            del _held[key]


def apply(
    scene: Scene,
    changes: Sequence[Change],
    install: Callable[[], None],
    verify: Callable[[], str | None],
    say: Say,
    also_touched: Iterable[str] = (),
) -> list[Finding]:
    """Carry out the changes, and return what the user must know of their own files.

    StepFailed means that the environment is as it was, which has been checked. When `install` is
    called, the changes' wheels are staged, and the old copies are gone, apart from conda's own. So
    a removal needs no installer.
    """
    root = places.journal_of(scene.runtime.python)
    pending = os.path.join(root, restore.PENDING)
    with exclusive(scene.runtime, say) as recovered, _handling(_ENDING_SIGNALS, _leave):
        if recovered:
            raise AbicheckError("an interrupted change had to be dealt with first; run this again")
        scripts = undo_rows.link_scripts(also_touched := list(also_touched))
        try:
            touched, findings = _prepare(scene, changes, also_touched, say)
            record = journal.begin(scene.runtime.python, changes, touched)
            say("installing")
            with _marking_children(record.token):
                _take_out(scene.runtime.python, touched)
                install()
            journal.note_installed(pending, record)
            say("verifying")
            if reason := verify():
                raise StepFailed(reason)
            restore.commit(pending)
        except BaseException as error:
            shutil.rmtree(os.path.join(root, restore.SCRATCH), ignore_errors=True)
            if is_interrupted(scene.runtime):
                _give_up(root, error, say)
            if isinstance(error, OSError):
                raise StepFailed(f"{error}; the environment is as it was") from error
            raise
        shutil.rmtree(os.path.join(root, restore.SCRATCH), ignore_errors=True)
        with contextlib.suppress(OSError):  # The change is made, and the next one prunes again.
            journal.prune(root)
    return findings + ([Finding("packaging/file-changed", scripts, "warning")] if scripts else [])


def _prepare(
    scene: Scene, changes: Sequence[Change], also_touched: list[str], say: Say
) -> tuple[footprint.Footprint, list[Finding]]:
    """Do all that comes before the record, and changes nothing in the environment."""
    python = scene.runtime.python
    root = places.journal_of(python)
    footprint.require_replaceable(scene, changes)
    _name_users(scene.runtime, say)
    say("unpacking, and keeping what will be replaced")
    files = (change.file for change in changes if change.file)
    with _marking_children(folders.key(root)):
        staged = staging.stage(scene, [file for file in files if file.endswith(".whl")])
    staged |= _with_origins(scene, changes, staged)
    touched = footprint.measure(scene, changes, staged, also_touched)
    findings = edits.save(root, changes, touched)
    if findings:
        say(f"saving what you changed among those files in {os.path.join(root, restore.SAVED)}")
    if os.path.realpath(sys.prefix) == places.root_of(python):
        rescue = shell.command(python.executable, os.path.join(root, "restore.py"))
        say(f"If this is cut short and abicheck no longer starts, run: {rescue}")
    return touched, findings


def _with_origins(
    scene: Scene, changes: Sequence[Change], staged: Mapping[str, str]
) -> dict[str, str]:
    """Stage the direct_url.json of each package that is rebuilt from where it came from.

    Without its origin, a private package would next be looked for on an index.
    """
    origins = {
        old.name: os.path.join(old.folder, "direct_url.json")
        for change in changes
        for old in places.installed(scene, canonical(change.name))
        if change.kind == "build" and old.direct_url
    }
    added = {}
    for path, listing in staged.items():
        folder, name = os.path.split(path)
        if name == "RECORD" and (origin := origins.get(restore.release_of(folder)[0])):
            copy = os.path.join(os.path.dirname(listing), "direct_url.json")
            added[os.path.join(folder, "direct_url.json")] = shutil.copyfile(origin, copy)
            with open(listing, "a", encoding="utf-8") as file:
                file.write(f"{os.path.basename(folder)}/direct_url.json,,\n")
    return added


def _take_out(python: Python, touched: footprint.Footprint) -> None:
    sites = [os.path.realpath(site) for site in places.own_sites(python)]
    paths = restore.in_order_of_arrival(touched.owners.keys() - touched.staying)[::-1]
    for count, path in enumerate(paths, 1):
        os.unlink(path)
        # An empty folder would still pass for a package's metadata, or import as a namespace.
        if path.endswith(os.sep + "RECORD") or count == len(paths):
            restore.remove_empty(restore.folders_above(paths[:count], sites))


def _give_up(root: str, error: BaseException, say: Say) -> None:
    """Roll back the change that this process has begun. Raise unless all is then as it was."""
    with contextlib.suppress(OSError):  # The terminal may be what has gone.
        say("rolling back")
    failure = f"the repair failed ({str(error) or type(error).__name__})"
    try:
        rows = _go_back(root, partial(restore.roll_back, is_our_run=True), "is rolled back")
    except AbicheckError as second:
        raise AbicheckError(f"{failure}, and {second}") from error
    if remarks := undo_rows.remarks(rows):
        raise AbicheckError(f"{failure}, and is rolled back. {'. '.join(remarks)}") from error


def undo(scene: Scene, dry_run: bool, say: Say) -> list[Repair]:
    """Put back what the latest change replaced. No rows means that there is nothing to undo."""
    runtime = scene.runtime
    root = places.journal_of(runtime.python)
    pending = os.path.join(root, restore.PENDING)
    if not os.path.isdir(root):
        return []
    if dry_run and is_interrupted(runtime):
        with _naming(pending):
            survey = restore.Survey(pending)
        outcome = restore.Outcome(survey.superseded, survey.has_to_stay())
        rows = undo_rows.rows_for(
            survey.record, outcome, "planned", "was interrupted, and would be undone"
        )
        return undo_rows.tell(rows, say)
    with contextlib.ExitStack() as stack:
        recovered: list[Repair] = [] if dry_run else stack.enter_context(exclusive(runtime, say))
        # The interrupted change or undo was the latest, so the one before it stays.
        if _held.get((root, threading.get_ident())) or not restore.records(root):
            return recovered
        home = restore.records(root)[0]
        with _naming(home):
            survey = restore.Survey(home)
            obstacle = journal.why_not_undoable(survey)
        if obstacle := obstacle or _what_would_break(scene, survey, dry_run, say):
            raise AbicheckError(f"cannot undo the latest repair: {obstacle}; nothing was changed")
        _name_users(runtime, say)
        if dry_run:
            rows = undo_rows.rows_for(
                survey.record, restore.Outcome(set()), "planned", "would be undone"
            )
            return undo_rows.tell(rows, say)
        say("putting back what was replaced")
        os.rename(home, pending)
        return undo_rows.tell(_go_back(root, restore.roll_back, "is undone"), say)


def _what_would_break(scene: Scene, survey: restore.Survey, dry_run: bool, say: Say) -> str | None:
    newer = journal.installed_since(scene.runtime.python, survey)
    if not newer:
        return None
    # Beside the journal, files are linked and not copied. A dry run writes nothing there.
    scratch = None if dry_run else os.path.join(os.path.dirname(survey.home), restore.SCRATCH)
    try:
        if scratch:
            os.makedirs(scratch, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=folders.TEMPORARY_PREFIX, dir=scratch) as folder:
            reason = rehearsal.what_would_break(scene, survey, newer, folder, say)
    except OSError as error:
        return f"what was installed since could not be tried with the old packages: {error}"
    return reason and f"it would break what has been installed since. {reason}"


def _name_users(runtime: Runtime, say: Say) -> None:
    if found := users_of(runtime):
        say(f"This environment is in use by {listed(found, 20)}, which may fail until restarted")


def _go_back(root: str, way: Callable[[str], restore.Outcome], ending: str) -> list[Repair]:
    pending = os.path.join(root, restore.PENDING)
    with _handling([signal.SIGINT, *_ENDING_SIGNALS], signal.SIG_IGN), _naming(pending):
        record = restore.read(pending)
        try:
            return undo_rows.rows_for(record, way(pending), "done", ending)
        except restore.DifferentError as error:
            raise AbicheckError(
                f"the packages are not as they were, since {error}. The record stays in {pending}. "
                "Delete that folder to accept them as they are, or reinstall their packages and "
                "run `abicheck repair --packages --undo`"
            ) from error
        except OSError as error:
            raise AbicheckError(
                f"could not finish putting the packages back: {error}. Nothing is lost: once that "
                "is mended, `abicheck repair --packages --undo` finishes it"
            ) from error


@contextlib.contextmanager
def _naming(home: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise AbicheckError(
            f"{home}: this record cannot be used, since {error}. Deleting that folder gives up "
            "the files that it keeps"
        ) from None


@contextlib.contextmanager
def _marking_children(token: str) -> Iterator[None]:
    """Let a rollback find the installer, even one that has outlived this process."""
    os.environ[restore.MARK] = token
    try:
        yield
    finally:
        del os.environ[restore.MARK]


def _leave(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)


@contextlib.contextmanager
def _handling(numbers: Iterable[int], handler: Any) -> Iterator[None]:
    """Handle these signals for a while. One that is ignored, as under nohup, stays ignored."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
