"""The versions that the user's constraints allow."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import urljoin

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from abicheck.index.settings import Settings
from abicheck.packages.requirement import Markers, holds

_INCLUDE = r"(?:-[cr]\s*|--(?:constraint|requirement)[\s=]+)(\S.*)"


def allowed_versions(
    settings: Settings, markers: Markers, read: Callable[[str], str]
) -> dict[str, SpecifierSet]:
    """Return the versions that are allowed of each package that the constraints name.

    `read` returns the text at a path or a URL.
    """
    allowed: dict[str, SpecifierSet] = {}
    for line in (*settings.constraints, *_lines(settings.constraint_files, read, set())):
        try:
            wanted = Requirement(re.split(r"\s--?[a-z]", line)[0])
        except InvalidRequirement:  # It is an option, or a fault that the installer will report.
            continue
        if not wanted.marker or holds(str(wanted.marker), markers):
            name = canonicalize_name(wanted.name)
            allowed[name] = allowed.get(name, SpecifierSet()) & wanted.specifier
    return allowed


def _lines(files: Iterable[str], read: Callable[[str], str], seen: set[str]) -> Iterator[str]:
    for file in files:
        if file in seen:
            continue
        seen.add(file)
        for raw in re.sub(r"\\\r?\n", "", read(file)).splitlines():
            line = re.sub(r"(^|\s)#.*", "", raw).strip()
            line = re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), line)
            if included := re.fullmatch(_INCLUDE, line):
                yield from _lines([_beside(file, included[1])], read, seen)
            elif line:
                yield line


def _beside(file: str, other: str) -> str:
    if "://" in file or "://" in other:
        return urljoin(file, other)
    return os.path.normpath(os.path.join(os.path.dirname(file), other))
