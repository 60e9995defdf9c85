"""Which folders are the environment's own, and whether a package can be replaced from within it."""

import itertools
import os

from abicheck.diagnose.scene import Scene
from abicheck.machine.runtime import Python
from abicheck.packages.distribution import Distribution
from abicheck.repair.packages import conda_records, restore
from abicheck.system.paths import is_within


def root_of(python: Python) -> str:
    return os.path.realpath(python.prefix)


def journal_of(python: Python) -> str:
    """Return the journal's folder. It is in the environment, so that files can be linked there."""
    return os.path.join(root_of(python), restore.FOLDER)


def rooted(python: Python, path: str) -> str:
    """Spell a path in the environment from its real root, without following any other link."""
    if not is_within(path, python.prefix):
        return path
    return os.path.normpath(os.path.join(root_of(python), os.path.relpath(path, python.prefix)))


def own_sites(python: Python) -> list[str]:
    """Return the environment's own folders of packages, wherever links may lead from there."""
    return [rooted(python, site) for site in python.site_folders if is_within(site, python.prefix)]


def is_own(python: Python, folder: str) -> bool:
    """Return whether a folder on the path is one of the environment's own sites."""
    return os.path.realpath(folder) in map(os.path.realpath, own_sites(python))


def record_folders(python: Python) -> list[str]:
    """Return each folder in which installers record this environment's packages, once."""
    folders = [*own_sites(python), os.path.join(root_of(python), restore.CONDA_META)]
    return list({os.path.realpath(folder): folder for folder in reversed(folders)}.values())


def metadata_of(python: Python) -> list[str]:
    """Return the installers' record of each package in the environment itself."""
    folders = record_folders(python)
    return [os.path.join(at, name) for at in folders for name in restore.metadata_in(at)]


def installed(scene: Scene, name: str) -> list[Distribution]:
    """Return the copy that wins, with any stale metadata of the same name that lies beside it."""
    for folder in scene.runtime.python.path:
        if found := [d for d in scene.installed.site(folder).distributions if d.name == name]:
            return found
    return []


def is_condas(python: Python, copy: Distribution) -> bool:
    """Return whether conda installed this copy in this environment."""
    if not python.is_conda or not is_own(python, copy.site):
        return False
    return copy.installer == "conda" or conda_records.owns(python.prefix, copy.folder)


def obstacle(scene: Scene, name: str) -> str | None:
    """Return why a distribution cannot be replaced from within this environment, if it cannot.

    A copy that lies outside is never changed. It can only be hidden, by one that comes before it.
    """
    python, copies = scene.runtime.python, installed(scene, name)
    modules = {module for copy in copies for module in copy.top_level()} or {name.replace("-", "_")}
    for folder in itertools.takewhile(lambda entry: not is_own(python, entry), python.path):
        is_bare_copy = all(_holds(folder, module) for module in modules)
        if is_bare_copy or any(copy.site == folder for copy in copies):
            return (
                f"{name} is imported from {folder}, which is outside this environment and comes "
                f"before it. {_how_to_leave_out(python, folder)}"
            )
    for copy in copies:
        if is_own(python, copy.site) and not (
            restore.listed_by(copy.folder) or is_condas(python, copy)
        ):
            return unlisted(copy.folder, name)
    return None


def unlisted(metadata: str, name: str) -> str:
    return (
        f"{metadata} does not list the files of {name}, so they could not be put back; "
        "reinstall it with the tool that installed it"
    )


def _holds(folder: str, module: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, module + e)) for e in (".py", "/__init__.py"))


def _how_to_leave_out(python: Python, folder: str) -> str:
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if folder in map(os.path.abspath, given):
        return "Take that folder out of PYTHONPATH, and run this again"
    if python.user_site in python.path[: python.path.index(folder) + 1]:
        return "Set PYTHONNOUSERSITE=1 to leave your user site out, and run this again"
    return "Take that folder out of the .pth file or the setting that adds it, and run this again"
