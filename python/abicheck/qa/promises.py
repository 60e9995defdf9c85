"""What a wheel's name and metadata promise."""

import os
import re
from collections.abc import Iterator
from functools import cached_property

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from abicheck.knowledge.torch_wheels import releases_in_label
from abicheck.machine.disk import Disk
from abicheck.machine.runtime import WINDOWS_TAGS, Host
from abicheck.packages.distribution import Distribution, canonical
from abicheck.packages.requirement import Requirement, evaluate
from abicheck.packages.wheel import tags_in
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import names_in

# A wheel for "any Python 3" is checked against these minor versions.
_PYTHONS = range(8, 16)
_MOST_REQUIREMENTS = 2000
_LINUX = r"(?:(?:many|musl)linux(?:\d+|_\d+_\d+)|linux)_(\w+)"


def machine_of(platform: str) -> str | None:
    linux = re.fullmatch(_LINUX, platform)
    return linux[1] if linux else WINDOWS_TAGS.get(platform)


class Promises:
    """What a wheel says about itself. `folder` holds its unpacked metadata.

    Raises AbicheckError if the name or the metadata is malformed.
    """

    def __init__(self, path: str, folder: str) -> None:
        self.path = path
        # A download may keep the + of a local version as it stood in the URL.
        base = re.sub("(?i)%2b", "+", os.path.basename(path))
        self.tags = tags_in([base.removesuffix(".whl")])
        try:
            # The local part of a version is a free label here, so packaging does not judge it.
            self.name = parse_wheel_filename(re.sub(r"\+[\w.!+]*", "", base))[0]
        except ValueError:
            self.tags = []
        if not self.tags:
            raise AbicheckError(f"{path} is not named like a wheel: NAME-VERSION-PY-ABI-OS.whl")
        # Reports show the version as it is written, which packaging would normalise.
        self.version, *build = base.split("-")[1:-3]
        self.label = f"{self.version.partition('+')[2]} {''.join(build)}".lower()
        self.platforms = list(dict.fromkeys(tag.platform for tag in self.tags))
        self.machine = machine_of(self.platforms[0])
        self.system = "win32" if self.platforms[0] in WINDOWS_TAGS else "linux"
        self.distribution = self._metadata_in(folder)
        self._requirements = list(self._parse_requirements())

    @cached_property
    def pythons(self) -> list[int]:
        """Return the minor versions of Python 3 that would install the wheel."""
        found: set[int] = set()
        for tag in self.tags:
            named = re.fullmatch(r"([a-z]{2})3(\d{1,2})", tag.interpreter)
            exact = named and named[1] != "py" and not tag.abi.startswith("abi3")
            least = int(named[2]) if named else 0
            found.update([least] if exact else (minor for minor in _PYTHONS if minor >= least))
        return sorted(found)

    @cached_property
    def torch(self) -> list[str]:
        """Return the torch releases that the name can mean. "torch210" is 2.10 or 2.1.0."""
        return releases_in_label(self.label)

    @cached_property
    def cuda(self) -> int | None:
        found = re.search(r"(?<![a-z])cu(?:da)?[._]?(1\d|[89])", f"{self.label} {self.name}")
        return int(found[1]) if found else None

    @cached_property
    def cxx11abi(self) -> bool | None:
        found = re.search(r"cxx11[._]?abi[._]?(true|false|0|1)?", self.label)
        return found[1] not in ("false", "0") if found else None

    def mentions(self, word: str) -> bool:
        return re.search(rf"(?<![a-z]){word}", f"{self.label} {self.name}") is not None

    @cached_property
    def dependencies(self) -> dict[str, Requirement]:
        """Return every dependency that applies on the wheel's platform, extras included."""
        return {
            canonical(line.parsed.name): line
            for line in self._requirements
            if any(self._applies(line, python, extras=True) for python in self.pythons)
        }

    def torch_requirements(self, python: int) -> list[Requirement]:
        """Return the requirements on torch. An extra's counts only if there is no other."""
        lines = [line for line in self._requirements if canonical(line.parsed.name) == "torch"]
        always = [line for line in lines if self._applies(line, python, extras=False)]
        return always or [line for line in lines if self._applies(line, python, extras=True)][:1]

    def _applies(self, line: Requirement, python: int, *, extras: bool) -> bool:
        marker = line.parsed.marker
        if marker is None:
            return True
        environment = Host(self.system, self.machine or "", None).markers(f"3.{python}.0")
        named = re.findall(r'extra == "([^"]*)"', str(marker)) if extras else []
        try:
            return evaluate(str(marker), environment, named)
        except (KeyError, ValueError) as error:
            raise self._error(
                f"its requirement {line.parsed} cannot be evaluated: {error}"
            ) from None

    def _error(self, what: str) -> AbicheckError:
        return AbicheckError(f"{self.path} cannot be installed: {what}")

    def _metadata_in(self, folder: str) -> Distribution:
        found = [name for name in names_in(folder) if name.endswith(".dist-info")]
        if len(found) != 1:
            raise self._error(f"it has {len(found) or 'no'} .dist-info folders with metadata")
        for file in ("METADATA", "WHEEL"):
            if not os.path.isfile(os.path.join(folder, found[0], file)):
                raise self._error(f"it has no {found[0]}/{file}")
        metadata = Distribution(os.path.join(folder, found[0]), Disk())
        for field, named, plain in (
            ("Name", self.name, canonical),
            ("Version", self.version, _public_version),
        ):
            stated = next(iter(metadata.headers(field)), "").strip()
            if not stated:
                raise self._error(f"its METADATA has no {field}")
            if plain(stated) != plain(named):
                raise self._error(
                    f"its METADATA has the {field} {stated:.200}, but its name has {named}"
                )
        return metadata

    def _parse_requirements(self) -> Iterator[Requirement]:
        lines = self.distribution.headers("Requires-Dist")
        if len(lines) > _MOST_REQUIREMENTS:
            raise self._error(f"it has more than {_MOST_REQUIREMENTS:,} requirements")
        for line in lines:
            try:
                yield Requirement(line.strip())
            except ValueError:
                raise self._error(
                    f"its Requires-Dist {line[:200]!r} is not a requirement"
                ) from None


def _public_version(version: str) -> object:
    """Drop the local part, which projects add to the file name alone and installers ignore."""
    try:
        return Version(version.partition("+")[0])
    except ValueError:  # not a version, or one with more digits than Python converts
        return version
