"""What can be wrong with a cache as a whole."""

import os
from collections.abc import Iterable, Iterator

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Severity
from abicheck.findings.actions import Remedy, SetVariable


def unwritable(
    folders: Iterable[str], why: str, variable: str, scene: Scene, severity: Severity = "error"
) -> Iterator[Finding]:
    """Report the first of these folders that exists and cannot be written."""
    if folder := next(filter(scene.files.is_read_only, folders), None):
        message = f"you cannot write to this cache, and {why}"
        advice = private_cache(variable, scene)
        yield Finding("jit-cache/unwritable", message, severity, advice=(advice,), path=folder)


def private_cache(variable: str, scene: Scene) -> Remedy:
    """Return the way to move a cache to the home folder.

    If that is read-only, as in many containers, the temporary folder is used.
    """
    user, home, temporary = scene.runtime.account
    name = f"{variable.partition('_')[0].lower()}-cache"
    is_usable = scene.files.is_folder(home) and not scene.files.is_read_only(home)
    folder = os.path.join(home, name) if is_usable else os.path.join(temporary, f"{name}-{user}")
    return Remedy("use a cache of your own", (SetVariable(variable, folder),))
