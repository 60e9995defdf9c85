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
    seen: set[tuple[int, int]] = set()
    pending = deque(roots)
    while pending:
        folder = pending.popleft()
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                found.folders.append(folder)
                with os.scandir(folder) as entries:
                    _sort_out(folder, entries, found, pending)
        except OSError as error:
            found.unreadable.append((folder, error.strerror or str(error)))
    found.binaries.sort()
    found.build_folders.sort()
    return found


def _sort_out(
    folder: str, entries: Iterable[os.DirEntry[str]], found: Found, pending: deque[str]
) -> None:
    for entry in entries:
        name = entry.name
        if entry.is_dir(follow_symlinks=False):
            if is_own(name, entry.path):
                found.with_own_folder.append(folder)
            elif name not in _SKIPPED_FOLDERS:
                pending.appendleft(entry.path)
        elif entry.is_symlink() and os.path.isdir(entry.path):
            if not is_within(os.path.realpath(folder), os.path.realpath(entry.path)):
                pending.append(entry.path)  # a link upwards would lead out of what was asked for
        elif name.endswith((".h", ".py")):
            continue  # nine files in ten; this halves the time of a walk
        elif name == "build.ninja":
            found.build_folders.append(folder)
        elif is_binary_name(name):
            found.binaries.append(entry.path)
