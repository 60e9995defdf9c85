"""Which installed packages hold each top-level module."""

import os

from abicheck.diagnose.scene import Scene
from abicheck.system.memo import memo_on_first


@memo_on_first
def providers(scene: Scene) -> dict[str, list[str]]:
    """Map each top-level module to the packages that have files in it. A namespace has several."""
    found: dict[str, list[str]] = {}
    for owner in scene.installed.distributions:
        start = len(owner.site) + 1
        tops = {p[start:].partition(os.sep)[0] for p in (*owner.sources(), *owner.binaries)}
        for top in {
            top.partition(".")[0] for top in tops if top[-5:] != ".libs"
        } or owner.top_level():
            found.setdefault(top, []).append(owner.name)
    return found
