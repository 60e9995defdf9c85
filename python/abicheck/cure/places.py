"""Where a distribution's replacement goes, and which files a wheel puts there."""

from __future__ import annotations

import configparser
import itertools
import os
import zipfile
from typing import Literal, NamedTuple

from abicheck.cure import conda_records, restore
from abicheck.cure.model import Impossible
from abicheck.machine.runtime import Python
from abicheck.machine.scene import Scene
from abicheck.packages.distribution import Distribution
from abicheck.system.archive import open_zip
from abicheck.system.paths import is_within


class Place(NamedTuple):
    kind: Literal["environment", "user", "target"]  # The last is a folder on PYTHONPATH.
    site: str
    root: str  # Scripts, headers and data lie under it too.


def journal_of(python: Python) -> str:
    """It lies in the environment, since a hard link cannot lead to another file system."""
    return os.path.join(os.path.realpath(python.prefix), restore.FOLDER)


def own_place(python: Python) -> Place:
    sites = [folder for folder in python.site_folders if folder.endswith("-packages")]
    site = next((site for site in sites if is_within(site, python.prefix)), python.prefix)
    return Place("environment", os.path.realpath(site), os.path.realpath(python.prefix))


def place_of(python: Python, old: Distribution | None) -> Place:
    """A replacement has to land where the old copy is, or the old one may still win.

    What a virtual environment borrows from its base is not its own to change. A copy in the
    environment comes earlier on the path, and hides it.
    """
    own = own_place(python)
    if old is None or old.site in python.site_folders:
        return own
    site = os.path.realpath(old.site)
    if old.site == python.user_site:
        if python.prefix != python.base_prefix:
            return own
        depth = 2 if os.name == "nt" else 3  # BASE/Python311/... or BASE/lib/python3.11/...
        return Place("user", site, os.path.normpath(os.path.join(site, *[os.pardir] * depth)))
    # A legacy editable install has its metadata in the project, and only a link to it here.
    is_project = old.folder.endswith(".egg-info") and not restore.listed_by(old.folder)
    return own if is_project or site == own.site else Place("target", site, site)


def installed(scene: Scene, name: str) -> list[Distribution]:
    """Return the copy that wins, with any stale metadata of the same name that lies beside it."""
    for folder in scene.runtime.python.path:
        if found := [d for d in scene.installed.site(folder).distributions if d.name == name]:
            return found
    return []


def own_sites(python: Python) -> list[str]:
    """Return the environment's own folders of packages, as the interpreter spells them."""
    return [folder for folder in python.site_folders if is_within(folder, python.prefix)]


def is_own(python: Python, folder: str) -> bool:
    """Return whether a folder on the path is the environment's own site, wherever links lead."""
    return os.path.realpath(folder) in map(os.path.realpath, own_sites(python))


def obstacle(scene: Scene, name: str) -> str | None:
    """Return why a distribution cannot be replaced from within this environment, if it cannot.

    A copy that lies outside is never changed. It can only be hidden, by one that comes before it.
    """
    python, copies = scene.runtime.python, installed(scene, name)
    modules = {module for copy in copies for module in copy.top_level()} or {name.replace("-", "_")}
    for folder in itertools.takewhile(lambda entry: not is_own(python, entry), python.path):
        files = (os.path.join(folder, m + end) for m in modules for end in (".py", "/__init__.py"))
        if any(copy.site == folder for copy in copies) or any(map(os.path.isfile, files)):
            return (
                f"{name} is imported from {folder}, which is outside this environment and comes "
                f"before it. {_how_to_leave_out(python, folder)}"
            )
    for copy in copies:
        is_known = restore.listed_by(copy.folder) or is_condas(python, copy)
        if is_own(python, copy.site) and not is_known:
            return (
                f"{copy.folder} does not list the files of {name}, so they could not be put back; "
                "reinstall it with the tool that installed it"
            )
    return None


def _how_to_leave_out(python: Python, folder: str) -> str:
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if folder in map(os.path.abspath, given):
        return "Take that folder out of PYTHONPATH, and run this again"
    if python.user_site in python.path[: python.path.index(folder) + 1]:
        return "Set PYTHONNOUSERSITE=1 to leave your user site out, and run this again"
    return "Take that folder out of the .pth file or the setting that adds it, and run this again"


def is_condas(python: Python, copy: Distribution) -> bool:
    """Return whether conda installed this copy in this environment."""
    if not python.is_conda or not is_own(python, copy.site):
        return False
    return copy.installer == "conda" or conda_records.owns(python.prefix, copy.folder)


def place_for(scene: Scene, name: str) -> Place:
    return place_of(scene.runtime.python, next(iter(installed(scene, name)), None))


def contents(wheel: str, python: Python, place: Place) -> tuple[list[str], int]:
    """Return the paths that installing the wheel writes, and their size in bytes."""
    scripts = os.path.join(place.root, "Scripts" if os.name == "nt" else "bin")
    release = "python" + ".".join(python.version.split(".")[:2])
    include = ("site", release) if python.prefix != python.base_prefix else (release,)
    project = os.path.basename(wheel).partition("-")[0].replace("_", "-")
    schemes = {
        "purelib": place.site,
        "platlib": place.site,
        "scripts": scripts,
        "data": place.root,
        "headers": os.path.join(place.root, "include", *include, project),
    }
    paths, size = [], 0
    with open_zip(wheel) as archive:
        for member in archive.infolist():
            if member.is_dir():
                continue
            folder, name = place.site, member.filename
            top, _, rest = name.partition("/")
            scheme, _, inner = rest.partition("/")
            if top.endswith(".data") and scheme in schemes:
                folder, name = schemes[scheme], inner
            paths.append(_inside(folder, name, wheel))
            size += member.file_size
            if top.endswith(".dist-info") and rest == "entry_points.txt":
                paths += [_inside(scripts, name, wheel) for name in _scripts(archive, member)]
    return restore.resolved(paths), size


def _inside(folder: str, name: str, wheel: str) -> str:
    path = os.path.normpath(os.path.join(folder, name))
    if not path.startswith(folder + os.sep) or restore.FOLDER in path.split(os.sep):
        raise Impossible(f"{wheel}: it would write {name}, outside the place for its files")
    return path


def _scripts(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> list[str]:
    parser = configparser.RawConfigParser(delimiters=("=",), strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        with archive.open(member) as file:
            parser.read_string(file.read(1 << 20).decode())
    except (configparser.Error, UnicodeDecodeError, zipfile.BadZipFile) as error:
        raise Impossible(f"{archive.filename}: its entry points cannot be read") from error
    groups = [group for group in ("console_scripts", "gui_scripts") if group in parser]
    suffix = ".exe" if os.name == "nt" else ""
    return [name + suffix for group in groups for name in parser[group]]
