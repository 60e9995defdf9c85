"""Finds the project that the user stands in, and its environment. Nothing in it is run."""

import os
import re
import sys
from typing import NamedTuple

from abicheck.system.paths import ancestors, is_within, names_in

_TOOL_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")
_UVX_CACHE = r"archive-v\d+"  # uvx leaves no receipt, but keeps its environments in this folder
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_MANAGERS_FILES = ("uv.lock", "pixi.lock", "pixi.toml")


class Project(NamedTuple):
    folder: str
    environments: list[str]  # The usual one comes first. A fresh checkout has none.

    @property
    def is_managed(self) -> bool:
        """Whether uv or pixi runs its programs. They need no environment to be activated."""
        has_both = bool(self.environments) and _has_any(self.folder, ("pyproject.toml",))
        return has_both or _has_any(self.folder, _MANAGERS_FILES)

    def owns(self, path: str) -> bool:
        """Return whether a folder is one of its environments, or lies in one."""
        real = os.path.realpath(path)
        return any(is_within(real, os.path.realpath(each)) for each in self.environments)

    @property
    def runs_us(self) -> bool:
        """Whether abicheck runs in its environment, or on top of it as under `uv run --with`."""
        return any(map(self.owns, (sys.prefix, *filter(None, sys.path))))


def is_tool_environment(prefix: str) -> bool:
    """Whether uvx, `uv tool` or pipx made this environment to hold one program."""
    cache = os.path.basename(os.path.dirname(os.path.realpath(prefix)))
    return bool(re.fullmatch(_UVX_CACHE, cache)) or _has_any(prefix, _TOOL_RECEIPTS)


def nearest() -> Project | None:
    """Return the nearest folder, here or above, that has an environment or a manager's file."""
    try:
        here = os.getcwd()
    except OSError:
        return None
    projects = (Project(folder, _environments_in(folder)) for folder in (here, *ancestors(here)))
    return next((found for found in projects if found.environments or found.is_managed), None)


def _environments_in(folder: str) -> list[str]:
    pixis = os.path.join(".pixi", "envs")
    names = sorted(names_in(os.path.join(folder, pixis)), key=lambda name: name != "default")
    places = [".venv", *(os.path.join(pixis, name) for name in names)]
    if named := os.environ.get("UV_PROJECT_ENVIRONMENT"):  # absolute, or from the project's root
        places.insert(0, named)
    paths = (os.path.join(folder, place) for place in places)
    return [path for path in paths if _has_any(path, _ENVIRONMENT_MARKS)]


def _has_any(folder: str, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)
