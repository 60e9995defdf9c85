"""Remembering which packages a job last passed with, so that a later failure can be set against it.

A pass is a small file in abicheck's cache, with a line for each package. Its name is a checksum of
the environment's path and one of the job, so nothing of the command line is kept.
"""

from __future__ import annotations

import binascii
import contextlib
import os
import re

from .variables import cache_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

ANY_JOB = "latest"  # Under this name, each environment has its latest pass of any job.
MOST_FILES = 256
_METADATA = r"([^-\s]+)-([^-\s]+)(?:-.*)?\.(?:dist|egg)-info"


def installed_in(sites: Iterable[str]) -> dict[str, str]:
    """Return each package's version, from the names of its metadata alone, which is quick."""
    versions: dict[str, str] = {}
    for site in sites:
        with contextlib.suppress(OSError, ValueError):
            names = (name for name in os.listdir(site) if name.endswith("-info"))
            for found in filter(None, map(re.compile(_METADATA).fullmatch, sorted(names))):
                versions.setdefault(re.sub(r"[_.]+", "-", found[1].lower()), found[2])
    return versions


def name_of(words: Sequence[str]) -> str:
    """Return a command's name in the store: its program and what that runs, but not its options."""
    program = os.path.basename(words[0])
    parts = ["python" if program.startswith("python") else program]
    for before, word in zip(["", *words], words):
        if before in ("-c", "-m"):
            parts.append(word)
        elif word.endswith((".py", ".sh")) and not word.startswith("-"):
            with contextlib.suppress(OSError):  # The current folder may be gone.
                parts.append(os.path.abspath(word))
    subcommand = [word for word in words[1:2] if not parts[1:] and not word.startswith("-")]
    return _checksum("\0".join(parts + subcommand))


def remember(prefix: str, sites: Iterable[str], words: Sequence[str]) -> None:
    """Note that this command has passed with what is installed now."""
    write(prefix, name_of(words), installed_in(sites))


def read(prefix: str, words: Sequence[str]) -> dict[str, str]:
    """Return the packages of this command's last pass, or else of any job's in this environment."""
    return packages_of(prefix, name_of(words)) or packages_of(prefix, ANY_JOB)


def write(prefix: str, job: str, packages: Mapping[str, str]) -> None:
    """Store a job's pass, which is also its environment's latest. A failure is harmless."""
    text = os.fsencode("".join(f"{name} {version}\n" for name, version in packages.items()))
    draft = cache_folder("passes", f"draft-{os.urandom(8).hex()}")
    with contextlib.suppress(OSError):
        os.makedirs(cache_folder(), mode=0o700, exist_ok=True)
        os.makedirs(os.path.dirname(draft), mode=0o700, exist_ok=True)
        try:
            for name in (job, ANY_JOB):
                with open(draft, "wb") as file:
                    file.write(text)
                os.replace(draft, _path(prefix, name))
        except OSError:
            os.unlink(draft)
        _remove_the_oldest(os.path.dirname(draft))


def packages_of(prefix: str, job: str) -> dict[str, str]:
    """Return the packages of a job's last pass, and none if its file is missing or damaged."""
    try:
        with open(_path(prefix, job), encoding="utf-8") as file:
            lines = file.read().split("\n")[:-1]
        return {name: version for name, version in map(str.split, lines)}  # noqa: C416
    except (OSError, ValueError):
        return {}


def _remove_the_oldest(folder: str) -> None:
    """Keep the store small. A quarter goes at once, so that few jobs have to look at each file."""
    paths = [os.path.join(folder, name) for name in os.listdir(folder)]
    if len(paths) > MOST_FILES:
        for path in sorted(paths, key=os.path.getmtime)[: len(paths) - MOST_FILES * 3 // 4]:
            os.unlink(path)


def _path(prefix: str, job: str) -> str:
    return cache_folder("passes", f"{_checksum(os.path.realpath(prefix))}-{job}")


def _checksum(text: str) -> str:
    return f"{binascii.crc32(os.fsencode(text)):08x}"  # hashlib takes milliseconds to import.
