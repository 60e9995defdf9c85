"""The records that the parts of a cure pass to each other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from abicheck.system.errors import AbicheckError

Say = Callable[[str], None]  # Shows a line of progress.


class Release(NamedTuple):
    """The file that the user's index offers this interpreter for one version of a package."""

    name: str  # In canonical form.
    version: str
    filename: str
    url: str  # It holds no credential, so it may be shown.
    is_wheel: bool
    size: int | None = None
    sha256: str | None = None


class Change(NamedTuple):
    """One distribution's step in a plan. `old` equals `new` for a reinstall or a rebuild."""

    name: str
    old: str | None  # None: it is not installed yet.
    new: str | None  # None: it is removed.
    kind: Literal["wheel", "build", "conda"]
    why: str = ""
    size: int | None = None  # The bytes to download.
    file: str | None = None  # The package on this machine, once it is fetched or built.
    commands: tuple[str, ...] = ()  # What a user would type to do the same.


class Impossible(AbicheckError):
    """One way to a cure does not work, and the message says why. Another way still may."""
