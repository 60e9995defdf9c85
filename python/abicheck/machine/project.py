"""Finds the environment of the project that the user stands in, for an abicheck run as a tool."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Iterator

from abicheck.system.paths import ancestors, is_within

_TOOL_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")
_UVX_CACHE = r"archive-v\d+"  # uvx leaves no receipt, but keeps its environments in this folder
_PROJECT_ENVIRONMENTS = (".venv", os.path.join(".pixi", "envs", "default"))
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# Whoever can write one of these decides what runs when the environment's interpreter starts.
_READ_AT_START = (
    "pyvenv.cfg",
    "bin",
    "lib",
    "lib/python*",
    "lib/python*/site-packages",
    "lib/python*/site-packages/*.pth",
    "lib/python*/site-packages/sitecustomize*",
)


def is_tool_environment(prefix: str) -> bool:
    """Whether uvx, `uv tool` or pipx made this environment to hold one program."""
    cache = os.path.basename(os.path.dirname(os.path.realpath(prefix)))
    return bool(re.fullmatch(_UVX_CACHE, cache)) or _has_any(prefix, _TOOL_RECEIPTS)


def nearest_environment() -> str | None:
    try:
        here = os.getcwd()
    except OSError:
        return None
    folders = (here, *ancestors(here))
    candidates = [os.path.join(f, name) for f in folders for name in _PROJECT_ENVIRONMENTS]
    if named := os.environ.get("UV_PROJECT_ENVIRONMENT"):  # absolute, or from the project's root
        candidates[:0] = (os.path.join(folder, named) for folder in folders)
    return next((path for path in candidates if _has_any(path, _ENVIRONMENT_MARKS)), None)


def _has_any(folder: str, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def why_unsafe(environment: str, executable: str) -> str | None:
    """Say how someone else could decide what this interpreter runs, or return None."""
    if sys.platform == "win32":  # Modes say nothing there, but a profile is private by default.
        home = os.path.realpath(os.path.expanduser("~"))
        return None if is_within(os.path.realpath(environment), home) else "it is not in your home"
    import glob  # Every scan imports this module, and few come here.

    root = glob.escape(environment)
    inside = [path for name in _READ_AT_START for path in glob.glob(os.path.join(root, name))]
    try:
        paths = [hop for path in (environment, executable, *inside) for hop in _hops(path)]
        above = [folder for path in paths for folder in ancestors(path)]
        for path in dict.fromkeys([*paths, *above]):
            found = os.stat(path)
            if {found.st_uid, os.lstat(path).st_uid} - {0, os.geteuid()}:
                return f"another user owns {path}"
            # Others can add to a sticky folder such as /tmp, but cannot replace what is ours in it.
            is_harmless = found.st_mode & stat.S_ISVTX and path not in paths
            if _others_may_write(found) and not is_harmless:
                return f"other users may write {path}"
    except OSError as error:
        return f"{error.filename} cannot be read"
    return None


def _hops(path: str) -> Iterator[str]:
    """Yield the path and each link's target on the way to the real file."""
    os.stat(path)  # A loop of links raises here.
    yield path
    while os.path.islink(path):
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.readlink(path))
        yield path
    yield os.path.realpath(path)


def _others_may_write(found: os.stat_result) -> bool:
    if sys.platform == "win32" or not found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return False
    import grp
    import pwd

    # Many systems give each user a group of their own, and make new files writable by it.
    try:
        group, user = grp.getgrgid(found.st_gid), pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return True
    return bool(found.st_mode & stat.S_IWOTH) or {group.gr_name, *group.gr_mem} != {user}
