"""Installed distributions: their records, and which of their binaries they load.

A package that picks its binary by a rule of its own has a folder here, named in `WITH_OWN_RULES`.
Its `chooser.py` is imported only by a scan that meets the package. See `diagnose/choosers.py`.
"""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from abicheck.system.lazy import on_first_use

if TYPE_CHECKING:
    from abicheck.diagnose.scene import Scene

# Only a binary that fails needs these.
on_first_use(__name__, "source_hints")

WITH_OWN_RULES = ("bitsandbytes",)
BUILT_FROM_CHECKOUT = "bitsandbytes"  # `repair --source` runs this package's `rebuild.py`.


def own_module(package: str, name: str) -> Any:
    return import_module(f"abicheck.kinds.{package}.{name}")


def rebuildable_folders(scene: Scene) -> list[str]:
    """Return the folder that `repair --source` would write to: the copy that `import` finds."""
    owner = scene.installed.distribution(BUILT_FROM_CHECKOUT)
    sites = (*scene.runtime.python.path, *filter(None, [owner.editable_project if owner else None]))
    folders = (os.path.join(site, BUILT_FROM_CHECKOUT) for site in sites)
    return [f for f in folders if scene.files.is_file(os.path.join(f, "__init__.py"))][:1]
