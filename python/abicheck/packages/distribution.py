"""Installed distributions, read from their metadata folders.

importlib.metadata would do, but its import and its parsing of every RECORD row take longer
than a whole scan.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet
from functools import cached_property, lru_cache
from urllib.parse import unquote

from abicheck.binary.walk import is_binary_name
from abicheck.findings import Owner
from abicheck.findings.needs import Package
from abicheck.machine.files import FileSystem
from abicheck.packages.records import Recorded, from_columns, holders, parse_rows
from abicheck.packages.requirement import Markers, Requirement, parse
from abicheck.system.memo import memo_on_first
from abicheck.system.paths import is_within, path_in

_METADATA_SUFFIXES = (".dist-info", ".egg-info")
_INSIDE_AN_EGG = "EGG-INFO"
_LARGEST_RECORD = 64 << 20
_NOT_IN_A_NAME = re.compile(r"[^\w.-]")


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _folder_in(place: str) -> str:
    """Return the folder in a source's row up to its last slash, which may lie in its hash."""
    return place.partition(".py,")[0].rpartition("/")[0] if ".py," in place else place


def _from_sections(text: str) -> Iterator[str]:
    """Turn an egg's requires.txt, whose headings read `[EXTRA:MARKER]`, into lines with markers."""
    condition = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            parts = (marker and f"({marker})", extra and f'extra == "{extra}"')
            condition = " and ".join(filter(None, parts))
        else:
            yield f"{line} ; {condition}" if condition else line


class Distribution:
    def __init__(self, folder: str, files: FileSystem, markers: Markers | None = None) -> None:
        """Describe a metadata folder. `markers` are those of its machine, if that is known."""
        self.folder = folder
        self._files, self._markers = files, markers or {}
        self.site, base = os.path.split(folder)
        base = os.path.basename(self.site) if base == _INSIDE_AN_EGG else base
        name, _, rest = base.rpartition(".")[0].partition("-")
        self.name = canonical(name)
        self.version = rest.partition("-")[0] or next(iter(self.headers("Version")), "")

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def as_owner(self) -> Owner:
        return Owner("distribution", self.name, self.version)

    @property
    def subject(self) -> Package:
        """This copy of the package, as a need names it."""
        return Package(self.name, self.folder)

    def _text(self, name: str) -> str:
        return self._files.text(os.path.join(self.folder, name), _LARGEST_RECORD)

    @cached_property
    def _record(self) -> str:
        """RECORD, with a line break before and after every row."""
        return f"\n{self._text('RECORD')}\n".replace("\r", "\n")

    def headers(self, name: str, file: str = "METADATA") -> list[str]:
        text = self._text(file) or self._text("PKG-INFO")
        text = text or self._files.text(self.folder)  # distutils wrote one file, and no folder.
        head = text.partition("\n\n")[0].replace("\r\n", "\n").partition("\n\n")[0]
        return re.findall(rf"(?i)\n{name}:[ \t]*(.*)", f"\n{head}")

    @memo_on_first
    def requirements_on(self, name: str) -> list[Requirement]:
        """Return its requirements on a package that hold with no extra, if they can be parsed."""
        parsed = filter(None, map(parse, self.declared.get(name, ())))
        return [requirement for requirement in parsed if requirement.applies(self._markers)]

    @cached_property
    def requires(self) -> list[str]:
        """Its requirements as lines of Requires-Dist, those for extras too."""
        lines = self.headers("Requires-Dist")
        if lines or self.folder.endswith(".dist-info"):
            return lines
        return list(_from_sections(self._text("requires.txt")))

    @cached_property
    def declared(self) -> dict[str, list[str]]:
        """The lines of `requires`, by the distribution that they name."""
        found: dict[str, list[str]] = {}
        for line in self.requires:
            found.setdefault(canonical(_NOT_IN_A_NAME.split(line, 1)[0]), []).append(line)
        return found

    @property
    def is_requested(self) -> bool:
        """Whether its installer noted that the user asked for it by name."""
        return self._files.is_file(os.path.join(self.folder, "REQUESTED"))

    @cached_property
    def installer(self) -> str:
        return self._text("INSTALLER").strip()

    def _by_path(self, lines: Iterable[str]) -> dict[str, tuple[str, str]]:
        """Map the path in each of these lines of RECORD to its hash and size."""
        return {
            path_in(self.site, name): (digest, size) for name, digest, size in parse_rows(lines)
        }

    @cached_property
    def _binary_rows(self) -> dict[str, tuple[str, str]]:
        # A search for what is rare is much faster than a look at every row.
        marks, record = (".so", ".pyd", ".dll", ".dylib"), self._record
        hits = re.finditer(f"(?:{'|'.join(map(re.escape, marks))}).*", record)
        likely = [record[record.rindex("\n", 0, hit.start()) + 1 : hit.end()] for hit in hits]
        rows = self._by_path(row for mark in marks for row in likely if mark in row)
        return {path: row for path, row in rows.items() if is_binary_name(path)}

    @cached_property
    def _source_rows(self) -> dict[str, tuple[str, str]]:
        return self._by_path(row for row in self._record.split("\n") if ".py," in row)

    @cached_property
    def binaries(self) -> list[str]:
        """The binaries that RECORD lists, some of which may be gone."""
        return list(self._binary_rows)

    def sources(self) -> list[str]:
        return list(self._source_rows)

    @cached_property
    def _source_places(self) -> set[str]:
        """The folders of its sources, as RECORD spells them."""
        return {row.rpartition("/")[0] for row in self._record.split("\n") if ".py," in row}

    def packages(self) -> list[str]:
        """Return the top-level folders in which it has sources."""
        return [place for place in self._source_places if place.isidentifier()]

    def sources_in(self, folders: AbstractSet[str]) -> list[str]:
        """Return the sources that lie directly in any of these folders.

        Few do, so each folder of the record is made into a path, and not each of its files.
        """
        near = {p for p in self._source_places if path_in(self.site, _folder_in(p)) in folders}
        rows = (row for row in self._record.split("\n") if ".py," in row) if near else ()
        return list(self._by_path(row for row in rows if row.rpartition("/")[0] in near))

    def recorded(self, path: str) -> Recorded:
        """Return what RECORD says of one of its binaries or sources."""
        rows = self._binary_rows if path in self._binary_rows else self._source_rows
        return from_columns(*rows.get(path, ()))

    def all_recorded(self) -> dict[str, Recorded]:
        """Return what RECORD says of each of its files in its site."""
        rows = self._by_path(filter(None, self._record.split("\n")))
        return {
            path: from_columns(*row) for path, row in rows.items() if is_within(path, self.site)
        }

    def lists(self, path: str) -> bool:
        """Return whether RECORD names a file, of whatever kind."""
        return f"\n{os.path.relpath(path, self.site).replace(os.sep, '/')}," in self._record

    def top_level(self) -> list[str]:
        return self._text("top_level.txt").split() or [self.name.replace("-", "_")]

    @cached_property
    def direct_url(self) -> dict[str, object]:
        """Where it was installed from, unless that was an index."""
        text = self._text("direct_url.json")
        try:
            return dict(json.loads(text)) if text else {}
        except (RecursionError, TypeError, ValueError):
            return {}

    @cached_property
    def editable_project(self) -> str | None:
        info, url = self.direct_url.get("dir_info"), self.direct_url.get("url")
        if not (isinstance(info, dict) and info.get("editable") and isinstance(url, str)):
            return None
        return unquote(url.removeprefix("file://"))

    def editable_roots(self) -> list[str]:
        """Return the folders and modules that its import hook names, without running the hook."""
        hooks = (self._files.text(p) for p in self.sources() if os.path.dirname(p) == self.site)
        named = (path for text in hooks for path in re.findall(r"""["'](/[^"'\n]+)["']""", text))
        return [path for path in dict.fromkeys(named) if path != self.editable_project]


