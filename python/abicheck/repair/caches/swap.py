"""The only code that writes to a user's files. Stopped anywhere, it leaves each file whole."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from abicheck.repair.caches import journal, obstacles
from abicheck.repair.caches.journal import Record
from abicheck.system.paths import names_in

NINJA_LOG = ".ninja_log"
_STAGED = ".abicheck-staged-"

Files = Mapping[str, str | None]  # a name in the folder, and its new contents' path or None


def install(
    folder: str,
    files: Files,
    action: str,
    library: str | None,
    runtime: Mapping[str, Any],
    recheck: Callable[[], None],
) -> None:
    """Back up the files that will change, then swap them. `recheck` may raise to prevent that."""
    record = journal.write(folder, action, library, runtime, files)
    try:
        _replace(folder, files, {}, library, recheck)
    except BaseException:
        paths = {change: os.path.join(folder, change.name) for change in record.changes}
        if all(
            (journal.digest(path), journal.link_of(path)) == (change.before, change.link)
            for change, path in paths.items()
        ):
            journal.discard(record.home)
        raise
    journal.prune(record)


def changed_since(record: Record) -> str | None:
    """Return the name of a file that a later build has replaced, if there is one."""
    # ninja rewrites its records as it pleases, so only the library tells of a newer build.
    telling = [c for c in record.changes if c.name == record.library] or record.changes
    for name, before, after, _ in telling:
        if journal.digest(os.path.join(record.folder, name)) not in (before, after):
            return name
    return None


def require_restorable(record: Record) -> None:
    if changed := changed_since(record):
        raise obstacles.failed(f"{changed} has changed since the repair, so it is left alone")
    for name, before, _, _ in record.changes:
        if journal.digest(record.backup(name)) != before:
            raise obstacles.failed(f"the backup {record.backup(name)} is damaged")


def restore(record: Record, recheck: Callable[[], None]) -> None:
    require_restorable(record)
    files = {c.name: record.backup(c.name) if c.before else None for c in record.changes}
    links = {c.name: c.link for c in record.changes if c.link}
    _replace(record.folder, files, links, record.library, recheck)
    journal.discard(record.home)


def _replace(
    folder: str,
    files: Files,
    links: Mapping[str, str],
    library: str | None,
    recheck: Callable[[], None],
) -> None:
    """Stage the files, then rename each into place.

    ninja's log goes first and returns last, since without it ninja mixes no old and new objects.
    """
    staged = {name: os.path.join(folder, f"{_STAGED}{n}") for n, name in enumerate(files)}
    try:
        for name, source in files.items():
            _remove(staged[name])  # a killed undo may have left a link, which a copy would follow
            if name in links:
                os.symlink(links[name], staged[name])
            elif source:
                journal.copy_durably(source, staged[name])
        recheck()
        for name in files:
            _require_replaceable(os.path.join(folder, name))
        if NINJA_LOG in files:
            _remove(os.path.join(folder, NINJA_LOG))
        for name in sorted(files, key=lambda name: (name == NINJA_LOG, name == library)):
            if files[name] or name in links:
                os.replace(staged[name], os.path.join(folder, name))
            else:
                _remove(os.path.join(folder, name))
    finally:
        for name in names_in(folder):  # A repair that was killed may have left some too.
            if name.startswith(_STAGED):
                _remove(os.path.join(folder, name))


def _require_replaceable(path: str) -> None:
    """Raise if a process has loaded this DLL, since Windows would then refuse to replace it."""
    if sys.platform == "win32" and os.path.exists(path):
        try:
            os.close(os.open(path, os.O_RDWR))
        except PermissionError:
            message = (
                f"{path} is loaded by a running program, or read-only; close that and try again"
            )
            raise obstacles.failed(message) from None


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
