"""Refuses to judge one environment's packages by another's Python, unless the user names that."""

import os
from collections.abc import Iterable

from abicheck.machine.runtime import Python
from abicheck.system import shell
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import ancestors

_MARKS = ("pyvenv.cfg", "conda-meta")
_SITE = os.sep + "site-packages" + os.sep
_MOST_LEVELS_ABOVE_A_SITE = 3  # PREFIX/lib/python3.12/site-packages


def require_none(paths: Iterable[str], python: Python) -> None:
    """Raise an error if a path is another environment, or is among another's packages.

    Their NumPy, torch and Python are not this interpreter's, so any verdict would be a guess.
    """
    places = dict.fromkeys(
        "".join((os.path.abspath(p) + os.sep).partition(_SITE)[:2]) for p in paths
    )
    ours = set(map(os.path.realpath, (python.prefix, *python.path)))
    for place in map(os.path.normpath, places):
        is_a_site = (place + os.sep).endswith(_SITE)
        around = ancestors(place)[:_MOST_LEVELS_ABOVE_A_SITE] if is_a_site else [place]
        prefix = next(filter(_is_an_environment, around), None)
        if prefix and os.path.realpath(place) not in ours:
            raise AbicheckError(
                f"{prefix} is an environment with a Python of its own, and {python.executable} "
                f"cannot judge its packages. To check it, use {shell.command('--python', prefix)}"
            )


def _is_an_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _MARKS)