class Site:
    """A folder that may hold installed distributions."""

    def __init__(self, folder: str, files: FileSystem, markers: Markers | None = None) -> None:
        self.names = files.names_in(folder)
        self.distributions = [
            Distribution(os.path.join(folder, name), files, markers)
            for name in self.names
            # "~orch-2.1.dist-info" is what an interrupted pip left of an earlier release.
            if (name.endswith(_METADATA_SUFFIXES) and not name.startswith("~"))
            or (name == _INSIDE_AN_EGG and folder.endswith(".egg"))
        ]
        self._folder = folder
        self._files = files

    @cached_property
    def _by_binary(self) -> dict[str, list[Distribution]]:
        found: dict[str, list[Distribution]] = {}
        for owner in self.distributions:
            for path in owner.binaries:
                found.setdefault(path, []).append(owner)
        return found

    @cached_property
    def _by_top_level(self) -> dict[str, Distribution]:
        return {name: owner for owner in self.distributions for name in owner.top_level()}

    def owner_of(self, path: str) -> Distribution | None:
        """Return a file's distribution: of several that list it, the one whose copy is there."""
        claimants = self._by_binary.get(path)
        if claimants and len(claimants) == 1:
            return claimants[0]
        top = os.path.relpath(path, self._folder).partition(os.sep)[0].partition(".")[0]
        if not claimants:
            return self._by_top_level.get(top)
        claims = {owner: owner.recorded(path) for owner in claimants}
        claimants = holders(path, claims, self._files) or claimants
        return next((owner for owner in claimants if owner.name == canonical(top)), claimants[-1])
