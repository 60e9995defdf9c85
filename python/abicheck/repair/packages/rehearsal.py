"""Finding out, without changing anything, whether an undo would break a newer package.

A stand-in for the environment is made of links, with the kept files in the place of the new ones.
Its interpreter really runs, so this also finds what no package declares.
"""

import os
import shutil
import sys
from collections.abc import Collection, Iterable

from abicheck.diagnose.scene import Scene
from abicheck.machine.runtime import Python
from abicheck.repair.packages import declared, places, restore
from abicheck.repair.packages.model import Say
from abicheck.repair.packages.trial import Trial
from abicheck.scanning.real_import import import_each
from abicheck.sources.live.read import read_machine
from abicheck.system.errors import AbicheckError
from abicheck.system.paths import ancestors
from abicheck.system.progress import Progress
from abicheck.system.text import listed


def what_would_break(
    scene: Scene, survey: restore.Survey, newer: Collection[str], folder: str, say: Say
) -> str | None:
    """Return how the undo would break one of the newer packages. `folder` is for the stand-in."""
    now, runtime = scene.afresh(), scene.runtime
    names = sorted(name for name in newer if now.installed.distribution(name))
    if not names:
        return None
    say(f"trying {listed(names)} with the packages as they were")
    root = os.path.join(os.path.realpath(folder), "undone")
    then = Scene(read_machine(_Mirror(runtime.python, survey).make(root)), scene.kinds)
    if places.root_of(then.runtime.python) != root:
        raise AbicheckError(
            f"cannot tell whether an undo would break {listed(names)}, installed since, as "
            f"{runtime.python.executable} does not run from another folder; nothing was changed"
        )
    if unmet := declared.newly_unmet(_requiring(now, names), _requiring(then, names)):
        return listed(unmet)
    undone, today = Trial(then, ()), Trial(now, ())
    for name in names:
        if (fault := undone.first_fault(name)) and not today.first_fault(name):
            return f"{name} would no longer load: {fault.message.replace(root, survey.prefix)}"
    failures = _import_failures(then, names)
    for name in sorted(failures.keys() - _import_failures(now, failures).keys()):
        return f"{name} would no longer import: {failures[name].replace(root, survey.prefix)}"
    return None


def _requiring(scene: Scene, names: Collection[str]) -> declared.Packages:
    """Return the installed packages, with the requirements of only these."""
    return {
        name: package if name in names else package._replace(requires=())
        for name, package in declared.installed_in(scene).items()
    }


def _import_failures(scene: Scene, names: Iterable[str]) -> dict[str, str]:
    found = list(filter(None, map(scene.installed.distribution, names)))
    return {
        owner.name: " ".join(next(iter(outcome.errors), outcome.ending).split())[:300]
        for owner, outcome in import_each(found, scene, Progress()).items()
        if outcome.result not in ("works", "nothing-to-import")
    }


class _Mirror:
    """The environment as an undo would leave it. A folder that plays no part is one link."""

    def __init__(self, python: Python, survey: restore.Survey) -> None:
        self._python, self._survey = python, survey
        self._made: dict[str, str] = {}
        self._executable = places.rooted(python, python.executable)
        # `$ORIGIN/..` leads out of a linked folder, so the newer packages need real ones too.
        paths = [*survey.kept, *survey.created, *survey.claimed, self._executable]
        folders = {*map(os.path.dirname, paths), *places.own_sites(python)}
        above = {above for folder in folders for above in (folder, *ancestors(folder))}
        self._opened = {*above, *map(os.path.realpath, above)}

    def make(self, root: str) -> str:
        """Make it in this folder, and return its interpreter."""
        survey = self._survey
        self._fill(survey.prefix, root)
        for path, kept in survey.kept.items():
            if (above := self._nearest(path)) and not path.endswith(".pyc"):
                copy = self._made[above] + path.removeprefix(above)
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                if os.path.islink(kept.copy):
                    os.symlink(os.path.join(os.path.dirname(path), os.readlink(kept.copy)), copy)
                elif not os.path.lexists(copy):
                    restore.link(kept.copy, copy)
        executable = os.path.join(root, os.path.relpath(self._executable, survey.prefix))
        if self._python.prefix == self._python.base_prefix:
            # With no pyvenv.cfg, Python looks for its prefix around the file that a link leads to.
            real = os.path.realpath(self._executable)
            executable = os.path.join(root, "bin" if os.name != "nt" else "", "abicheck-python")
            executable += os.path.splitext(real)[1] if os.name == "nt" else ""
            os.makedirs(os.path.dirname(executable), exist_ok=True)
            restore.link(real, executable)
        return executable

    def _nearest(self, path: str) -> str | None:
        return next((above for above in ancestors(path) if above in self._made), None)

    def _fill(self, folder: str, copy: str) -> None:
        survey = self._survey
        self._made[folder] = copy
        os.mkdir(copy)
        paths = (os.path.join(folder, name) for name in restore.names_in(folder))
        for path in sorted(paths, key=os.path.islink):  # A folder comes before the links to it.
            name, real = os.path.basename(path), os.path.realpath(path)
            inner = os.path.join(copy, name)
            is_changed = path in survey.kept or path in survey.created
            if name == restore.FOLDER or (is_changed and path not in survey.claimed):
                continue
            if name == "__pycache__" and real in self._opened:
                continue
            if real in self._made:
                os.symlink(self._made[real], inner)
            elif os.path.isdir(real) and real in self._opened:
                self._fill(real, inner)
                if not os.listdir(inner) and os.path.dirname(real) in self._made:
                    os.rmdir(inner)  # An empty folder would import, as a namespace package.
            else:
                _refer(path, inner)


def _refer(path: str, copy: str) -> None:
    """Make a file or a folder appear at a second path, in the cheapest way that works here."""
    try:
        (os.symlink if os.path.islink(path) or os.path.isdir(path) else os.link)(path, copy)
    except OSError:
        if sys.platform != "win32":
            os.symlink(path, copy)
        elif os.path.isdir(path):  # Few users of Windows may make symbolic links.
            shutil.copytree(path, copy, copy_function=restore.link)
        else:
            restore.copy(path, copy)
