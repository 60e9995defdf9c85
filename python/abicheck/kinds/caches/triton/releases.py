"""How each release of Triton treats its cache, from `runtime/cache.py` and `runtime/build.py`."""

import os
import re

from abicheck.diagnose.scene import Scene
from abicheck.kinds.caches.shared.entry import package_folder
from abicheck.system.text import numbers

# The first release that spells a key with this many characters, newest first.
_KEY_LENGTHS = {(3, 3): 52, (3, 2): 43, (3, 0): 64}


class Release:
    def __init__(self, version: str) -> None:
        self.version, parts = version, numbers(version)
        self.key_length = next((n for first, n in _KEY_LENGTHS.items() if parts >= first), None)
        self.records_its_version = parts >= (3, 3)
        # It builds a launcher again if the import raises, and tags its name with the Python.
        self.mends_launchers = parts >= (3, 4)
        self.mends_group_files = parts >= (3, 7)
        # Earlier releases compile again only if the member that is gone is the metadata.
        self.mends_incomplete_groups = parts >= (3, 8)


def installed(scene: Scene) -> Release | None:
    """Return the release that the package itself names, since several distributions provide it."""
    package = package_folder("triton", scene)
    source = scene.files.text(os.path.join(package, "__init__.py")) if package else ""
    found = re.search(r"""(?m)^__version__ = ['"](\d[^'"]{0,40})""", source)
    return Release(found[1]) if found else None
