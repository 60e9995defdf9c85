"""What conda's packages hold, both those that are installed and those that are only unpacked."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from abicheck.index.installer import StepFailed
from abicheck.machine.runtime import Python
from abicheck.packages.distribution import canonical
from abicheck.system.files import read_text
from abicheck.system.paths import names_in

_LARGEST_RECORD = 256 << 20
_METADATA = r"(?:^|/)site-packages/([^/-]+)(?:-[^/]*)?\.(?:dist|egg)-info(?:/|$)"


class Record(NamedTuple):
    name: str
    version: str
    build: str
    url: str
    digest: str
    size: int | None
    files: tuple[str, ...]  # Relative to the environment.

    @property
    def spec(self) -> str:
        return f"{self.name}={self.version}={self.build}"

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}-{self.build}"

    @property
    def channel(self) -> str:
        return self.url.rsplit("/", 2)[0]

    @property
    def checked_url(self) -> str:
        return f"{self.url}#{self.digest}" if self.digest else self.url

    @property
    def distributions(self) -> set[str]:
        found = (re.search(_METADATA, path) for path in self.files if "-info" in path)
        return {canonical(match[1]) for match in found if match}

    def paths(self, prefix: str) -> list[str]:
        """Return its files in an environment, with the record that lists them."""
        relative = (*self.files, f"conda-meta/{self.stem}.json")
        return [os.path.normpath(os.path.join(prefix, path)) for path in relative]


def from_json(row: Any) -> Record:
    build = row.get("build") or row["build_string"]
    digest = row.get("sha256") or row.get("md5") or ""
    files = tuple(path.replace("\\", "/") for path in row.get("files") or ())
    url = row.get("url") or ""
    return Record(row["name"], row["version"], build, url, digest, row.get("size"), files)


def _load(path: str) -> Any:
    try:
        with open(path, encoding="utf-8") as file:
            return json.load(file)
    except (OSError, RecursionError, ValueError) as error:
        raise StepFailed(f"{path} cannot be read: {error}") from None


def _read(path: str) -> Record:
    try:
        return from_json(_load(path))
    except (AttributeError, KeyError, TypeError):
        raise StepFailed(f"{path} is not the record of a conda package") from None


def installed(prefix: str) -> dict[str, Record]:
    folder = os.path.join(prefix, "conda-meta")
    paths = (os.path.join(folder, name) for name in names_in(folder) if name.endswith(".json"))
    return {record.name: record for record in map(_read, paths)}


def owns(prefix: str, metadata: str) -> bool:
    """Return whether a distribution's metadata is conda's, though it names pip or no installer.

    pip may have put the same version over conda's, but then it wrote a RECORD of another size.
    """
    folder, name = os.path.join(prefix, "conda-meta"), os.path.basename(metadata)
    listing = os.path.join(metadata, "RECORD")
    for path in (os.path.join(folder, n) for n in names_in(folder) if n.endswith(".json")):
        if f"site-packages/{name}" in (read_text(path, _LARGEST_RECORD) or ""):
            rows = _load(path).get("paths_data", {}).get("paths", ())
            sizes = [r.get("size_in_bytes") for r in rows if r["_path"].endswith(f"/{name}/RECORD")]
            return not os.path.isfile(listing) or os.path.getsize(listing) in sizes
    return False


def unpacked(folder: str, python: Python) -> Record:
    """Read a package in the cache. Its files are those that it will have in this environment."""
    record = _read(os.path.join(folder, "info", "repodata_record.json"))
    return record._replace(files=tuple(_destinations(folder, python)))


def _destinations(folder: str, python: Python) -> Iterator[str]:
    info = os.path.join(folder, "info")
    paths = [row["_path"] for row in _load(os.path.join(info, "paths.json"))["paths"]]
    if _load(os.path.join(info, "index.json")).get("noarch") != "python":
        yield from paths
        return
    # A package for any Python is moved into place, and gets its scripts and bytecode on the way.
    site = os.path.relpath(python.site_folders[0], python.prefix).replace(os.sep, "/")
    scripts, endings = ("Scripts", (".exe", "-script.py")) if os.name == "nt" else ("bin", ("",))
    tag = "cpython-" + "".join(python.version.split(".")[:2])
    for path in paths:
        top, _, rest = path.partition("/")
        placed = {"site-packages": f"{site}/{rest}", "python-scripts": f"{scripts}/{rest}"}
        yield placed.get(top, path)
        if top == "site-packages" and path.endswith(".py"):
            above, _, name = placed[top].rpartition("/")
            yield f"{above}/__pycache__/{name.removesuffix('.py')}.{tag}.pyc"
    link = os.path.join(info, "link.json")
    noarch = _load(link).get("noarch", {}) if os.path.exists(link) else {}
    for entry in noarch.get("entry_points") or ():
        yield from (f"{scripts}/{entry.partition('=')[0].strip()}{end}" for end in endings)
