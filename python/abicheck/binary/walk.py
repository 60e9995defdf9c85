"""Finding the binaries and build folders under a folder."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from abicheck.binary import native
from abicheck.system.folders import is_own
from abicheck.system.paths import is_within

_SUFFIXES = (".so", ".pyd", ".dll", ".dylib")
_SKIPPED_FOLDERS = frozenset({"__pycache__", ".git"})
_COMMON = (".py", ".h", ".pyi", ".hpp", ".cuh", ".json")  # Nine files in ten end like this.

_Folder = tuple[str, str | None]  # Its path as it was found, and its real path if that is known.
_Listing = tuple[list[str], list[str], list[str]]  # subfolders, links, and other names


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
                _sort_out(folder, real, _listing(folder), found, pending)
            except OSError as error:
                found.unreadable.append((folder, error.strerror or str(error)))
    found.binaries.sort()
    found.build_folders.sort()
    return found


def _listing(folder: str) -> _Listing:
    if listing := native.list_folder(folder, _COMMON):
        return listing
    subfolders, links, others = [], [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                links.append(entry.name)
            elif entry.is_dir():
                subfolders.append(entry.name)
            elif not entry.name.endswith(_COMMON):
                others.append(entry.name)
    return subfolders, links, others


def _sort_out(
    folder: str, real: str, listing: _Listing, found: Found, pending: deque[_Folder]
) -> None:
    found.folders.append(folder)
    subfolders, links, others = listing
    prefix = os.path.join(folder, "")
    for name in subfolders:
        if name in _SKIPPED_FOLDERS:
            continue
        if is_own(name, prefix + name):
            found.with_own_folder.append(folder)
        else:
            pending.appendleft((prefix + name, f"{real.rstrip(os.sep)}{os.sep}{name}"))
    for name in links:
        if not os.path.isdir(prefix + name):
            others.append(name)
        # A link upwards would lead out of what was asked for.
        elif not is_within(real, target := os.path.realpath(prefix + name)):
            pending.append((prefix + name, target))
    for name in others:
        if name == "build.ninja":
            found.build_folders.append(folder)
        elif is_binary_name(name):
            found.binaries.append(prefix + name)
