"""Packages that PYTHONPATH borrows from another environment, or from another Python.

A replacement would have to go into their folder to be imported, and would there break whatever
that folder was made for. So the folder is left alone, and PYTHONPATH is changed.
"""

import os

from abicheck.advice.setup import Setup
from abicheck.advice.spell.installers import replaced_by
from abicheck.diagnose.scene import Scene
from abicheck.findings.actions import Install, Remedy, SetVariable
from abicheck.findings.shorthand import prepend, word
from abicheck.packages import modules
from abicheck.packages.distribution import Distribution

_IN_FRONT = "${DATA}/replacements"
# The way from an environment's site-packages to its Python, on POSIX systems and on Windows.
_TO_ITS_PYTHON = ("../../../bin/python3", "../../python.exe", "../../Scripts/python.exe")


def leaving_them_alone(remedy: Remedy, setup: Setup) -> Remedy:
    """Return the remedy in a form that writes to no borrowed folder."""
    scene = setup.scene
    given = scene.runtime.folders_in("PYTHONPATH") if scene else []
    if not (scene and given):
        return remedy
    python = scene.runtime.python
    lent = set(map(os.path.abspath, given)) - {*python.site_folders, python.user_site}
    borrowed = {
        step: copy
        for step in remedy.actions
        if isinstance(step, Install) and step.source == "index" and not step.target
        if (copy := replaced_by(step, setup)) and copy.site in lent and not copy.editable_project
    }
    for copy in borrowed.values():
        if not all(modules.is_importable(path, python) for path in copy.binaries):
            return _without(copy.site, remedy, borrowed, scene)
        if _is_of_an_environment(copy.site, scene):
            return _in_front_of(copy.site, remedy, borrowed)
    return remedy


def _is_of_an_environment(site: str, scene: Scene) -> bool:
    pythons = (os.path.normpath(os.path.join(site, way)) for way in _TO_ITS_PYTHON)
    return site.endswith("-packages") and any(map(scene.files.exists, pythons))


def _in_front_of(site: str, remedy: Remedy, borrowed: dict[Install, Distribution]) -> Remedy:
    """Hide the borrowed copies alone, since the job may need the rest of that folder."""
    steps = (
        step._replace(target=word(_IN_FRONT))
        if isinstance(step, Install) and step in borrowed
        else step
        for step in remedy.actions
    )
    summary = (
        f"{remedy.summary}, in a folder that comes before {site}, which is another environment's"
    )
    return Remedy(summary, (*steps, prepend("PYTHONPATH", _IN_FRONT)))


def _without(
    site: str, remedy: Remedy, borrowed: dict[Install, Distribution], scene: Scene
) -> Remedy:
    """Drop a folder that is for another Python, and install what this environment then lacks."""
    own = {found.name for found in scene.installed.distributions if found.site != site}
    lacking = [
        step._replace(again=False, with_dependencies=True, is_beside=True)
        for step, copy in borrowed.items()
        if copy.name not in own
    ]
    kept = (e for e in scene.runtime.folders_in("PYTHONPATH") if os.path.abspath(e) != site)
    dropped = SetVariable("PYTHONPATH", os.pathsep.join(kept))
    summary = f"take {site} out of PYTHONPATH, since its packages are for another Python"
    summary += f"; then {remedy.summary} here" if lacking else ""
    return Remedy(summary, (dropped, *lacking))
