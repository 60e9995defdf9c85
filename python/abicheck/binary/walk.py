"""Finding the binaries and build folders under a folder."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from abicheck.system.folders import is_own
from abicheck.system.paths import is_within

_SUFFIXES = (".so", ".pyd", ".dll", ".dylib")
_SKIPPED_FOLDERS = frozenset({"__pycache__", ".git"})
_COMMON = (".py", ".h", ".pyi", ".hpp", ".cuh", ".json")  # Nine files in ten end like this.

_Folder = tuple[str, str | None]  # Its path as it was found, and its real path if that is known.


class Found(NamedTuple):
    binaries: list[str]
    build_folders: list[str]  # those that hold a build.ninja
    unreadable: list[tuple[str, str]]  # folders, each with the reason
    with_own_folder: list[str]  # those that hold a folder of abicheck's own
    folders: list[str]  # all that were entered


def is_binary_name(name: str) -> bool:
    if name.lower().endswith(_SUFFIXES):
        return True
    version = name.partition(".so.")[2]
    return bool(version) and version.replace(".", "").isdigit()


def walk(roots: Iterable[str]) -> Found:
    """Each folder is entered once. Linked folders come last, so real names are preferred.

    abicheck's own backups and builds are left out, unless a root lies among them.
    """
    found = Found([], [], [], [], [])
    seen: set[str] = set()
    pending: deque[_Folder] = deque((root, None) for root in roots)
    while pending:
        folder, real = pending.popleft()
        # A folder's real path follows from its parent's, which spares a call for each of them.
        # On Windows it does not, because a junction passes for an ordinary folder.
        real = real if real and os.name != "nt" else os.path.realpath(folder)
        if real not in seen:
            seen.add(real)
            try:
                with os.scandir(folder) as listing:
                    found.folders.append(folder)
                    _sort_out(folder, real, listing, found, pending)
            except OSError as error:
                found.unreadable.append((folder, error.strerror or str(error)))
    found.binaries.sort()
    found.build_folders.sort()
    return found


def _sort_out(
    folder: str,
    real: str,
    entries: Iterable[os.DirEntry[str]],
    found: Found,
    pending: deque[_Folder],
) -> None:
    for entry in entries:
        name = entry.name
        is_link = entry.is_symlink()
        if not is_link and entry.is_dir():
            if is_own(name, entry.path):
                found.with_own_folder.append(folder)
            elif name not in _SKIPPED_FOLDERS:
                pending.appendleft((entry.path, f"{real.rstrip(os.sep)}{os.sep}{name}"))
        elif is_link and os.path.isdir(entry.path):
            target = os.path.realpath(entry.path)
            if not is_within(real, target):  # a link upwards would lead out of what was asked for
                pending.append((entry.path, target))
        elif name.endswith(_COMMON):
            continue
        elif name == "build.ninja":
            found.build_folders.append(folder)
        elif is_binary_name(name):
            found.binaries.append(entry.path)
