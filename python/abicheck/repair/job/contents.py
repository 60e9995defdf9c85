"""The files that a set of changes takes out of an environment and puts into it."""

import os
import re
import stat

from abicheck.diagnose.scene import Scene
from abicheck.index.resolver import Resolver
from abicheck.repair.job.scratch import Files, console_scripts, write_script
from abicheck.repair.packages import conda, places, restore, staging
from abicheck.repair.packages.model import Candidate
from abicheck.system import archive
from abicheck.system.files import read_text

_SITE = "site-packages"
# Where the folders in a wheel's .data go, from the root of the environment.
_DATA = {"purelib": _SITE, "platlib": _SITE, "scripts": "bin", "data": "", "headers": "include"}


class Contents:
    def __init__(self, scene: Scene, resolver: Resolver) -> None:
        self._scene, self._resolver = scene, resolver
        self._python = scene.runtime.python
        self._unpacked: dict[str, str] = {}

    def of(self, candidate: Candidate) -> Files:
        """Return how a candidate, whose packages are all at hand, differs from the environment."""
        changes = list(candidate.changes.values())
        condas = [change for change in changes if change.kind == "conda"]
        files: dict[str, str | None] = {}
        for change in changes:
            for old in places.installed(self._scene, change.name):
                paths = (*restore.listed_by(old.folder), *restore.files_under(old.folder))
                own = paths if places.is_own(self._python, old.site) else ()
                files |= dict.fromkeys(places.rooted(self._python, path) for path in own)
        for path, source in conda.exchanged(self._scene, condas).items() if condas else ():
            files[places.rooted(self._python, path)] = source
        site, root = places.own_sites(self._python)[0], places.root_of(self._python)
        for wheel in (change.file for change in changes if change.file and change not in condas):
            folder = self._installed_aside(wheel)
            for path in restore.files_under(folder):
                top, _, rest = os.path.relpath(path, folder).partition(os.sep)
                files[os.path.join(site if top == _SITE else os.path.join(root, top), rest)] = path
        return files

    def site_of(self, wheel: str) -> str:
        """Return a folder that holds a wheel's packages."""
        return os.path.join(self._installed_aside(wheel), _SITE)

    def _installed_aside(self, wheel: str) -> str:
        if wheel not in self._unpacked:
            staging.unpacked_size(wheel)  # This refuses a member that leads outside.
            folder = self._resolver.new_folder()
            with archive.open_zip(wheel) as contents:
                members = [member for member in contents.infolist() if not member.is_dir()]
                paths = {m.filename: os.path.join(folder, _place_of(m.filename)) for m in members}
                archive.extract(contents, paths, lambda _: None)
            for member in members:
                if member.external_attr >> 16 & stat.S_IXUSR:
                    os.chmod(paths[member.filename], 0o755)
                if member.filename.endswith(".dist-info/entry_points.txt"):
                    _add_scripts(read_text(paths[member.filename]) or "", folder)
            self._unpacked[wheel] = folder
        return self._unpacked[wheel]


def _place_of(member: str) -> str:
    found = re.fullmatch(r"[^/]+\.data/(\w+)/(.+)", member)
    return os.path.join(_DATA.get(found[1], ""), found[2]) if found else f"{_SITE}/{member}"


def _add_scripts(entry_points: str, folder: str) -> None:
    os.makedirs(os.path.join(folder, "bin"), exist_ok=True)
    for name, text in console_scripts(entry_points).items():
        if not os.path.exists(path := os.path.join(folder, "bin", name)):
            write_script(path, text)
